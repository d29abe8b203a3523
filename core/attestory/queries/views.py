"""Views: tables that are derived from the log, and can be dropped and rebuilt.

They are used only to find and count entries. Displayed content is read from the log, and no verdict
depends on a view. Each is one SELECT over `{entries}` with `seq` and `tenant` columns, so it is
insert-only. Lists that most rows have are stored as JSON text, which is fast to compare and group
by.
"""

import hashlib
import json
import threading
from contextlib import suppress
from typing import Any, NamedTuple

from attestory.authority.statement import Act
from attestory.errors import AttestoryError, Invalidated, Unverified
from attestory.ledger.trust import Fault, merge_faults
from attestory.paths import VIEWS_FILE
from attestory.state.registry import ENTRY_TYPES, REFERENCE_COLUMNS
from attestory.storage.database import Parameters
from attestory.storage.duckdb_log import LogStore

_ID_FIELDS = dict.fromkeys(("agent_id", "mandate_id"), "VARCHAR")
_COMMON_FIELDS = _ID_FIELDS | {
    **dict.fromkeys(("hold", "permit", "amount_cents"), "BIGINT"),
    "currency": "VARCHAR",
    "record": {"type": "VARCHAR", "key": "VARCHAR"},
}
_ENTRY_STRUCTURE: dict[str, Any] = {
    **dict.fromkeys(("at", "type", "tenant"), "VARCHAR"),
    "body": {
        **_COMMON_FIELDS,
        **dict.fromkeys(("decision", "reason", "request_id", "action"), "VARCHAR"),
        **dict.fromkeys(("human_id", "policy_sha256", "kind", "key"), "VARCHAR"),
        **dict.fromkeys(("policy_id", "status", "controls", "approvals"), "VARCHAR"),
        "cause": "BIGINT",
        "needs": [{"rule": "VARCHAR"}],
        "findings": [{"check": "VARCHAR"}],
        "request": {"relies_on": ["VARCHAR"]},
        "statement": {
            "signer": "VARCHAR",
            "act": {
                **_COMMON_FIELDS,
                "target": "VARCHAR",
                "mandate": {"id": "VARCHAR", "agent_id": "VARCHAR"},
                "policy": {"id": "VARCHAR", "actions": "VARCHAR"},
            },
        },
    },
}


def _select_reference(column: str, *sources: str) -> str:
    """Return the SQL for `column`, and add the fields that it reads to `_ENTRY_STRUCTURE`.

    `sources` are read from every entry: `b` is its body and `a` its act. Any other field is read
    only from the type that registers it.
    """
    cases, sql_type = [], REFERENCE_COLUMNS[column]
    for name, entry_type in ENTRY_TYPES.items():
        alias = "a" if issubclass(entry_type.body_type, Act) else "b"
        if (path := entry_type.columns.get(column)) and f"{alias}.{path}" not in sources:
            *parents, field = path.split(".")
            structure = _ENTRY_STRUCTURE["body"]
            for parent in ["statement", "act", *parents] if alias == "a" else parents:
                structure = structure.setdefault(parent, {})
            structure.setdefault(field, sql_type)
            source = alias + "".join(f"['{part}']" for part in path.split("."))
            cases.append(f"CASE WHEN e.type = '{name}' THEN try_cast({source} AS {sql_type}) END")
    values = [*cases, *sources]
    return (
        f"coalesce({', '.join(values)}) AS {column}" if values[1:] else f"{values[0]} AS {column}"
    )


