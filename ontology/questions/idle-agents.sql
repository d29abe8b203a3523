-- asks = "Which agents were never removed, and have no recent activity?"
-- parameters.days = { default = 30, help = "idle for at least this many days" }

SELECT agent, arg_max(time, seq) AS last_seen, max(seq) AS seq
FROM timeline
WHERE type IN ('agent.add', 'agent.remove', 'decision', 'outcome', 'memory.ingest')
GROUP BY agent
HAVING bool_or(type = 'agent.add') AND NOT bool_or(type = 'agent.remove')
   AND epoch($now::TIMESTAMP - last_seen) / 86400 >= $days
ORDER BY agent
