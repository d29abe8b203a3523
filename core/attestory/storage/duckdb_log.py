"""The log in DuckDB. All reads and appends go through `LogStore`."""

import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

lazy from duckdb import DuckDBPyConnection

from attestory.errors import Invalidated, Unavailable
from attestory.ledger.checkpoint import StoredCheckpoint
from attestory.ledger.entry import Line
from attestory.paths import LEDGER_FILE, fsync_path
lazy from attestory.storage.database import Database

CHUNK_SIZE = 8192
CHUNK_BYTES = 16 * 2**20
"""The log is read in chunks of at most `CHUNK_SIZE` entries and about this many bytes."""
CHECKPOINT_INTERVAL = 1024

_TABLES = {
    "entries": "(seq BIGINT, line VARCHAR USING COMPRESSION dict_fsst)",
    "checkpoints": "(size BIGINT, note VARCHAR, leaf BLOB)",
}
# One statement inserts the batch. Splitting is safe because a line contains no newline.
_APPEND_SQL = "INSERT INTO ledger.entries SELECT unnest({}), unnest(string_split({}, chr(10)))"
_INSERT_CHECKPOINT_SQL = "INSERT INTO ledger.checkpoints VALUES ($1, $2, $3)"
_REPLACE_CHECKPOINT_SQL = (
    "UPDATE ledger.checkpoints SET size = $1, note = $2, leaf = $3 WHERE size = $4"
)
# Entries and their checkpoint go in one statement, which costs a third less than a transaction.
_COMMIT_SQL = f"WITH appended AS ({_APPEND_SQL.format('range($4, $1)', '$5')}) "
_SELECT_LINES_SQL = "SELECT seq, encode(line)"
_STREAM_ROW_COUNT = 65536
_FETCH_ROW_COUNT = 128
"""Small enough that a batch stays in the CPU cache while it is hashed and decoded."""

FileFingerprint = tuple[int, int, int] | None


class LogContents(NamedTuple):
    """A store's extent and checkpoints at one instant between two commits."""

    end: int
    """One more than the highest seq in use."""
    row_count: int
    checkpoints: list[StoredCheckpoint]


class Commit(NamedTuple):
    """Lines from seq `start` on, and the checkpoints to store.

    The last checkpoint covers all the lines.
    """

    start: int
    lines: list[bytes]
    checkpoints: list[StoredCheckpoint]

    @property
    def replaces_checkpoint(self) -> bool:
        """Whether the checkpoint at `start` is not periodic, and so is overwritten."""
        return self.start % CHECKPOINT_INTERVAL != 0

    def merge_with(self, later: Commit) -> Commit:
        periodic_checkpoints = [
            checkpoint
            for checkpoint in self.checkpoints
            if checkpoint.size % CHECKPOINT_INTERVAL == 0
        ]
        return Commit(
            self.start, self.lines + later.lines, periodic_checkpoints + later.checkpoints
        )


class LedgerFingerprint:
    """Detects another process's writes to the ledger's file or its WAL."""

    def __init__(self, workspace: Path) -> None:
        self._path = f"{workspace}/{LEDGER_FILE}"
        self._expected = self._read_fingerprints()

    def _read_fingerprints(self) -> tuple[FileFingerprint, FileFingerprint]:
        return _get_file_fingerprint(self._path), _get_file_fingerprint(f"{self._path}.wal")

    @property
    def is_outdated(self) -> bool:
        return self._expected != self._read_fingerprints()

    def check_current(self) -> None:
        if self.is_outdated:
            raise Unavailable("another process modified the ledger's files")

    def record_own_write(self) -> None:
        before, after = self._expected, self._read_fingerprints()
        if not (before[0] and after[0] and before[0][0] == after[0][0]):
            raise Unavailable("the ledger's file was replaced while it was being written")
        self._expected = after


def _get_file_fingerprint(path: str) -> FileFingerprint:
    try:
        status = os.stat(path)  # noqa: PTH116 (several times a commit)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _build_range_clause(start: int, end: int) -> str:
    return f"FROM ledger.entries WHERE line IS NOT NULL AND seq >= {start:d} AND seq < {end:d}"


