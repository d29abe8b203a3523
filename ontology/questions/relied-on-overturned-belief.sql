-- asks = "Which permitted actions relied on a belief that was superseded or retracted since?"

-- A revision that only assigns a new vocabulary term does not count as superseding the belief.
WITH overturns AS (
    SELECT seq, tenant, node, action FROM timeline
    WHERE type = 'memory.revision' AND action IN ('supersede', 'retract')
      AND cause NOT IN (SELECT seq FROM timeline WHERE type IN ('gap.promote', 'gap.map')))
SELECT d.seq, d.time, d.agent, d.request, c.node AS belief, o.action AS how, o.seq AS overturned_in
FROM citations c
ASOF JOIN overturns o ON o.tenant = c.tenant AND o.node = c.belief AND c.seq < o.seq
JOIN timeline d ON d.seq = c.seq
WHERE d.verdict = 'PERMIT'
ORDER BY d.seq, c.node
