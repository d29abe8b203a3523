"""Read and write exports: the entries, latest checkpoint and public key, as plain files."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from attestory.errors import BadInput
from attestory.ledger.checkpoint import Checkpoint, StoredCheckpoint
from attestory.ledger.entry import Line
from attestory.ledger.trust import Report
from attestory.parsing.input_files import read_text
from attestory.paths import EXPORT_ENTRIES_FILE
from attestory.storage.output_files import stage_directory

CHECKPOINT_FILE, KEY_FILE = "checkpoint", "log.vkey"
PERIODIC_CHECKPOINTS_FILE = "landmarks.json"
"""The ledger's periodic checkpoints. They are used only to locate faults."""
DAMAGE_FILE = "damage.json"
"""The verification report. Present only if the exported ledger was invalidated."""
EXPORT_FILES = (
    EXPORT_ENTRIES_FILE,
    CHECKPOINT_FILE,
    KEY_FILE,
    PERIODIC_CHECKPOINTS_FILE,
    DAMAGE_FILE,
)

_SEQ_PATTERN = re.compile(rb'\{"v":\d+,"seq":(\d{1,14}),')
_DEFAULT_CHUNK_BYTES = 2**17


def write_export(
    directory: Path,
    chunks: Iterable[str],
    note: str,
    log_key: str,
    periodic_checkpoints: Sequence[StoredCheckpoint] = (),
    damage_report: Report | None = None,
) -> None:
    """Write an export. The entries file is renamed last, so a partial export is not recognized."""
    with stage_directory(directory, EXPORT_FILES) as staging:
        (staging / CHECKPOINT_FILE).write_text(note, "utf-8")
        if log_key:
            (staging / KEY_FILE).write_text(f"{log_key}\n", "utf-8")
        if periodic_checkpoints:
            (staging / PERIODIC_CHECKPOINTS_FILE).write_bytes(
                msgspec.json.encode(periodic_checkpoints)
            )
        if damage_report:
            (staging / DAMAGE_FILE).write_bytes(
                msgspec.json.format(msgspec.json.encode(damage_report))
            )
        with (staging / EXPORT_ENTRIES_FILE).open("w", encoding="utf-8", newline="") as file:
            file.writelines(chunks)


def read_exported_checkpoints(directory: Path) -> list[StoredCheckpoint]:
    """Return the checkpoints of the export in `directory`, in order of size.

    The result is empty if the checkpoint file is missing or invalid, which verification then
    reports.
    """
    try:
        note = read_text(directory / CHECKPOINT_FILE).strip() + "\n"
        size = Checkpoint.parse_unchecked(note).size
    except BadInput:
        return []
    try:
        periodic_checkpoints = msgspec.json.decode(
            read_text(directory / PERIODIC_CHECKPOINTS_FILE), type=list[StoredCheckpoint]
        )
    except BadInput, msgspec.DecodeError:
        periodic_checkpoints = []
    leaf = next(
        (checkpoint.leaf for checkpoint in periodic_checkpoints if checkpoint.size == size), None
    )
    earlier = sorted(
        (checkpoint for checkpoint in periodic_checkpoints if 0 < checkpoint.size < size),
        key=lambda k: k.size,
    )
    return [*earlier, StoredCheckpoint(size, note, leaf)] if size < 2**63 else []


def iter_exported_lines(
    directory: Path, expected_size: int, chunk_bytes: int = _DEFAULT_CHUNK_BYTES
) -> Iterator[list[Line]]:
    """Yield chunks of the export's lines, without line endings or a byte order mark.

    `expected_size` is the number of entries that its checkpoint covers.
    """
    with (directory / EXPORT_ENTRIES_FILE).open("rb") as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        assigner, lines = _SeqAssigner(), []
        while raw_lines := file.readlines(chunk_bytes):
            lines += [line for raw_line in raw_lines if (line := raw_line.rstrip(b"\r\n"))]
            if len(lines) > 1:  # the last line's seq depends on the line after it
                yield assigner.assign_seqs(lines[:-1], _parse_claimed_seq(lines[-1]))
                lines = lines[-1:]
        if lines:
            yield assigner.assign_seqs(lines, expected_size)


def _parse_claimed_seq(line: bytes) -> int:
    return int(match[1]) if (match := _SEQ_PATTERN.match(line)) else -1


class _SeqAssigner:
    """Assigns sequence numbers to a file's lines, so that one missing line does not shift the rest.

    A line gets the seq that it claims if it repeats the previous line's, or if it skips ahead and
    the next line continues from there. Otherwise it gets the next seq.
    """

    def __init__(self) -> None:
        self._next_seq, self._last_claimed_seq = 0, -1

    def assign_seqs(self, lines: list[bytes], following_seq: int) -> list[Line]:
        claimed_seqs, seqs = list(map(_parse_claimed_seq, lines)), []
        for claimed_seq, next_claimed_seq in zip(
            claimed_seqs, [*claimed_seqs[1:], following_seq], strict=True
        ):
            if (
                self._next_seq < claimed_seq < next_claimed_seq
                or 0 <= claimed_seq == self._last_claimed_seq == self._next_seq - 1
            ):
                self._next_seq = claimed_seq
            elif (
                claimed_seq < self._next_seq == next_claimed_seq > 0
            ):  # a line was inserted between two entries
                self._next_seq -= 1
            seqs.append(self._next_seq)
            self._next_seq, self._last_claimed_seq = self._next_seq + 1, claimed_seq
        return list(zip(seqs, lines, strict=True))
