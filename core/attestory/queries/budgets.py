"""Budgets as of a ledger position. A snapshot has no counters, so these sum the views."""

from collections import defaultdict
from collections.abc import Sequence

from attestory.gate.state import MandateUsage, RecordKey
from attestory.queries.context import ReadContext

_BUDGET_CHANGES = """(SELECT *, if(verdict = 'PERMIT', 1, -1) AS sign FROM timeline
                      WHERE seq < $1 AND (verdict = 'PERMIT' OR type = 'budget.release'))"""


class UsageWithCurrencies(MandateUsage, gc=False):
    currencies: Sequence[str] = ()


def get_mandate_usage(
    context: ReadContext, size: int, mandate_id: str | None = None
) -> defaultdict[str, UsageWithCurrencies]:
    """Return the usage of each mandate, or of `mandate_id`, over the first `size` entries."""
    sql = f"""SELECT mandate, coalesce(sum(sign * amount_cents), 0), sum(sign),
                     coalesce(list(DISTINCT upper(currency)) FILTER (currency <> ''), [])
              FROM {_BUDGET_CHANGES} WHERE $2 IS NULL OR mandate = $2 GROUP BY mandate"""
    rows = context.query_views(sql, [size, mandate_id])
    usage = {name: UsageWithCurrencies(*sums) for name, *sums in rows}
    return defaultdict(UsageWithCurrencies, usage)


def list_record_amounts(context: ReadContext, record: RecordKey) -> list[tuple[int, str | None]]:
    """Return the net cents permitted against `record` in each currency, the earliest first."""
    sql = f"""SELECT sum(sign * amount_cents) AS net_cents, currency FROM {_BUDGET_CHANGES}
              WHERE tenant = $2 AND record_type = $3 AND record = $4
              GROUP BY currency HAVING net_cents <> 0 ORDER BY min(seq)"""
    return context.query_views(sql, [context.size, *record])
