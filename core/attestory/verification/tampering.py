"""Corrupt a ledger deliberately, to show that verification detects it. Use only on a copy."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import msgspec

from attestory.ledger.checkpoint import Checkpoint, StoredCheckpoint
from attestory.ledger.entry import Line
from attestory.ledger.merkle_tree import MerkleTree, hash_leaf, hash_leaves
from attestory.paths import EXPORT_ENTRIES_FILE, LEDGER_FILE, is_export
from attestory.storage.export import (
    CHECKPOINT_FILE,
    PERIODIC_CHECKPOINTS_FILE,
    read_exported_checkpoints,
)
from attestory.storage.key_store import LogSigner

_PREV_FIELD = b'"prev":"'


@dataclass
class TamperedLog:
    """A ledger's lines and checkpoints, as an attacker with write access can modify them."""

    lines: list[Line]
    checkpoints: list[StoredCheckpoint]

    def get_line(self, seq: int) -> bytes:
        return dict(self.lines)[seq]

    def set_line(self, seq: int, line: bytes) -> None:
        self.lines = [
            (line_seq, line if line_seq == seq else old_line) for line_seq, old_line in self.lines
        ]

    def replace_in_line(self, seq: int, old: bytes, new: bytes) -> None:
        if old not in self.get_line(seq):
            raise ValueError(f"entry {seq} does not contain {old!r}")
        self.set_line(seq, self.get_line(seq).replace(old, new))

    def flip_verdict(self, seq: int) -> None:
        verdicts = b'"decision":"DENY"', b'"decision":"PERMIT"'
        self.replace_in_line(
            seq, *(verdicts if verdicts[0] in self.get_line(seq) else verdicts[::-1])
        )

    def raise_amount(self, seq: int) -> None:
        self.replace_in_line(seq, b'"amount_cents":', b'"amount_cents":9')

    def swap_lines(self, first_seq: int, second_seq: int) -> None:
        first, second = self.get_line(first_seq), self.get_line(second_seq)
        self.set_line(first_seq, second)
        self.set_line(second_seq, first)

    def delete_lines(self, *seqs: int) -> None:
        self.lines = [(seq, line) for seq, line in self.lines if seq not in seqs]

    def drop_tail(self, count: int) -> None:
        del self.lines[-count:]

    def relink_chain(self, through: int | None = None) -> None:
        """Recompute `prev` in each entry up to seq `through`. This needs no key."""
        for index, (seq, line) in enumerate(self.lines):
            if index and (through is None or seq <= through):
                prefix, _, suffix = line.partition(_PREV_FIELD)
                prev_hash = hash_leaf(self.lines[index - 1][1]).hex().encode()
                self.lines[index] = seq, prefix + _PREV_FIELD + prev_hash + suffix[len(prev_hash) :]

    def sign_checkpoints(self, signer: LogSigner) -> None:
        """Re-sign every checkpoint over the current lines with `signer`."""
        tree, (key, sign) = MerkleTree(), signer
        tree.extend(hash_leaves(line for _, line in self.lines))
        sizes = [
            *(
                checkpoint.size
                for checkpoint in self.checkpoints[:-1]
                if checkpoint.size < len(tree)
            ),
            len(tree),
        ]
        notes = [
            Checkpoint(key.name, size, tree.get_root(size)).sign_note(key, sign) for size in sizes
        ]
        self.checkpoints = [
            StoredCheckpoint(s, note, tree.get_leaf(s - 1))
            for s, note in zip(sizes, notes, strict=True)
        ]


@contextmanager
def edit_database(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a connection to a copy of `path`, then replace `path`.

    No server's lock prevents this.
    """
    with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
        copy_path, wal_path = Path(temporary_directory, "copy.duckdb"), Path(f"{path}.wal")
        if wal_path.exists():
            shutil.copyfile(wal_path, f"{copy_path}.wal")
        shutil.copyfile(path, copy_path)
        with duckdb.connect(copy_path) as connection:
            yield connection
            connection.execute("CHECKPOINT")
        wal_path.unlink(missing_ok=True)
        copy_path.replace(path)


@contextmanager
def tamper_with_log(directory: Path) -> Iterator[TamperedLog]:
    """Yield the log of the workspace or export in `directory`, and write the changes back."""
    if is_export(directory):
        entries_path = directory / EXPORT_ENTRIES_FILE
        lines = list(enumerate(entries_path.read_bytes().splitlines()))
        yield (tampered := TamperedLog(lines, read_exported_checkpoints(directory)))
        entries_path.write_bytes(b"".join(line + b"\n" for _, line in tampered.lines))
        (directory / CHECKPOINT_FILE).write_text(tampered.checkpoints[-1].note, "utf-8")
        (directory / PERIODIC_CHECKPOINTS_FILE).write_bytes(
            msgspec.json.encode(tampered.checkpoints)
        )
        return
    with edit_database(directory / LEDGER_FILE) as database:
        lines = database.execute("SELECT seq, encode(line) FROM entries ORDER BY seq").fetchall()
        rows = database.execute("FROM checkpoints ORDER BY size").fetchall()
        yield (tampered := TamperedLog(list(lines), [StoredCheckpoint(*row) for row in rows]))
        before, after = Counter(lines), Counter(tampered.lines)
        changed_seqs = {seq for seq, _ in (before - after) + (after - before)}
        changed_lines = [(seq, line) for seq, line in tampered.lines if seq in changed_seqs]
        seqs_sql = "unnest(?::BIGINT[])"
        database.execute(
            f"DELETE FROM entries WHERE seq IN (SELECT {seqs_sql})", [str([*changed_seqs])]
        )
        if changed_lines:
            database.execute(
                f"INSERT INTO entries SELECT {seqs_sql}, unnest(string_split(?, chr(10)))",
                [
                    str([seq for seq, _ in changed_lines]),
                    b"\n".join(line for _, line in changed_lines).decode(),
                ],
            )
        database.execute("DELETE FROM checkpoints")
        for checkpoint in tampered.checkpoints:
            database.execute("INSERT INTO checkpoints VALUES (?, ?, ?)", list(checkpoint))
