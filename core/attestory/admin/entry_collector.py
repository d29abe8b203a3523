"""Collect every readable entry and checkpoint from a ledger and its copies.

Nothing collected is trusted. An entry is selected only because a later entry has its hash.
"""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from attestory.engine.ledger_creation import STAGING_FILES
from attestory.errors import BadInput, Invalidated, Unavailable, Unverified
from attestory.ledger.checkpoint import StoredCheckpoint
from attestory.ledger.entry import Line
from attestory.ledger.hash_chain import DECODE_ERRORS
from attestory.ledger.merkle_tree import hash_leaf
from attestory.ledger.trust import parse_checkpoint_size
from attestory.paths import LEDGER_FILE, is_export
from attestory.state.fold import decode_partial_entry
from attestory.storage.chunks import iter_chunks
from attestory.storage.database import Database
from attestory.storage.duckdb_log import CHUNK_SIZE, LogStore
from attestory.storage.export import iter_exported_lines, read_exported_checkpoints

LEDGER_FILES = (LEDGER_FILE, f"{LEDGER_FILE}.wal")


@contextmanager
def _copy_database(directory: Path, names: tuple[str, str]) -> Iterator[Path]:
    """Yield a directory with a copy of a database and its WAL, which no server has locked."""
    with tempfile.TemporaryDirectory(prefix="attestory-salvage-") as temporary_directory:
        for name, copy_name in zip(names, LEDGER_FILES, strict=True):
            with suppress(FileNotFoundError):
                shutil.copyfile(directory / name, Path(temporary_directory, copy_name))
        yield Path(temporary_directory)


class _SpooledEntry(NamedTuple):
    seq: int
    prev: bytes
    offset: int
    length: int
    source: str


class RestoredRange(Struct, frozen=True):
    """Entries `seq` to `through`, inclusive, and the copy that they were read from."""

    seq: int
    through: int
    source: str


