-- asks = "What was decided under one version of the policy?"
-- parameters.policy = { help = "its id, or the start of its digest", refers_to = "policy" }

SELECT seq, time, verdict, reason, agent, request, action, amount_cents, currency
FROM timeline
WHERE type = 'decision'
  AND (lower(policy_id) = lower($policy) OR starts_with(policy, lower($policy)))
ORDER BY seq