_HOLD_SQL = _select_reference("hold", "b.hold", "a.hold")
_PERMIT_SQL = _select_reference("permit", "b.permit", "a.permit")
_STATUS_SQL = _select_reference("status", "b.status")
_CAUSE_SQL = _select_reference("cause", "b.cause")
VIEWS = {
    "timeline": f"""
        SELECT seq, try_cast(e['at'] AS TIMESTAMP) AS time, e.type AS type, e.tenant AS tenant,
               b.decision AS verdict, b.reason AS reason, b.action AS action,
               {_select_reference("request", "b.request_id")},
               {_select_reference("agent", "b.agent_id", "a.agent_id", "a.mandate.agent_id")},
               {_select_reference("mandate", "b.mandate_id", "a.mandate_id", "a.mandate.id")},
               coalesce(b.human_id, b.statement.signer) AS person,
               {_HOLD_SQL}, {_PERMIT_SQL},
               coalesce(b.amount_cents, a.amount_cents) AS amount_cents,
               coalesce(b.currency, a.currency) AS currency, a.target AS target,
               coalesce(b.record.type, a.record.type) AS record_type,
               coalesce(b.record.key, a.record.key) AS record, b.policy_sha256 AS policy,
               b.kind || ':' || b.key AS node, coalesce(b.policy_id, a.policy.id) AS policy_id,
               {_STATUS_SQL}, {_CAUSE_SQL}, b.approvals AS approvals,
               coalesce(b.controls, try(to_json(a.policy.actions ->> '$.*.controls[*]'))::VARCHAR)
                   AS controls,
               b.request.relies_on AS relies_on,
               CASE WHEN e.type = 'memory.blocked' THEN [f['check'] FOR f IN b.findings]
                    WHEN coalesce(b.decision, 'HOLD') = 'HOLD' THEN [n.rule FOR n IN b.needs]
               END AS rules
        FROM (SELECT seq, e, e.body AS b, e.body.statement.act AS a
              FROM (SELECT seq, try(json_transform(line, '{json.dumps(_ENTRY_STRUCTURE)}')) AS e
                    FROM {{entries}}))
    """,
}
CITATIONS_SQL = "SELECT seq, tenant, unnest(relies_on) AS node FROM timeline"
"""A projection of the timeline. Storing it would take a second pass over the log."""
RESOLVED_CITATIONS_SQL = f"""
    SELECT DISTINCT c.*, coalesce(n.belief, c.node) AS belief
    FROM ({CITATIONS_SQL}) c ASOF LEFT JOIN (
        SELECT v.seq, v.tenant, h.node, split_part(h.node, ':', 1) || ':' || v.target AS belief
        FROM timeline v JOIN timeline h ON h.seq = v.hold
        WHERE v.type = 'hold.alias' AND h.type = 'memory.held'
        UNION ALL
        SELECT seq, tenant, node, node FROM timeline
        WHERE type = 'memory.revision' AND action LIKE 'create%'
    ) n ON n.tenant = c.tenant AND n.node = c.node AND c.seq > n.seq"""
"""Citations with the belief that each name resolved to at the time, following aliases."""

# A version that defines the views differently rebuilds them.
_LAYOUT_SHA256 = hashlib.sha256(repr(VIEWS).encode()).hexdigest()
_BATCH_SIZE = 65536
_MAX_OUT_OF_RANGE_ROWS = 1000


def _build_view_sql(view: str, start: int, end: int) -> str:
    entries = f"(FROM ledger.entries WHERE seq >= {start:d} AND seq < {end:d})"
    return VIEWS[view].replace("{entries}", entries)


def _build_progress_sql(database_name: str, start: int, end: int) -> str:
    return f"""DELETE FROM {database_name}.progress;
               INSERT INTO {database_name}.progress SELECT seq, sha256(line)
               FROM (FROM ledger.entries WHERE seq >= {start:d} AND seq < {end:d}
                     ORDER BY seq DESC LIMIT 1);"""


_TABLES = {view: f"AS {_build_view_sql(view, 0, 0)}" for view in VIEWS} | {
    "progress": "(seq BIGINT, line_sha256 VARCHAR)"  # the last entry that the views cover
}


class ViewCheckResult(NamedTuple):
    faults: list[Fault]
    unverified_reason: str | None = None
    """Why the comparison could not run."""


class _CorruptViewsError(Invalidated):
    def __init__(self, problem: str, seq: int = 0) -> None:
        super().__init__(problem)
        self.seq = seq


