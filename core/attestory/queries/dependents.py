"""Find the later verdicts that may depend on a corrupt range of entries."""

from msgspec import Struct

from attestory.queries.context import ReadContext, Row
from attestory.queries.match_cache import build_visible_condition

_MAX_EXAMPLES = 5
_LIMITED_IMPACT_SQL = (
    "type IN ('decision', 'outcome') OR type LIKE 'mandate.%' OR type LIKE 'hold.%'"
)


class Dependents(Struct, frozen=True):
    verdicts: int
    permits: int
    everything: bool
    """Any later verdict may depend on the range: it has, say, a policy or unreadable entries."""
    first: list[Row]


def find_dependents(context: ReadContext, seq: int, through: int) -> Dependents:
    """Count the verdicts that may depend on entries `seq` to `through`.

    The result is an estimate, because it uses the current content of the corrupt entries.
    """
    range_condition, parameters = build_visible_condition(
        (), context.reader.tenants, seq, through + 1
    )
    cte = f"WITH damaged AS (FROM timeline WHERE {range_condition})"
    sql = f"{cte} SELECT count(DISTINCT seq) FROM damaged WHERE {_LIMITED_IMPACT_SQL}"
    affects_all = context.query_views(sql, parameters)[0][0] <= through - seq
    later, _ = build_visible_condition((), context.reader.tenants, through + 1, context.size)
    shared = (f"{name} IN (SELECT {name} FROM damaged)" for name in ("mandate", "hold", "record"))
    sql = f"""{cte} SELECT count(*), count(*) FILTER (verdict = 'PERMIT'), min(seq, {_MAX_EXAMPLES})
              FROM timeline WHERE {later} AND type = 'decision' AND (? OR {" OR ".join(shared)})"""
    [(verdict_count, permit_count, first_seqs)] = context.query_views(
        sql, [*parameters, *parameters, affects_all]
    )
    return Dependents(verdict_count, permit_count, affects_all, context.get_rows(first_seqs or []))
