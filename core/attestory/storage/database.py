"""A sandboxed DuckDB connection, in which a database file cannot run code.

A file can contain macros that replace `sha256` and views that read other files. Files are therefore
only attached to an in-memory database that has no access outside the workspace.
"""

import secrets
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from attestory.errors import Invalidated, Unavailable, Unverified

Parameters = Sequence[Any] | Mapping[str, Any]

STORAGE_VERSION = "v2.0.0"
"""The format of new files. It is fixed, so that older readers work after a DuckDB upgrade."""

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "128MB",
}
# Small row groups keep the pause of DuckDB's own checkpoints short.
_ROW_GROUP_SIZE = 8192
_LARGE_ENTRY_SETTINGS = "SET memory_limit = '1GB'; SET max_vacuum_tasks = 0"
_CORRUPTION_MESSAGES = (
    "Corrupt database file",
    "Could not read enough bytes",
    "Serialization Error",
)
_NEWER_VERSION_MESSAGE = "created with a newer version of DuckDB"
_UNAVAILABLE_MESSAGES = (
    "Could not set lock",
    "Permission denied",
    "Too many open files",
    "Out of Memory",
    "No space left",
    "Read-only file system",
)


def _quote_literal(path: Path | str) -> str:
    return "'" + str(path).replace("'", "''") + "'"


class Database:
    """Threads may query concurrently. Attaching waits for running queries and blocks new ones."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.is_large_entry_mode = False
        self._spill_directory = tempfile.TemporaryDirectory(prefix="attestory-spill-")
        self._connection = duckdb.connect(
            config=_SETTINGS | {"temp_directory": self._spill_directory.name}
        )
        self._connection.execute(
            f"SET allowed_directories = [{_quote_literal(directory)}, "
            f"{_quote_literal(self._spill_directory.name)}];"
            "SET enable_external_access = false; PRAGMA disable_checkpoint_on_shutdown"
        )
        self._idle_cursors: list[duckdb.DuckDBPyConnection] = []
        self._condition = threading.Condition()
        self._active_cursor_count = 0
        self._is_exclusive = self._is_closed = False

    @contextmanager
    def acquire_cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._condition:
            self._condition.wait_for(lambda: not self._is_exclusive)
            self._check_open()
            with _translate_errors():
                cursor = (
                    self._idle_cursors.pop() if self._idle_cursors else self._connection.cursor()
                )
            self._active_cursor_count += 1
        try:
            with _translate_errors():
                yield cursor
            self._idle_cursors.append(cursor)
        except BaseException:
            cursor.close()  # rolls back any open transaction
            raise
        finally:
            with self._condition:
                self._active_cursor_count -= 1
                self._condition.notify_all()

    def run_query(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        try:
            with self.acquire_cursor() as cursor:
                return cursor.execute(sql, parameters).fetchall()
        except Unavailable as error:
            if self.is_large_entry_mode or not isinstance(
                error.__cause__, duckdb.OutOfMemoryException
            ):
                raise
        self.enable_large_entry_mode()
        return self.run_query(sql, parameters)

    def enable_large_entry_mode(self) -> None:
        """Raise the memory limit and disable row group merging, for large entries.

        DuckDB loads up to 2,048 values of a row group at once, whatever their size. Each DuckDB
        checkpoint starts a new group, so groups stay small unless they are merged.
        """
        if not self.is_large_entry_mode:
            with self.acquire_cursor() as cursor:
                cursor.execute(_LARGE_ENTRY_SETTINGS)
            self.is_large_entry_mode = True

    def _check_open(self) -> None:
        if self._is_closed:
            raise Unavailable("the workspace was closed or reopened; try again")

    @contextmanager
    def _lock_exclusively(self) -> Iterator[None]:
        with self._condition:
            self._condition.wait_for(lambda: not self._is_exclusive)
            self._is_exclusive = True
            self._condition.wait_for(lambda: not self._active_cursor_count)
            try:
                yield
            finally:
                self._is_exclusive = False
                self._condition.notify_all()

    def attach_file(self, name: str, file_name: str | None, *, writable: bool) -> None:
        """Attach `file_name`, or a new temporary file, as `name`. Reattaching drops the cache."""
        temporary_path = Path(self._spill_directory.name, f"{secrets.token_hex(8)}.duckdb")
        path = self.directory / file_name if file_name else temporary_path
        options = f"ROW_GROUP_SIZE {_ROW_GROUP_SIZE}" if writable else "READ_ONLY"
        if writable and not path.exists():
            options += f", STORAGE_VERSION {_quote_literal(STORAGE_VERSION)}"
        with self._lock_exclusively():
            self._check_open()
            try:
                self._connection.execute(f"DETACH DATABASE IF EXISTS {name}")
                self._connection.execute(
                    f"ATTACH {_quote_literal(path)} AS {name} (TYPE duckdb, {options})"
                )
            except duckdb.Error as error:
                if _NEWER_VERSION_MESSAGE in str(error):
                    raise Unverified(
                        f"{file_name} needs a newer version of DuckDB than {duckdb.__version__}; "
                        "upgrade Attestory and its duckdb package"
                    ) from None
                if any(cause in str(error) for cause in _UNAVAILABLE_MESSAGES):
                    raise Unavailable(f"cannot open {file_name}: {error}") from None
                raise Invalidated(f"{file_name} is not a readable database: {error}") from None

    def detach_file(self, name: str) -> None:
        with self._lock_exclusively(), _translate_errors():
            self._check_open()
            self._connection.execute(f"DETACH DATABASE IF EXISTS {name}")

    def has_plain_table(self, database: str, table: str, definition: str) -> bool:
        """Return whether `table` has exactly `definition`, and no index or trigger.

        Defaults, generated columns, constraints and collations all appear in the table's SQL.
        """
        with self.acquire_cursor() as cursor:
            cursor.begin()
            cursor.execute(f"CREATE TEMPORARY TABLE {table} {definition}")
            definitions = cursor.execute(
                """SELECT sql[strpos(sql, '('):] FROM duckdb_tables()
                   WHERE database_name IN ($1, 'temp') AND schema_name = 'main'
                     AND table_name = $2 AND index_count = 0
                     AND NOT EXISTS (FROM duckdb_triggers() WHERE database_name = $1)""",
                [database, table],
            ).fetchall()
            cursor.rollback()
        return len(definitions) == 2 and definitions[0] == definitions[1]

    def close(self) -> None:
        with self._lock_exclusively():
            self._is_closed = True
            self._idle_cursors.clear()
            self._connection.close()
            self._spill_directory.cleanup()


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if any(message in str(error) for message in _CORRUPTION_MESSAGES):
            raise Invalidated(f"the database file is damaged: {error}") from error
        raise Unavailable(f"the database failed: {error}") from error
