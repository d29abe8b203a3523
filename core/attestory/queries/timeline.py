"""Page, step through and count the entries that match a filter."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import accumulate, pairwise
from operator import attrgetter

from msgspec import Struct

from attestory.errors import BadInput
from attestory.parsing.input_files import format_suggestion
from attestory.queries.context import Moment, ReadContext, Row
from attestory.queries.filter import (
    FIELD_OBJECT_SQL,
    FIELDS,
    Filter,
    Term,
    parse_filter,
    to_json_path,
)
from attestory.queries.match_cache import DecisionKey, build_visible_condition
from attestory.state.registry import ENTRY_TYPES
lazy from attestory.queries.views import Views

MAX_PAGE_SIZE = 5000
MAX_BUCKETS = 1000

DENIAL_TERM = Term("verdict", ("deny",))
LANDMARK_TERM = Term(
    "type", tuple(name for name, entry_type in ENTRY_TYPES.items() if entry_type.is_landmark)
)


class Page(Struct, frozen=True):
    moment: Moment
    total: int
    """How many entries match, as of the moment."""
    offset: int
    """The index, among those, of the first row. Rows run from oldest to newest."""
    rows: list[Row]


class Bucket(Struct, frozen=True):
    start: datetime
    last_seq: int
    """The last entry up to the bucket's end. Clicking the bucket selects this position."""
    entries: int
    denials: int
    landmarks: int
    """The number of policy changes and revocations of authority, regardless of the filter."""


class Histogram(Struct, frozen=True):
    """Entry counts over time. The axis spans the whole ledger; counts stop at `moment`."""

    moment: Moment
    start: datetime
    end: datetime
    buckets: list[Bucket]


class Breakdown(Struct, frozen=True):
    """Counts of the matching decisions, largest first."""

    moment: Moment
    verdicts: dict[str, int]
    reasons: dict[str, int]
    agents: dict[str, int]


class Selection:
    """The positions that a filter selects in one `ReadContext`: `seqs[low:high]`."""

    def __init__(self, context: ReadContext, text: str, extra_terms: tuple[Term, ...] = ()) -> None:
        self._apply_filter(context, parse_filter(text, context.moment.time), extra_terms)
        if self.filter.compares_amounts:
            terms, tenants = self.filter.drop_fields("amount").terms, context.reader.tenants
            matches = context.engine.matches
            require_one_currency(matches.list_currencies(terms, tenants, self.start, self.end))

    @classmethod
    def from_filter(cls, context: ReadContext, filter: Filter) -> Selection:
        """Select by a parsed filter. The caller checks that `amount:` sees only one currency."""
        selection = cls.__new__(cls)
        selection._apply_filter(context, filter, ())
        return selection

    def _apply_filter(
        self, context: ReadContext, filter: Filter, extra_terms: tuple[Term, ...]
    ) -> None:
        self.context, self.filter = context, filter
        self.start, self.end = context.get_seq_range(self.filter.since, self.filter.until)
        self.seqs = _find_matching_seqs(context, self.filter.terms + extra_terms)
        self.low, self.high = bisect_left(self.seqs, self.start), bisect_left(self.seqs, self.end)
        if not extra_terms and (not self.seqs or any(term.negated for term in self.filter.terms)):
            _check_fields(context, self.filter)

    def __len__(self) -> int:
        return self.high - self.low

    def __contains__(self, seq: int) -> bool:
        index = bisect_left(self.seqs, seq, self.low, self.high)
        return index < self.high and self.seqs[index] == seq

    def count_before(self, seq: int) -> int:
        """Return the number of selected positions before `seq`."""
        return bisect_left(self.seqs, seq, self.low, self.high) - self.low

    def get_slice(self, first: int, last: int) -> Sequence[int]:
        return self.seqs[self.low + first : min(self.low + last, self.high)]


def require_one_currency(currencies: Iterable[str], syntax: str = "currency:") -> None:
    """Raise BadInput if one threshold would be applied to several `currencies`."""
    codes = list(dict.fromkeys(currencies))
    if len(codes) > 1:
        raise BadInput(
            f"amounts in {', '.join(codes[:10])} cannot be compared as one; "
            f"choose one currency, as in {syntax}{codes[0]}"
        )


def _find_matching_seqs(context: ReadContext, terms: tuple[Term, ...]) -> Sequence[int]:
    head, tenants = context.head, context.reader.tenants
    if not terms and tenants is None and head.trust != "invalidated":
        return range(head.size)
    return context.engine.matches.find_seqs(terms, tenants, context.size)


