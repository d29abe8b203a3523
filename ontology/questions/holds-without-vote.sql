-- asks = "Which holds, open or expired, have no vote?"

SELECT seq, time, coalesce(agent, person) AS asked_by, coalesce(node, request) AS subject,
       amount_cents, currency
FROM timeline h ANTI JOIN (
    SELECT hold FROM timeline WHERE type IN ('hold.approve', 'hold.alias', 'hold.reject')) votes
    USING (hold)
WHERE hold = seq
ORDER BY seq