class EntryCollector:
    """Writes the lines to `spool`, so that only their hashes and offsets are in memory."""

    def __init__(self, spool: BinaryIO) -> None:
        self.notes: dict[str, None] = {}
        self.latest_note_by_source: dict[str, str] = {}
        """For each copy, its last checkpoint."""
        self.max_stored_size = 0
        """The largest entry count in the workspace and in copies that are directories."""
        self.warnings: list[str] = []
        self._spool, self._spool_size = spool, 0
        self._entry_by_leaf: dict[bytes, _SpooledEntry] = {}
        self._leaves_by_seq: dict[int, tuple[bytes, ...]] = {}

    @property
    def end(self) -> int:
        return max(self._leaves_by_seq, default=-1) + 1

    def add_lines(self, lines: Iterable[bytes], source: str) -> None:
        self._spool.seek(self._spool_size)
        for line in lines:
            if (leaf := hash_leaf(line)) in self._entry_by_leaf:
                continue
            with suppress(*DECODE_ERRORS, ValueError):
                entry = decode_partial_entry(line)
                if 0 <= entry.seq < 10**14 and b"\n" not in line:
                    prev = bytes.fromhex(entry.prev)
                    self._entry_by_leaf[leaf] = _SpooledEntry(
                        entry.seq, prev, self._spool_size, len(line), source
                    )
                    self._leaves_by_seq[entry.seq] = (*self._leaves_by_seq.get(entry.seq, ()), leaf)
                    self._spool_size += self._spool.write(line)

    def add_directory(self, directory: Path) -> None:
        if is_export(directory):
            self._add_checkpoints(directory, checkpoints := read_exported_checkpoints(directory))
            for chunk in iter_exported_lines(directory, checkpoints[-1].size if checkpoints else 0):
                self._add_chunk(directory, chunk)
            return
        # The file may open without its WAL.
        with _copy_database(directory, LEDGER_FILES) as temporary_directory:
            wal = temporary_directory / LEDGER_FILES[1]
            if not self._add_database(directory, temporary_directory) and wal.exists():
                wal.unlink()
                self._add_database(directory, temporary_directory)

    def add_staging_file(self, directory: Path) -> None:
        """Add the readable entries of the staging file that an interrupted recovery left."""
        with (
            _copy_database(directory, STAGING_FILES) as temporary_directory,
            closing(Database(temporary_directory)) as database,
            suppress(Invalidated, Unavailable),
        ):
            (store := LogStore(database)).open_file(writable=False)
            with closing(store.scan_lines(0, store.read_contents().end)) as chunks:
                lines = (line for chunk in chunks for _, line in chunk)
                self.add_lines(lines, "an interrupted recovery")

    def _add_database(self, directory: Path, temporary_directory: Path) -> bool:
        with closing(Database(temporary_directory)) as database:
            store = LogStore(database)
            with self._warn_on_read_error(directory):
                store.open_file(writable=False)
                with self._warn_on_read_error(directory):
                    self._add_checkpoints(directory, store.read_checkpoints())
                for start, end in store.iter_ranges(0, 10**14, CHUNK_SIZE):
                    with (
                        self._warn_on_read_error(directory),
                        closing(store.scan_lines(start, end)) as chunks,
                    ):
                        for chunk in chunks:
                            self._add_chunk(directory, chunk)
                return True
        return False

    @contextmanager
    def _warn_on_read_error(self, directory: Path) -> Iterator[None]:
        try:
            yield
        except Unverified as error:  # the file is not damaged, so it must not be replaced
            raise Unverified(f"cannot read {directory}: {error}") from None
        except Invalidated, Unavailable:
            warning = f"could not read all of {directory / LEDGER_FILE}"
            self.warnings += [warning] * (warning not in self.warnings)

    def _add_chunk(self, directory: Path, chunk: list[Line]) -> None:
        self.add_lines((line for _, line in chunk), str(directory))
        self.max_stored_size = max([self.max_stored_size, *(seq + 1 for seq, _ in chunk[-1:])])

    def _add_checkpoints(self, directory: Path, checkpoints: list[StoredCheckpoint]) -> None:
        for checkpoint in checkpoints:
            with suppress(BadInput):
                parse_checkpoint_size(checkpoint.note)
                self.notes[checkpoint.note] = None
                self.latest_note_by_source[str(directory)] = checkpoint.note

    @property
    def first_entry(self) -> str:
        """The hash of entry 0. If there are several versions, the one that entry 1 links to."""
        leaves = self.get_last_leaves(2)
        return self.trace_chain(leaves[0])[0].hex() if leaves else ""

    def get_leaves(self, seq: int) -> tuple[bytes, ...]:
        """Return the leaf hash of each version of entry `seq`, in the order collected."""
        return self._leaves_by_seq.get(seq, ())

    def get_last_leaves(self, size: int) -> tuple[bytes, ...]:
        """Return the leaf hashes at the highest collected seq below `size`."""
        return self.get_leaves(size - 1) or self.get_leaves(
            max((s for s in self._leaves_by_seq if s < size), default=-1)
        )

    def trace_chain(self, last_leaf: bytes) -> list[bytes]:
        """Return the chain of leaves that ends at `last_leaf`.

        At a broken link, use the first version collected.
        """
        leaves, expected_leaf, last_seq = [], last_leaf, self._entry_by_leaf[last_leaf].seq
        for seq in sorted((seq for seq in self._leaves_by_seq if seq <= last_seq), reverse=True):
            leaves.append(
                expected_leaf
                if expected_leaf in self._leaves_by_seq[seq]
                else self._leaves_by_seq[seq][0]
            )
            expected_leaf = self._entry_by_leaf[leaves[-1]].prev
        return leaves[::-1]

    def list_restored(self, leaves: Iterable[bytes], workspace: Path) -> list[RestoredRange]:
        """Return the ranges of `leaves` that the ledger in `workspace` did not hold."""
        ranges = []
        for source, run in groupby(
            (self._entry_by_leaf[leaf] for leaf in leaves), lambda entry: entry.source
        ):
            if source != str(workspace):
                seqs = [entry.seq for entry in run]
                ranges.append(RestoredRange(seqs[0], seqs[-1], source))
        return ranges

    def iter_line_chunks(self, leaves: Iterable[bytes]) -> Iterator[list[Line]]:
        return iter_chunks(map(self._read_line, leaves))

    def _read_line(self, leaf: bytes) -> Line:
        seq, _, offset, length, _ = self._entry_by_leaf[leaf]
        self._spool.seek(offset)
        return seq, self._spool.read(length)