def _check_fields(context: ReadContext, filter: Filter) -> None:
    """Raise BadInput with a suggestion for a field that no entry has, instead of no rows."""
    where, parameters = build_visible_condition((), context.reader.tenants, 0, context.head.size)
    entries = f"FROM ledger.entries WHERE seq IN (SELECT seq FROM timeline WHERE {where})"
    for field in filter.request_fields:
        context.engine.views.index_entries(context.head.size)
        exists = f"CASE WHEN contains(line, ?) THEN try(json_exists({FIELD_OBJECT_SQL}, ?)) END"
        field_parameters = [f'"{field.split(".")[-1]}":', to_json_path(field)]
        if not context.query_views(
            f"SELECT 1 {entries} AND {exists} LIMIT 1", [*parameters, *field_parameters]
        ):
            recent = f"SELECT DISTINCT unnest(try(json_keys({FIELD_OBJECT_SQL}))) {entries}"
            known_fields = context.query_views(
                f"{recent} AND seq > ?", [*parameters, context.head.size - 20_000]
            )
            hint = format_suggestion(field, [*FIELDS, *(name for (name,) in known_fields)])
            default_hint = f"; use {', '.join(FIELDS)} or a request's field, and quote free text"
            raise BadInput(f"no entry has a field {field}{hint or default_hint}")


def get_page(
    context: ReadContext, text: str, offset: int | None, around: int | None, limit: int
) -> Page:
    selection, limit = Selection(context, text), max(0, min(limit, MAX_PAGE_SIZE))
    if around is not None:
        offset = min(selection.count_before(around) - limit // 2, len(selection) - limit)
    first = max(0, len(selection) - limit if offset is None else offset)
    rows = context.get_rows(selection.get_slice(first, first + limit))
    return Page(context.moment, len(selection), first, rows)


def find_adjacent_seq(context: ReadContext, text: str, seq: int, step_count: int) -> int | None:
    """Return the position `step_count` matches away from `seq`, clamped to the last match.

    Return None if there is no match in that direction.
    """
    selection = Selection(context, text)
    if step_count < 0:
        before = selection.count_before(seq)
        index = max(before + step_count, 0) if before else None
    else:
        after = selection.count_before(seq + 1)
        index = (
            min(after + max(step_count, 1), len(selection)) - 1 if after < len(selection) else None
        )
    return None if index is None else selection.get_slice(index, index + 1)[0]


@lru_cache(maxsize=8)
def _compute_axis(
    views: Views, _generation: int, size: int, bucket_count: int
) -> tuple[datetime, datetime, list[int]]:
    """Return the first and last time, and for each bucket the position after its last entry."""
    span_sql = "SELECT min(time), max(time) FROM timeline WHERE seq < ?"
    [(first, last)] = views.run_query(size, span_sql, [size])
    if first is None:
        return datetime.now(UTC), datetime.now(UTC), [0] * bucket_count
    width = max((last - first).total_seconds() * 1e6 / bucket_count, 1)
    sql = """SELECT least(floor((epoch_us(time) - epoch_us($1::TIMESTAMP)) / $2), $3)::INT,
                    max(seq) + 1
             FROM timeline WHERE seq < $4 GROUP BY 1"""
    ends = dict(views.run_query(size, sql, [first, width, bucket_count - 1, size]))
    cumulative_ends = accumulate((ends.get(bucket, 0) for bucket in range(bucket_count)), max)
    return first.replace(tzinfo=UTC), last.replace(tzinfo=UTC), list(cumulative_ends)


def build_histogram(context: ReadContext, text: str, bucket_count: int) -> Histogram:
    views, bucket_count = context.engine.views, max(1, min(bucket_count, MAX_BUCKETS))
    # In a historical read, the axis ends where the views do, so new entries do not shift it.
    size = max(context.size, min(views.covered_size, context.head.size))
    start, end, ends = _compute_axis(views, views.generation, size, bucket_count)
    series = (
        Selection(context, text),
        Selection(context, text, (DENIAL_TERM,)),
        Selection(context, "", (LANDMARK_TERM,)),
    )
    buckets = [
        Bucket(
            start + (end - start) * (index / bucket_count),
            after - 1,
            *(
                selection.count_before(after) - selection.count_before(before)
                for selection in series
            ),
        )
        for index, (before, after) in enumerate(pairwise([0, *ends]))
    ]
    return Histogram(context.moment, start, end, buckets)


def build_breakdown(context: ReadContext, text: str) -> Breakdown:
    selection = Selection(context, text)
    terms, tenants = selection.filter.terms, context.reader.tenants
    counts = context.engine.matches.count_decisions(terms, tenants, selection.start, selection.end)

    def rank_totals(get_name: Callable[[DecisionKey], str]) -> dict[str, int]:
        totals = Counter[str]()
        for key, count in counts.items():
            totals[get_name(key)] += count
        return dict(sorted(totals.items(), key=lambda item: (-item[1], item[0])))

    return Breakdown(
        context.moment, *(rank_totals(attrgetter(field)) for field in DecisionKey._fields)
    )
