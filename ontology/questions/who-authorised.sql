-- asks = "Who authorised a request, under which mandate and policy?"
-- parameters.request = { help = "the request's id", refers_to = "request" }

WITH asked AS (FROM timeline WHERE type = 'decision' AND request = $request)
SELECT seq, time, verdict, reason, agent, mandate, person AS issued_by, approved_by,
       policy_id AS policy, policy AS policy_sha256
FROM asked LEFT JOIN (
    SELECT used.seq, string_agg(v.person, ', ' ORDER BY v.seq) AS approved_by
    FROM (SELECT seq, unnest(approvals::BIGINT[]) AS vote FROM asked) used
    JOIN timeline v ON v.seq = used.vote GROUP BY used.seq) votes USING (seq)
ORDER BY seq