class Views:
    """The stored views (`disk`). If those are corrupt or read-only, reads use `scratch`."""

    def __init__(self, store: LogStore, *, writable: bool) -> None:
        self._store, self._database = store, store.database
        self._writable = writable
        self._lock = threading.RLock()
        self._comparison_lock = threading.Lock()
        """Acquired before `_lock`. A comparison blocks a rebuild, but never blocks reads."""
        self._active_database: str | None = None
        self._covered_size = self._initial_size = 0
        self.generation = 0
        """Incremented when the views are replaced, which invalidates cached results."""

    def run_query(self, size: int, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        """Run `sql`, which names the views unqualified, once they cover `size` entries."""
        self.index_entries(size)
        return self._database.run_query(sql, parameters)

    @property
    def covered_size(self) -> int:
        return self._covered_size

    def index_entries(self, size: int) -> None:
        """Insert rows until the views cover the first `size` entries."""
        if self._covered_size >= size and self._active_database:
            return
        with self._lock:
            active = self._active_database or self._select_database()
            for start, end in self._store.iter_ranges(self._covered_size, size, _BATCH_SIZE):
                with self._database.acquire_cursor() as cursor:
                    cursor.begin()
                    for view in VIEWS:
                        cursor.execute(
                            f"INSERT INTO {active}.{view} {_build_view_sql(view, start, end)}"
                        )
                    cursor.execute(_build_progress_sql(active, start, end))
                    cursor.commit()
                self._covered_size = end
            self._covered_size = max(self._covered_size, size)

    def rebuild_tables(self, size: int) -> None:
        with self._comparison_lock, self._lock:
            self._deactivate_database()
            self._activate_database(
                self._create_database("disk" if self._writable else "scratch"), 0
            )
            self.index_entries(size)

    def freeze_stored_views(self) -> None:
        """Preserve the stored views as evidence of a corrupt log, and read from new ones."""
        with self._lock:
            if self._active_database == "disk" and self._covered_size > self._initial_size:
                with suppress(AttestoryError):
                    self._truncate_to(self._initial_size)
            self._writable = False
            self._deactivate_database()

    def _truncate_to(self, size: int) -> None:
        """Delete rows from `size` on, which reads added while the log was being verified.

        They would not match the ledger after it is repaired.
        """
        deletes = "".join(f"DELETE FROM disk.{view} WHERE seq >= {size:d};" for view in VIEWS)
        self._database.run_query(
            f"BEGIN; {deletes} {_build_progress_sql('disk', size - 1, size)} COMMIT"
        )

    def flush_wal(self) -> None:
        with self._lock:
            if self._active_database == "disk":
                self._database.run_query("FORCE CHECKPOINT disk")

    def verify_rows(self) -> ViewCheckResult:
        """Compare every stored row with the log, and stop using the stored views if any differs."""
        with self._comparison_lock:
            try:
                result = self._compare_with_log()
            except Invalidated as error:
                seq = error.seq if isinstance(error, _CorruptViewsError) else 0
                problem = f"the views do not match the log: {error}"
                result = ViewCheckResult([Fault("views", seq, seq, problem)])
            if result.faults and self._writable:
                with self._lock:
                    if self._active_database != "scratch":
                        self._deactivate_database()
                        self._activate_database(self._create_database("scratch"), 0)
            return result

    def _compare_with_log(self) -> ViewCheckResult:
        with self._lock:
            covered_size = 0
            try:
                covered_size = self._attach_stored_views()
            finally:
                if self._active_database == "disk" and covered_size != self._covered_size:
                    self._deactivate_database()  # the file is not the one that was being read
            if not covered_size:
                return ViewCheckResult([], "none are stored yet; they are built on the first read")
            mismatches = [
                (view, seq)
                for view in VIEWS
                for seq in self._find_out_of_range_seqs(view, covered_size)
            ]
        mismatches += [
            (view, seq) for view in VIEWS for seq in self._find_mismatched_seqs(view, covered_size)
        ]
        problem = "a row of the view {} was edited, added or deleted"
        return ViewCheckResult(
            merge_faults(
                Fault("views", position, position, problem.format(view))
                for view, position in mismatches
            )
        )

    def _find_out_of_range_seqs(self, view: str, covered_size: int) -> list[int]:
        sql = f"""SELECT coalesce(seq, 0) FROM disk.{view}
                  WHERE seq IS NULL OR seq < 0 OR seq >= ? LIMIT {_MAX_OUT_OF_RANGE_ROWS}"""
        return [seq for (seq,) in self._database.run_query(sql, [covered_size])]

    def _find_mismatched_seqs(self, view: str, covered_size: int) -> list[int]:
        seqs: list[int] = []
        for start, end in self._store.iter_ranges(0, covered_size, _BATCH_SIZE):
            derived = _build_view_sql(view, start, end)
            stored = f"FROM disk.{view} WHERE seq >= {start:d} AND seq < {end:d}"
            # Fast path: if the rows are equal position by position, skip the multiset comparison.
            pairs = f"FROM ({derived}) a POSITIONAL JOIN ({stored}) b WHERE a IS DISTINCT FROM b"
            if self._database.run_query(f"SELECT count(*) {pairs}") == [(0,)]:
                continue
            sql = f"""
                SELECT seq FROM (
                    SELECT * EXCLUDE (side), sum(side) AS surplus
                    FROM (SELECT *, 1 AS side FROM ({derived}) UNION ALL SELECT *, -1 {stored})
                    GROUP BY ALL)
                WHERE surplus <> 0"""
            seqs += [seq for (seq,) in self._database.run_query(sql)]
        return seqs

    def _select_database(self) -> str:
        """Activate a database. Stored views that are absent or have another layout are rebuilt."""
        if self._writable:
            with suppress(Invalidated):
                covered_size = self._attach_stored_views()
                return (
                    self._activate_database("disk", covered_size)
                    if covered_size
                    else self._activate_database(self._create_database("disk"), 0)
                )
        return self._activate_database(self._create_database("scratch"), 0)

    def _deactivate_database(self) -> None:
        if self._active_database:
            self._active_database, self._covered_size = None, 0
            self.generation += 1

    def _activate_database(self, name: str, covered_size: int) -> str:
        for view in VIEWS:
            self._database.run_query(f"CREATE OR REPLACE VIEW memory.{view} AS FROM {name}.{view}")
        self._database.run_query(f"CREATE OR REPLACE VIEW memory.citations AS {CITATIONS_SQL}")
        self._covered_size = self._initial_size = covered_size
        self._active_database = name
        return name

    def _create_database(self, name: str) -> str:
        if name == "disk":
            self._database.detach_file(name)
            for suffix in (".wal", ""):
                (self._database.directory / f"{VIEWS_FILE}{suffix}").unlink(missing_ok=True)
        self._database.attach_file(name, VIEWS_FILE if name == "disk" else None, writable=True)
        tables = "".join(f"CREATE TABLE {name}.{table} {sql};" for table, sql in _TABLES.items())
        self._database.run_query(
            f"""BEGIN; {tables} COMMENT ON TABLE {name}.progress IS '{_LAYOUT_SHA256}';
                COMMIT; FORCE CHECKPOINT {name}"""
        )
        return name

    def _attach_stored_views(self) -> int:
        """Attach the stored views, and return the number of entries that they cover.

        Raises Invalidated if they were not derived from this log.
        """
        database, file = self._database, self._database.directory / VIEWS_FILE
        # DuckDB creates the file before it writes the header, so a crash can leave it empty.
        if not self._store.file_name or not file.exists() or not file.stat().st_size:
            return 0
        try:
            database.attach_file("disk", VIEWS_FILE, writable=self._writable)
        except Unverified:  # written by a newer DuckDB
            return 0
        sql = "SELECT table_name, comment FROM duckdb_tables() WHERE database_name = 'disk'"
        comments = dict(database.run_query(sql))
        if not comments or (comments.get("progress") or _LAYOUT_SHA256) != _LAYOUT_SHA256:
            return 0
        for table, definition in _TABLES.items():
            if not database.has_plain_table("disk", table, definition):
                raise _CorruptViewsError(f"{table} is not the plain table that it should be")
        progress_rows = database.run_query(
            "SELECT coalesce(seq, 0), line_sha256 FROM disk.progress"
        )
        if not progress_rows and not any(
            database.run_query(f"FROM disk.{view} LIMIT 1") for view in VIEWS
        ):
            return 0
        seq: int = progress_rows[0][0] if progress_rows else 0
        line = self._store.read([seq]).get(seq)
        if line is None or progress_rows != [(seq, hashlib.sha256(line).hexdigest())]:
            raise _CorruptViewsError("their progress row does not match an entry of this log", seq)
        return seq + 1
