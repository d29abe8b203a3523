-- asks = "Which permitted actions were reported as failed, and was their budget released?"
-- parameters.status = { default = "failed", help = "the status that was reported", refers_to = "status" }

SELECT p.seq, p.time, p.agent, p.request, p.amount_cents, p.currency,
       o.reported_in, o.latest_status, r.seq AS released_in
FROM (SELECT permit, max(seq) FILTER (lower(status) = lower($status)) AS reported_in,
             arg_max(status, seq) AS latest_status
      FROM timeline WHERE type = 'outcome' GROUP BY permit) o
JOIN timeline p ON p.seq = o.permit
LEFT JOIN (SELECT seq, permit FROM timeline WHERE type = 'budget.release') r ON r.permit = p.seq
WHERE o.reported_in IS NOT NULL
ORDER BY p.seq
