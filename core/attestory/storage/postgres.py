"""The log that nodes share in PostgreSQL. Data read from it is untrusted until verified."""

import re
import secrets
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from attestory.errors import BadInput, Invalidated, Unavailable
from attestory.ledger.checkpoint import StoredCheckpoint
from attestory.ledger.entry import Line
from attestory.storage.duckdb_log import Commit, LogContents

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise Unavailable("a log in PostgreSQL needs `pip install 'attestory[postgres]'`") from None

SCHEMA_VERSION = 1
READ_TIMEOUT_SECONDS = 30.0
"""The database counts as unreachable after this long without sending data."""
COMMIT_CHECK_TIMEOUT_SECONDS = 30.0
"""How long to keep checking the outcome of a commit whose response was lost."""

_FETCH_ROW_COUNT = 512
_DEFAULT_SETTINGS = {
    "application_name": "attestory",
    "connect_timeout": "5",
    "target_session_attrs": "read-write",
}
# A node that hangs while it holds the lock loses it. A commit is on disk, and on any synchronous
# standby, before it is acknowledged, whatever the server's default is.
_SESSION_SQL = """
    SET lock_timeout = '20s'; SET idle_in_transaction_session_timeout = '60s';
    SET statement_timeout = 0; SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') <> 'remote_apply';
    SELECT current_setting('fsync')::boolean"""
# Lines are bytea, so that the database's encoding cannot change them.
_CREATE_TABLES_SQL = """
    CREATE TABLE attestory_log (
        layout integer NOT NULL, ledger text PRIMARY KEY, masking text NOT NULL, keeper text);
    CREATE TABLE attestory_entries (seq bigint PRIMARY KEY, commit_id bigint, line bytea NOT NULL);
    CREATE TABLE attestory_checkpoints (size bigint PRIMARY KEY, note bytea NOT NULL, leaf bytea)"""
_LOCK_SQL = "BEGIN; SELECT FROM attestory_log FOR UPDATE;"
_STATUS_SQL = """SELECT layout, ledger, masking, keeper, clock_timestamp() FROM attestory_log;
    SELECT size, note, leaf FROM attestory_checkpoints WHERE size >= {:d} ORDER BY size"""
_APPEND_SQL = """
    WITH replaced AS (DELETE FROM attestory_checkpoints WHERE size = %(start)s AND %(replace)s),
    kept AS (INSERT INTO attestory_checkpoints
             SELECT * FROM unnest(%(sizes)b::bigint[], %(notes)b::bytea[], %(leaves)b::bytea[]))
    INSERT INTO attestory_entries
    SELECT %(start)s + place - 1, %(id)s, line
    FROM unnest(%(lines)b::bytea[]) WITH ORDINALITY AS given (line, place)"""


class LogStatus(NamedTuple):
    """The log's metadata and recent checkpoints, as the database reports them."""

    ledger_id: str
    masking_digest: str
    """A digest of the masking secret, which every node must share."""
    owner_node_id: str | None
    """The node with exclusive use of the log, during a move in or after a move out."""
    database_time: datetime
    checkpoints: list[StoredCheckpoint]
    """The checkpoints of at least the requested size."""


class ReplicationCancelled(Unavailable):
    """The primary committed, and stopped waiting for a synchronous standby to confirm it."""


def _parse_address(address: str) -> dict[str, Any]:
    """Parse a connection string. Errors never quote `address`, which may contain a password."""
    try:
        parts = conninfo_to_dict(address)
    except psycopg.Error, UnicodeError:
        parts = {}
    has_unescaped_password = any(
        "@" in str(parts.get(name, "")) for name in ("host", "port", "dbname")
    )
    if (
        not parts
        or has_unescaped_password
        or not re.fullmatch(r"[\d,]*", str(parts.get("port", "")))
    ):
        raise BadInput(
            "not a PostgreSQL address; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any @, / or % in the password as %40, %2F or %25"
        )
    return parts


class _Connection(psycopg.Connection[tuple[Any, ...]]):
    """A connection that times out if the server stays connected but sends no data."""

    is_replication_cancelled = False

    def handle_notice(self, notice: psycopg.errors.Diagnostic) -> None:
        """The warning has no SQLSTATE of its own, and its text is translated."""
        if notice.source_function == "SyncRepWaitForLSN":
            self.is_replication_cancelled = True

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(_enforce_read_timeout(gen), *args, **kwargs)


