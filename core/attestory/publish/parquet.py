"""Publish entries and views as Parquet, partitioned by day, for Spark, Trino or Athena."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import msgspec

from attestory.errors import BadInput, Unavailable
from attestory.ledger.entry import Line
from attestory.paths import move_durably, write_private_file
from attestory.publish.target import ProgressMark
from attestory.queries.views import CITATIONS_SQL, VIEWS
from attestory.storage.workspace_lock import WorkspaceLock

_INSERT_BATCH_SIZE = (
    2048  # DuckDB copies a parameter several times, so small batches are much faster
)
_CREATE_SQL = "CREATE TABLE entries (seq BIGINT, time TIMESTAMP, type TEXT, tenant TEXT, line TEXT)"
_INSERT_SQL = """
    INSERT INTO entries
    SELECT seq, head[1], head[2], head[3], line
    FROM (SELECT *, line ->> ['at', 'type', 'tenant'] AS head
          FROM (SELECT unnest(range(?, ?)) AS seq, unnest(string_split(?, chr(10))) AS line))"""
_WITH_DAY_SQL = (
    "SELECT rows.*, entries.time::DATE AS day FROM {} rows JOIN entries USING (seq) ORDER BY seq"
)
# The lines are in order already, and joining or sorting them costs more than writing them.
_TABLES = {
    "entries": "SELECT *, time::DATE AS day FROM entries",
    **{name: _WITH_DAY_SQL.format(name) for name in VIEWS},
    "citations": _WITH_DAY_SQL.format(f"({CITATIONS_SQL})"),
}
_COPY_OPTIONS = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARTITION_BY (day)"


class _Progress(msgspec.Struct):
    ledger: str
    mark: ProgressMark | None


class ParquetTarget:
    """A Parquet directory. Query engines skip `_published.json` and `_staging` by their prefix."""

    BATCH_SIZE = 65536

    def __init__(self, directory: Path, ledger: str) -> None:
        self._directory, self._ledger = directory, ledger
        self._progress_path = directory / "_published.json"

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, duckdb.Error, msgspec.DecodeError) as error:
            raise Unavailable(f"cannot publish to {self._directory}: {error}") from None

    def read_mark(self) -> ProgressMark | None:
        with self._translate_errors():
            if not self._progress_path.exists():
                if self._directory.is_file() or any(self._directory.glob("*")):
                    raise BadInput(f"{self._directory} holds other files; choose a new directory")
                return None
            progress = msgspec.json.decode(self._progress_path.read_bytes(), type=_Progress)
        if progress.ledger != self._ledger:
            raise BadInput(f"{self._directory} holds another ledger; choose a new directory")
        return progress.mark

    def write(self, lines: list[Line], mark: ProgressMark) -> None:
        with self._translate_errors():
            self._directory.mkdir(parents=True, exist_ok=True)
            with WorkspaceLock.acquire_blocking(self._directory):
                current = self.read_mark()
                if (current.size if current else 0) != lines[0][0]:
                    raise Unavailable(f"another publisher is writing to {self._directory}")
                if current is None:
                    self._write_mark(None)
                self._write_batch(lines)
                self._write_mark(mark)

    def _write_batch(self, lines: list[Line]) -> None:
        name, staging_directory = f"part-{lines[0][0]:012d}.parquet", self._directory / "_staging"
        # An interrupted run may have left part of a batch, which began at this same entry.
        for leftover in self._directory.glob(f"*/*/{name}"):
            leftover.unlink()
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir()
        _write_staging_files(lines, staging_directory)
        for partition in staging_directory.glob("*/*"):
            [staged] = partition.iterdir()
            destination = self._directory / partition.relative_to(staging_directory) / name
            destination.parent.mkdir(parents=True, exist_ok=True)
            move_durably(staged, destination)
        shutil.rmtree(staging_directory)

    def _write_mark(self, mark: ProgressMark | None) -> None:
        write_private_file(self._progress_path, msgspec.json.encode(_Progress(self._ledger, mark)))

    def close(self) -> None:
        """Do nothing: no file stays open between writes."""


def _write_staging_files(lines: list[Line], staging_directory: Path) -> None:
    """Write `lines` as Parquet with one thread, so each table has one file per day."""
    settings = {"autoinstall_known_extensions": False, "partitioned_write_max_open_files": 100_000}
    with duckdb.connect(config={"threads": 1, **settings}) as database:
        database.execute(_CREATE_SQL)
        for start in range(0, len(lines), _INSERT_BATCH_SIZE):
            seqs, texts = zip(*lines[start : start + _INSERT_BATCH_SIZE], strict=True)
            database.execute(_INSERT_SQL, [seqs[0], seqs[-1] + 1, b"\n".join(texts).decode()])
        for name, sql in VIEWS.items():
            derived = sql.replace("{entries}", "(SELECT seq, line FROM entries)")
            database.execute(f"CREATE TABLE {name} AS {derived}")
        for name, sql in _TABLES.items():
            database.execute(
                f"COPY ({sql}) TO ? ({_COPY_OPTIONS})", [str(staging_directory / name)]
            )
