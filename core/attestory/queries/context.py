"""The context of every read: who is reading, and as of which ledger position and time."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Protocol

from msgspec import Struct

from attestory.authority.state import Person
from attestory.errors import AttestoryError, BadInput, NotAllowed, NotFound
from attestory.gate.decision import Decision
from attestory.ledger.entry import Body, Entry
from attestory.queries.request_summary import summarize_request
from attestory.state.fold import decode_entry
from attestory.state.registry import get_references
from attestory.state.snapshot import LedgerSnapshot, TrustStatus
from attestory.timestamps import parse_time
lazy from attestory.queries.match_cache import MatchCache
lazy from attestory.queries.views import Views

_POSITION_PATTERN = re.compile(r"[@#](\d{1,15})", re.ASCII)


class LedgerSource(Protocol):
    """What a read needs from an open workspace."""

    is_export: bool

    @property
    def snapshot(self) -> LedgerSnapshot: ...

    @property
    def views(self) -> Views: ...

    @property
    def matches(self) -> MatchCache: ...

    def get_current_time(self) -> datetime: ...

    def get_verified_snapshot(self) -> LedgerSnapshot: ...

    def read_lines(self, seqs: Sequence[int]) -> dict[int, bytes]: ...


class Moment(Struct, frozen=True):
    """The ledger position and time that a read is evaluated at."""

    seq: int
    """The last entry at that time, or -1 before the first entry."""
    time: datetime
    live: bool
    trust: TrustStatus
    """The ledger's current trust state, whatever `seq` is."""


class Row(Struct, frozen=True):
    """The summary of one entry in a listing."""

    seq: int
    at: datetime | None
    type: str
    summary: str
    tenant: str | None = None
    decision: str | None = None
    reason: str | None = None
    agent_id: str | None = None
    request_id: str | None = None
    action: str | None = None
    amount_cents: int | None = None
    currency: str | None = None
    mandate_id: str | None = None
    hold: int | None = None
    damaged: bool = False
    gist: str | None = None
    """Agent-supplied text that summarizes a request with no amount."""
    status: str | None = None
    """The status that an outcome entry reports."""


_COLUMN_BY_ROW_FIELD = {
    **{f"{column}_id": column for column in ("agent", "request", "mandate")},
    **{column: column for column in ("hold", "status")},
}


def parse_position(text: str) -> int | None:
    """Parse `@123` or `#123` as a ledger position. Return None for any other text."""
    match = _POSITION_PATTERN.fullmatch(text.strip())
    return int(match[1]) if match else None