def _enforce_read_timeout(steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    last_activity_time, ready = time.monotonic(), None
    try:
        while True:
            if ready := (yield steps.send(ready)):
                last_activity_time = time.monotonic()
            elif time.monotonic() - last_activity_time > READ_TIMEOUT_SECONDS:
                raise psycopg.OperationalError(
                    f"no response for {READ_TIMEOUT_SECONDS:.0f} seconds"
                )
    except StopIteration as end:
        return end.value


def _decode_checkpoints(rows: Iterable[tuple[Any, ...]]) -> list[StoredCheckpoint]:
    return [
        StoredCheckpoint(size, (note or b"").decode(errors="replace"), leaf)
        for size, note, leaf in rows
    ]


class PostgresLog:
    """One connection, for one thread. Any failure closes it, which releases the lock."""

    def __init__(self, address: str) -> None:
        self._settings: dict[str, Any] = (
            _DEFAULT_SETTINGS | _parse_address(address) | {"client_encoding": "UTF8"}
        )
        self._connection: _Connection | None = None

    @property
    def redacted_address(self) -> str:
        """The address without its secrets."""
        names = ("service", "host", "hostaddr", "port", "dbname", "user")
        return " ".join(f"{n}={self._settings[n]}" for n in names if n in self._settings)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    @contextmanager
    def _use_connection(self) -> Iterator[_Connection]:
        try:
            yield (connection := self._connection or self._open_connection())
            if connection.is_replication_cancelled:  # COMMIT reports success all the same
                self.close()
                raise ReplicationCancelled(
                    "PostgreSQL's wait for synchronous replication was cancelled, so a failover "
                    "may lose this commit"
                )
        except psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn:
            self.close()
            raise Invalidated("the log's tables are missing from the database") from None
        except psycopg.Error as error:
            self.close()
            cause = " ".join(str(error).partition("\n")[0].split())
            raise Unavailable(f"PostgreSQL failed or is unreachable: {cause}") from None

    def _open_connection(self) -> _Connection:
        self._connection = connection = _Connection.connect(autocommit=True, **self._settings)
        connection.add_notice_handler(connection.handle_notice)
        if connection.execute(_SESSION_SQL).set_result(-1).fetchone() != (True,):
            self.close()
            raise Unavailable("PostgreSQL runs with fsync off, so it could lose receipts")
        return connection

    def fetch_status(self, min_size: int, *, lock: bool = False) -> LogStatus:
        """Return the log's status, with its checkpoints of at least `min_size`.

        With `lock`, no other node can append until `append` or `release_lock`.
        """
        was_connected = self._connection is not None
        try:
            with self._use_connection() as connection:
                cursor = connection.execute(
                    _LOCK_SQL * lock + _STATUS_SQL.format(min_size), prepare=False
                )
                log_rows, checkpoints = (
                    cursor.set_result(-2).fetchall(),
                    cursor.set_result(-1).fetchall(),
                )
        except Unavailable:
            if not was_connected:
                raise
            return self.fetch_status(
                min_size, lock=lock
            )  # it may have restarted since the last use
        if len(log_rows) != 1:
            raise Invalidated("the table attestory_log must have exactly one row")
        [(schema_version, ledger_id, masking_digest, owner_node_id, database_time)] = log_rows
        if schema_version != SCHEMA_VERSION:
            raise Unavailable(
                f"the database has the newer schema version {schema_version}; upgrade Attestory"
            )
        return LogStatus(
            ledger_id,
            masking_digest,
            owner_node_id,
            database_time,
            _decode_checkpoints(checkpoints),
        )

    def release_lock(self) -> None:
        try:
            if self._connection:
                self._connection.rollback()
        except psycopg.Error:
            self.close()

    @contextmanager
    def _use_locked_connection(self) -> Iterator[_Connection]:
        """Yield the existing connection. Never reconnect: a new one would not hold the lock."""
        if self._connection is None:
            raise Unavailable("the connection to PostgreSQL was lost")
        with self._use_connection() as connection:
            yield connection

    def read(self, start: int, end: int) -> list[bytes]:
        sql = "SELECT line FROM attestory_entries WHERE seq >= %s AND seq < %s ORDER BY seq"
        with self._use_locked_connection() as connection:
            rows = connection.execute(sql, [start, end], binary=True).fetchall()
        return [line or b"" for (line,) in rows]

    def append(self, commit: Commit) -> None:
        """Append `commit`, and return only once it is durable.

        Requires the lock, and releases it.
        """
        # Two nodes can produce identical lines for one request, so an id identifies the commit.
        commit_id = secrets.randbits(63)
        self._insert_commit(commit, commit_id)
        try:
            self.commit_transaction()
        except ReplicationCancelled:
            raise
        except Unavailable:
            if not self._is_committed(commit.start, commit_id):
                raise

    def commit_transaction(self) -> None:
        """Release the lock.

        Acquiring it wrote WAL, so this waits for earlier commits to replicate.
        """
        with self._use_locked_connection() as connection:
            connection.commit()

    def _insert_commit(self, commit: Commit, commit_id: int | None) -> None:
        values = {
            "start": commit.start,
            "replace": commit.replaces_checkpoint,
            "id": commit_id,
            "lines": commit.lines,
            "sizes": [checkpoint.size for checkpoint in commit.checkpoints],
            "notes": [checkpoint.note.encode() for checkpoint in commit.checkpoints],
            "leaves": [checkpoint.leaf for checkpoint in commit.checkpoints],
        }
        with self._use_locked_connection() as connection:
            connection.execute(_APPEND_SQL, values)

    def _is_committed(self, seq: int, commit_id: int) -> bool:
        """Return whether the commit `commit_id` wrote entry `seq`.

        Acquiring the lock waits for that transaction to end, and COMMIT waits for it to be durable.
        """
        deadline = time.monotonic() + COMMIT_CHECK_TIMEOUT_SECONDS
        sql = f"{_LOCK_SQL} SELECT commit_id FROM attestory_entries WHERE seq = {seq:d}; COMMIT"
        while True:
            try:
                with self._use_connection() as connection:
                    return connection.execute(sql).set_result(-2).fetchone() == (commit_id,)
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def read_contents(self) -> LogContents:
        """Begin a snapshot transaction, which `scan_lines` reads and `release_lock` ends."""
        with self._use_connection() as connection:
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            checkpoints = self.fetch_status(-(2**63)).checkpoints
            [(last_seq, row_count)] = connection.execute(
                """SELECT max(seq) FILTER (WHERE seq >= 0 AND seq < 1e14::bigint), count(*)
                   FROM attestory_entries"""
            ).fetchall()
        return LogContents(0 if last_seq is None else last_seq + 1, row_count, checkpoints)

    def scan_lines(self, end: int) -> Iterator[list[Line]]:
        sql = """SELECT seq, line FROM attestory_entries
                 WHERE seq >= 0 AND seq < %s AND line IS NOT NULL ORDER BY seq"""
        with (
            self._use_locked_connection() as connection,
            connection.cursor("scan", binary=True) as cursor,
        ):
            cursor.execute(sql, [end])
            while batch := cursor.fetchmany(_FETCH_ROW_COUNT):
                yield batch

    # Storage migration. These methods are part of the transaction that `set_owner_node` commits.

    def create_schema(self, ledger_id: str, owner_node_id: str) -> None:
        """Create the tables unless they exist."""
        with self._use_connection() as connection:
            if connection.execute("SELECT to_regclass('attestory_log')").fetchone() == (None,):
                with connection.transaction():
                    connection.execute(_CREATE_TABLES_SQL)
                    insert_sql = "INSERT INTO attestory_log VALUES (%s, %s, '', %s)"
                    connection.execute(insert_sql, [SCHEMA_VERSION, ledger_id, owner_node_id])

    def import_log(
        self,
        chunks: Iterable[list[Line]],
        checkpoints: list[StoredCheckpoint],
        masking_digest: str,
        progress: Callable[[int], None],
    ) -> None:
        """Append `chunks`, and replace all checkpoints with `checkpoints`. Requires the lock."""
        with self._use_locked_connection() as connection:
            for chunk in filter(None, chunks):
                self._insert_commit(Commit(chunk[0][0], [line for _, line in chunk], []), None)
                progress(chunk[-1][0] + 1)
            connection.execute("DELETE FROM attestory_checkpoints")
            self._insert_commit(Commit(0, [], checkpoints), None)
            connection.execute("UPDATE attestory_log SET masking = %s", [masking_digest])

    def set_owner_node(self, owner_node_id: str | None) -> None:
        """Set the log's exclusive owner, or with None let every node append.

        Requires the lock and releases it.
        """
        with self._use_locked_connection() as connection:
            connection.execute("UPDATE attestory_log SET keeper = %s", [owner_node_id])
            connection.commit()
