-- asks = "Who writes to memory, and how much of it was held or blocked?"

-- A revision that only assigns a new vocabulary term is attributed to the owner.
WITH terms AS (SELECT seq AS cause, person AS owner FROM timeline
               WHERE type IN ('gap.promote', 'gap.map'))
SELECT coalesce(owner, agent, person) AS writer,
       count(*) FILTER (type = 'memory.revision') AS revisions,
       count(*) FILTER (type = 'memory.held') AS held,
       count(*) FILTER (type = 'memory.blocked') AS blocked, max(seq) AS seq
FROM timeline LEFT JOIN terms USING (cause)
WHERE type IN ('memory.revision', 'memory.held', 'memory.blocked')
GROUP BY writer, owner IS NULL AND agent IS NOT NULL
ORDER BY writer, seq