def compute_page_offset[K](keys: Sequence[K], offset: int, around: K | None, limit: int) -> int:
    """Return the offset of the page centred on `around` if it is in `keys`, else `offset`."""
    if around is not None and around in keys:
        offset = min(keys.index(around) - limit // 2, len(keys) - limit)
    return max(offset, 0)


def to_naive_utc(timestamp: datetime) -> datetime:
    """Convert `timestamp` to UTC without a time zone, as the views store it."""
    return timestamp.astimezone(UTC).replace(tzinfo=None)


@lru_cache(maxsize=8)
def _get_entry_time(views: Views, _generation: int, seq: int) -> datetime | None:
    """Return the time of entry `seq` or, if it is missing, of the nearest earlier entry.

    Cached because one slider step makes several reads at the same position.
    """
    sql = "SELECT arg_max(time, seq) FROM timeline WHERE seq BETWEEN ? AND ?"
    [(timestamp,)] = views.run_query(seq + 1, sql, [seq - 1000, seq])
    return timestamp.replace(tzinfo=UTC) if timestamp else None


class ReadContext:
    """One reader's view of the ledger as of a position or time (default: now)."""

    def __init__(self, engine: LedgerSource, reader: Person, as_of: str | None = None) -> None:
        self.engine, self.reader = engine, reader
        self.head = engine.snapshot
        self._cached_lines: dict[int, bytes] = {}
        self.moment = self._resolve_moment(as_of)
        self.size = self.moment.seq + 1
        self.state = self.head.state.as_of(self.moment.seq)

    def check_tenant_access(self, tenant: str | None) -> None:
        if not self.reader.can_access(tenant):
            raise NotAllowed(f"{self.reader.name} may not read the tenant {tenant}")

    def query_views(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run `sql` on the views. The caller must limit it to `size` and the reader's tenants.

        A historical read does not wait for the views to index later entries.
        """
        return self.engine.views.run_query(self.size, sql, parameters)

    def _find_last_seq_at(self, time: datetime, size: int) -> int:
        sql = "SELECT coalesce(max(seq), -1) FROM timeline WHERE time <= ? AND seq < ?"
        return int(self.engine.views.run_query(size, sql, [to_naive_utc(time), size])[0][0])

    def _resolve_moment(self, as_of: str | None) -> Moment:
        head, now = self.head, self.engine.get_current_time()
        if as_of is None:
            return Moment(head.size - 1, now, True, head.trust)
        seq = parse_position(as_of)
        if seq is None:
            # In an export, a time without a date refers to the day of its last entry.
            day_end = head.time.replace(hour=23, minute=59, second=59)
            is_time_of_day = self.engine.is_export and re.fullmatch(r"[\d:]+Z?", as_of.strip())
            time = parse_time(as_of, min(now, day_end) if is_time_of_day else now, inclusive=True)
            return Moment(self._find_last_seq_at(time, head.size), time, False, head.trust)
        if seq >= head.size:
            raise NotFound(f"there is no entry {seq}; the last is {head.size - 1}")
        views = self.engine.views
        return Moment(
            seq, _get_entry_time(views, views.generation, seq) or head.time, False, head.trust
        )

    def get_line(self, seq: int) -> bytes:
        """Return the stored line of entry `seq`.

        Raises the same NotFound whether it is after `moment`, missing or in another tenant.
        """
        line = self._read_lines([seq]).get(seq) if 0 <= seq < self.size else None
        if line is None or not self._is_visible(_parse_entry(line)):
            raise NotFound(f"there is no entry {seq}{'' if self.moment.live else ' as of then'}")
        return line

    def get_entry(self, seq: int) -> Entry[Body]:
        entry = _parse_entry(self.get_line(seq))
        if entry is None:
            raise BadInput(f"entry {seq} cannot be read; run `attestory verify` for details")
        return entry

    def get_rows(self, seqs: Sequence[int]) -> list[Row]:
        seqs = [seq for seq in seqs if seq < self.size]
        lines = self._read_lines(seqs)
        entries = ((seq, _parse_entry(lines.get(seq, b""))) for seq in seqs)
        return [self.build_row(seq, entry) for seq, entry in entries if self._is_visible(entry)]

    def _read_lines(self, seqs: Sequence[int]) -> dict[int, bytes]:
        """Cache the last batch, because an explanation reads the same entries repeatedly."""
        if not all(seq in self._cached_lines for seq in seqs):
            self._cached_lines = self.engine.read_lines(seqs)
        return self._cached_lines

    def _is_visible(self, entry: Entry[Body] | None) -> bool:
        return self.reader.can_access(entry.tenant) if entry else self.reader.tenants is None

    def build_row(self, seq: int, entry: Entry[Body] | None) -> Row:
        damaged = (
            self.head.trust == "invalidated" and self.head.get_entry_trust(seq) == "invalidated"
        )
        if entry is None:
            return Row(seq, None, "unreadable", "this entry cannot be read", damaged=damaged)
        entry_fields = (seq, entry.time, entry.type, entry.body.format_summary(), entry.tenant)
        if not isinstance(body := entry.body, Decision):
            references = get_references(entry)
            fields = {field: references[column] for field, column in _COLUMN_BY_ROW_FIELD.items()}
            return Row(*entry_fields, damaged=damaged, **fields)
        request_fields = (
            body.agent_id,
            body.request_id,
            body.action,
            body.amount_cents,
            body.currency,
        )
        request_summary = (
            None if body.amount_cents else summarize_request(self.state.config.policy, body.request)
        )
        return Row(
            *entry_fields,
            body.decision,
            body.reason,
            *request_fields,
            body.mandate_id,
            body.hold,
            damaged,
            request_summary,
        )

    def get_seq_range(self, since: datetime | None, until: datetime | None) -> tuple[int, int]:
        """Return the half-open range of positions from `since` to `until`, up to `moment`."""
        before = since - timedelta(microseconds=1) if since and since.year > 1 else None
        start = self._find_last_seq_at(before, self.size) + 1 if before else 0
        end = self._find_last_seq_at(until, self.size) + 1 if until else self.size
        return min(start, end), end


def _parse_entry(line: bytes) -> Entry[Body] | None:
    try:
        return decode_entry(line)
    except AttestoryError:
        return None
