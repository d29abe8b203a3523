-- asks = "Which permits were for a large amount, and which of those required no approval?"
-- parameters.cents = { default = 100000, help = "the least amount, in the currency's minor unit" }
-- parameters.currency = { default = "*", help = "required if permits have several", refers_to = "currency" }
-- compared_amounts = "verdict:permit"

SELECT seq, time, agent, request, amount_cents, currency, hold AS approved_hold
FROM timeline WHERE verdict = 'PERMIT' AND amount_cents >= $cents
  AND ($currency = '*' OR upper(currency) = upper($currency))
ORDER BY amount_cents DESC, seq
