-- asks = "Which controls of the active policy does no receipt cite?"

SELECT seq, policy_id AS policy, control
FROM (SELECT DISTINCT seq, policy_id, unnest(controls ->> '$[*]') AS control
      FROM (FROM timeline WHERE type IN ('policy.set', 'ledger.recover') ORDER BY seq DESC LIMIT 1))
ANTI JOIN (SELECT unnest(controls ->> '$[*]') AS control
           FROM (SELECT DISTINCT controls FROM timeline WHERE type = 'decision')) cited
    USING (control)
ORDER BY control