class LogStore:
    """The log's tables in `file_name`, or in a temporary file if that is None.

    Scan all of an existing store before appending to it.
    """

    def __init__(self, database: Database, file_name: str | None = LEDGER_FILE) -> None:
        self.database = database
        self.file_name = file_name
        self._statements: dict[str, Any] = {}
        self._bytes_per_chunk = Counter[int]()
        """By chunk index, the largest byte count observed."""

    def create_tables(self) -> None:
        self.database.attach_file("ledger", self.file_name, writable=True)
        for table, definition in _TABLES.items():
            effective_definition = (
                definition if self.file_name else definition.replace("dict_fsst", "uncompressed")
            )
            self.database.run_query(f"CREATE TABLE ledger.{table} {effective_definition}")
        self.flush_wal()

    def open_file(self, *, writable: bool) -> None:
        """Open the file, or reopen it and discard cached data."""
        if self.file_name and not (self.database.directory / self.file_name).exists():
            raise Invalidated(f"{self.file_name} does not exist")
        self.database.attach_file("ledger", self.file_name, writable=writable)
        for table, definition in _TABLES.items():
            if not self.database.has_plain_table("ledger", table, definition):
                raise Invalidated(f"{self.file_name} has no plain table {table}")

    def flush_wal(self) -> None:
        """Move the write-ahead log into the file. FORCE waits for other transactions."""
        self.database.run_query("FORCE CHECKPOINT ledger")

    @property
    def is_wal_flushed(self) -> bool:
        return not self._wal_path.exists()

    @property
    def _wal_path(self) -> Path:
        return self.database.directory / f"{self.file_name}.wal"

    def fsync_wal(self) -> None:
        """Sync the WAL.

        A killed writer can leave a commit that is readable but not durable.
        """
        if not self.is_wal_flushed:
            fsync_path(self._wal_path)

    def append(self, commit: Commit) -> None:
        """Append `commit` in one durable transaction."""
        start, lines, (*periodic_checkpoints, latest) = commit
        text = b"\n".join(lines).decode()
        self._record_chunk_bytes(
            start, self._bytes_per_chunk[start // CHUNK_SIZE] + sum(map(len, lines))
        )
        with self.database.acquire_cursor() as cursor:
            if periodic_checkpoints:
                cursor.begin()
                cursor.executemany(_INSERT_CHECKPOINT_SQL, periodic_checkpoints)
            statement = self._parse_statement(
                cursor,
                _COMMIT_SQL
                + (
                    _REPLACE_CHECKPOINT_SQL
                    if commit.replaces_checkpoint
                    else _INSERT_CHECKPOINT_SQL
                ),
            )
            cursor.execute(statement, [*latest, start, text])
            if periodic_checkpoints:
                cursor.commit()

    def _parse_statement(self, cursor: DuckDBPyConnection, sql: str) -> Any:
        """Parse `sql` once and cache it, because parsing is a tenth of a single decision's cost."""
        if sql not in self._statements:
            [self._statements[sql]] = cursor.extract_statements(sql)
        return self._statements[sql]

    def load_lines(self, chunks: Iterable[list[Line]], checkpoints: list[StoredCheckpoint]) -> None:
        """Load `chunks` and `checkpoints` into a new store, without verifying them."""
        for chunk in chunks:
            start, text = chunk[0][0], b"\n".join(line for _, line in chunk)
            self._record_chunk_bytes(start, self._bytes_per_chunk[start // CHUNK_SIZE] + len(text))
            seqs = str([seq for seq, _ in chunk])
            self.database.run_query(
                _APPEND_SQL.format("?::BIGINT[]", "?"), [seqs, text.decode(errors="replace")]
            )
        for checkpoint in checkpoints:
            self.database.run_query(_INSERT_CHECKPOINT_SQL, list(checkpoint))

    def read_contents(self) -> LogContents:
        [(last_seq, row_count)] = self.database.run_query(
            "SELECT max(seq) FILTER (seq >= 0 AND seq < 1e14::BIGINT), count(*) FROM ledger.entries"
        )
        return LogContents(
            0 if last_seq is None else last_seq + 1, row_count, self.read_checkpoints()
        )

    def read_checkpoints(self) -> list[StoredCheckpoint]:
        sql = "SELECT coalesce(size, 0), coalesce(note, ''), leaf FROM ledger.checkpoints"
        return [StoredCheckpoint(*row) for row in self.database.run_query(f"{sql} ORDER BY 1")]

    def iter_ranges(self, start: int, end: int, max_size: int) -> Iterator[tuple[int, int]]:
        """Return ranges of at most `max_size` seqs that cover the entries, skipping empty ones."""
        if end - start <= max_size:
            starts = [start] if start < end else []
        else:
            sql = "SELECT DISTINCT seq // $3 * $3 FROM ledger.entries WHERE seq >= $1 AND seq < $2"
            starts = sorted(
                first for (first,) in self.database.run_query(sql, [start, end, max_size])
            )
        return ((max(first, start), min(first + max_size, end)) for first in starts)

    def iter_chunk_ranges(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield ranges that cover the entries, each within CHUNK_SIZE and about CHUNK_BYTES."""
        for first, stop in self.iter_ranges(start, end, CHUNK_SIZE):
            lengths_sql = f"SELECT seq, strlen(line) AS length {_build_range_clause(first, stop)}"
            [(total_bytes,)] = self.database.run_query(
                f"SELECT coalesce(sum(length), 0) FROM ({lengths_sql})"
            )
            self._record_chunk_bytes(first, total_bytes)
            byte_count = 0
            if total_bytes > CHUNK_BYTES:
                for seq, length in self.database.run_query(f"{lengths_sql} ORDER BY seq"):
                    if byte_count + length > CHUNK_BYTES and seq > first:
                        yield first, seq
                        first, byte_count = seq, 0
                    byte_count += length
            yield first, stop

    def _record_chunk_bytes(self, seq: int, byte_count: int) -> None:
        """Record that the chunk containing `seq` has at least `byte_count` bytes."""
        self._bytes_per_chunk[seq // CHUNK_SIZE] = max(
            self._bytes_per_chunk[seq // CHUNK_SIZE], byte_count
        )
        if byte_count > CHUNK_BYTES:
            self.database.enable_large_entry_mode()

    def scan_lines(self, start: int, end: int) -> Generator[list[Line]]:
        """Yield chunks of lines in order.

        Close the generator on early exit, to release its cursor.
        """
        for first, stop in self.iter_ranges(start, end, _STREAM_ROW_COUNT):
            next_seq = yield from self._stream_lines(first, stop)
            for span in self.iter_chunk_ranges(next_seq, stop):
                yield sorted(
                    self.database.run_query(f"{_SELECT_LINES_SQL} {_build_range_clause(*span)}")
                )

    def _stream_lines(self, start: int, end: int) -> Generator[list[Line], None, int]:
        """Yield lines by the fast path, in which DuckDB prefetches on another core.

        It continues only while entries are small and stored in order. Returns the first seq not
        yielded.
        """
        from_clause = f"FROM ledger.entries WHERE seq >= {start:d} AND seq < {end:d}"
        in_order_sql = f"max(seq - rowid) = min(seq - rowid) AND count(*) = {end - start:d}"
        if self.database.run_query(f"SELECT {in_order_sql} {from_clause}") != [(True,)]:
            return start
        bytes_per_chunk = Counter[int]()
        # The fallback query handles running out of memory, and raises any other error again.
        with suppress(Unavailable), self.database.acquire_cursor() as cursor:
            cursor.execute(f"SELECT encode(line) {from_clause}")
            while lines := [line for (line,) in cursor.fetchmany(_FETCH_ROW_COUNT)]:
                if not all(lines):
                    break
                bytes_per_chunk[start // CHUNK_SIZE] += sum(map(len, lines))
                if bytes_per_chunk[start // CHUNK_SIZE] > CHUNK_BYTES:
                    break
                yield list(enumerate(lines, start))
                start += len(lines)
            # A partly read result keeps its transaction open, which would block `flush_wal`.
            cursor.execute("SELECT 1").fetchall()
        for chunk_index, byte_count in bytes_per_chunk.items():
            self._record_chunk_bytes(chunk_index * CHUNK_SIZE, byte_count)
        return start

    def read(self, seqs: Sequence[int]) -> dict[int, bytes]:
        if not seqs:
            return {}
        from_clause = _build_range_clause(min(seqs), max(seqs) + 1)
        if max(seqs) - min(seqs) >= len(set(seqs)):
            from_clause += f" AND seq IN ({','.join(f'{seq:d}' for seq in seqs)})"
        return dict(self.database.run_query(f"{_SELECT_LINES_SQL} {from_clause}"))
