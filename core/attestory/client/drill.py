"""The tamper drill: alter temporary copies of the ledger, and check that each change is detected.

It never uses the ledger's key, because a forgery signed with that key would be a real one. Changes
that an insider could sign are therefore passed directly to the check that needs no checkpoint.
"""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from attestory.engine.workspace_verification import verify_directory
from attestory.errors import Invalidated
from attestory.ledger.checkpoint import Checkpoint, LogKey, StoredCheckpoint
from attestory.ledger.trust import Evidence, Fault, Report
from attestory.paths import VIEWS_FILE
from attestory.queries.replay import check_receipt, replay_log
from attestory.queries.views import Views
from attestory.state.fold import Fold, decode_partial_entry
from attestory.storage.database import Database
from attestory.storage.duckdb_log import LogStore
from attestory.storage.export import write_export
from attestory.storage.key_store import LogSigner
from attestory.verification.tampering import TamperedLog, edit_database, tamper_with_log
from attestory.verification.verifier import verify_export

MAX_ENTRIES = 2048
"""A longer ledger is copied only up to a stored checkpoint within this size."""

TamperFunction = Callable[[TamperedLog, int], object]


class Trial(Struct, frozen=True):
    tampering: str
    result: Literal["caught", "missed", "skipped"]
    seq: int | None
    """The entry that was tampered with."""
    by: str
    """The command that detects this change."""
    finding: str


