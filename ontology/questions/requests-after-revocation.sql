-- asks = "Which agents continued to send requests under a revoked mandate?"

SELECT agent, mandate, count(*) AS requests, max(seq) AS seq, arg_max(time, seq) AS latest
FROM timeline WHERE reason = 'REVOKED_MANDATE'
GROUP BY agent, mandate
ORDER BY agent, mandate