def run_drill(text: str, checkpoints: list[StoredCheckpoint]) -> Iterator[Trial]:
    """Yield one trial for each type of tampering.

    `text` holds the entries that the last of `checkpoints` covers.
    """
    with tempfile.TemporaryDirectory(prefix="attestory-drill-") as temp_directory:
        copies = _LedgerCopies(Path(temp_directory), text, checkpoints)
        if (control := copies.verify_tampered_export(lambda *_: None, 0)).state != "verified":
            raise Invalidated(f"an unmodified copy does not verify: {control.integrity.summary}")
        last_seq = len(copies.lines) - 1
        middle_seq, tail_seq = (last_seq // 2, last_seq) if last_seq > 1 else (None, None)
        verdict_seq = copies.find_last_seq(
            rb'"type":"decision".*?"body":\{"decision":"(DENY|PERMIT)"'
        )
        amount_seq = copies.find_last_seq(
            rb'"type":"decision".*?"body":\{"decision":"PERMIT"[^{]*"amount_cents"'
        )
        statement_seq = copies.find_last_seq(rb'"body":\{"statement":')
        earlier_size = checkpoints[-2].size if checkpoints[1:] else None
        for name, seq, tamper in (
            ("Flip a verdict", verdict_seq, TamperedLog.flip_verdict),
            ("Raise an amount", amount_seq, TamperedLog.raise_amount),
            ("Backdate an entry", middle_seq, _backdate_entry),
            ("Delete an entry", middle_seq, TamperedLog.delete_lines),
            ("Swap two entries", middle_seq, lambda forgery, seq: forgery.swap_lines(seq, seq + 1)),
            ("Delete the last entry", tail_seq, TamperedLog.delete_lines),
            ("Append an entry", last_seq + 1, _append_entry),
            ("Edit, and rebuild the hash chain", middle_seq, _edit_and_rechain),
            ("Edit, and sign with another key", middle_seq, _sign_with_other_key),
            ("Roll back to an earlier checkpoint", earlier_size, _roll_back_ledger),
        ):
            faults = [] if seq is None else copies.verify_tampered_export(tamper, seq).faults
            yield _build_trial(name, seq, "verify", faults)
        yield _build_trial(
            "Hide an entry from the views",
            middle_seq,
            "verify",
            copies.verify_deleted_view_row(middle_seq),
        )
        yield _build_trial(
            "Insider: alter a statement",
            statement_seq,
            "verify",
            copies.verify_altered_statement(statement_seq),
        )
        yield _build_trial(
            "Insider: flip a verdict",
            verdict_seq,
            "replay",
            copies.replay_flipped_verdict(verdict_seq),
        )


def _build_trial(name: str, seq: int | None, command: str, faults: list[Fault]) -> Trial:
    """Build the result. It is `caught` only if one of `faults` covers entry `seq`."""
    if seq is None:
        return Trial(name, "skipped", None, command, "the ledger has no suitable entry yet")
    if matching_fault := next(
        (fault for fault in faults if fault.seq <= seq <= fault.through), None
    ):
        return Trial(name, "caught", seq, command, matching_fault.problem)
    return Trial(name, "missed", seq, command, "no fault was reported at this entry")


class _LedgerCopies:
    def __init__(
        self, temp_directory: Path, text: str, checkpoints: list[StoredCheckpoint]
    ) -> None:
        self.lines = list(enumerate(text.encode().splitlines()))
        self._text, self._checkpoints = text, checkpoints
        self._directories = (temp_directory / str(number) for number in count())
        self._evidence = [Evidence("the external checkpoint", checkpoints[-1].note)]

    def find_last_seq(self, pattern: bytes) -> int | None:
        return next((seq for seq, line in reversed(self.lines) if re.search(pattern, line)), None)

    def verify_tampered_export(self, tamper: TamperFunction, seq: int) -> Report:
        directory = next(self._directories)
        write_export(directory, [self._text], self._checkpoints[-1].note, "", self._checkpoints)
        with tamper_with_log(directory) as forgery:
            tamper(forgery, seq)
        return verify_export(directory, self._evidence)

    def verify_deleted_view_row(self, seq: int | None) -> list[Fault]:
        if seq is None:
            return []
        (directory := next(self._directories)).mkdir()
        with closing(Database(directory)) as database:
            (store := LogStore(database)).create_tables()
            store.load_lines([self.lines], self._checkpoints)
            Views(store, writable=True).index_entries(len(self.lines))
        with edit_database(directory / VIEWS_FILE) as views:
            views.execute("DELETE FROM timeline WHERE seq = ?", [seq])
        return verify_directory(directory, self._evidence).faults

    def verify_altered_statement(self, seq: int | None) -> list[Fault]:
        if seq is None:
            return []
        forgery, fold = TamperedLog(self.lines, self._checkpoints), Fold(track_budgets=False)
        forgery.replace_in_line(seq, b'"nonce":"', b'"nonce":"0')
        fold.apply_entries((decode_partial_entry(line), line) for _, line in forgery.lines)
        return fold.faults

    def replay_flipped_verdict(self, seq: int | None) -> list[Fault]:
        if seq is None:
            return []
        (forgery := TamperedLog(self.lines, self._checkpoints)).flip_verdict(seq)
        differences = replay_log((line for _, line in forgery.lines), check_receipt).differences
        format_problem = "recorded {0.recorded}, but the gate says {0.replayed}".format
        return [
            Fault("integrity", difference.seq, difference.seq, format_problem(difference))
            for difference in differences
        ]


def _backdate_entry(forgery: TamperedLog, seq: int) -> None:
    forgery.set_line(seq, re.sub(rb'"at":"\d{4}', b'"at":"1999', forgery.get_line(seq), count=1))


def _append_entry(forgery: TamperedLog, seq: int) -> None:
    line = forgery.get_line(seq - 1).replace(b'"seq":%d,' % (seq - 1), b'"seq":%d,' % seq, 1)
    forgery.lines.append((seq, line))
    forgery.relink_chain()


def _edit_and_rechain(forgery: TamperedLog, seq: int) -> None:
    """Insert a space, which only the hashes can detect, and recompute the hash chain."""
    forgery.set_line(seq, forgery.get_line(seq).replace(b'"body":', b'"body": ', 1))
    forgery.relink_chain()


def _sign_with_other_key(forgery: TamperedLog, seq: int) -> None:
    _edit_and_rechain(forgery, seq)
    key, origin = (
        Ed25519PrivateKey.generate(),
        Checkpoint.parse_unchecked(forgery.checkpoints[-1].note),
    )
    forgery.sign_checkpoints(
        LogSigner(LogKey(origin.origin, key.public_key().public_bytes_raw()), key.sign)
    )


def _roll_back_ledger(forgery: TamperedLog, size: int) -> None:
    del forgery.lines[size:]
    forgery.checkpoints = [
        checkpoint for checkpoint in forgery.checkpoints if checkpoint.size <= size
    ]
