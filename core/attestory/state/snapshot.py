"""Snapshots of the ledger at one commit, and their publication to reader threads."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from attestory.errors import (
    AttestoryError,
    Conflict,
    Invalidated,
    NotAllowed,
    Unavailable,
    Unverified,
)
from attestory.ledger.merkle_tree import MerkleTree
from attestory.ledger.trust import Report, TrustState
from attestory.state.fold import State

TrustStatus = TrustState | Literal["checking"]
"""`checking` means unverified, with verification in progress."""


class LedgerSnapshot(NamedTuple):
    """The ledger as of one commit. Every read starts from a snapshot."""

    state: State
    note: str = ""
    """The signed checkpoint that covers every entry."""
    tree: MerkleTree = MerkleTree()
    report: Report | None = None
    """The result of verification at open time. None while it is in progress."""
    is_read_only: bool = False
    has_pin_and_key: bool = False
    """Whether the key store has the ledger's pin and private key."""
    write_failure: str | None = None
    """Why the last attempt to start writing to a valid ledger failed, such as a full disk."""
    version: int = 0
    """Changes with every commit and every change of trust."""

    @property
    def size(self) -> int:
        return self.state.size

    @property
    def time(self) -> datetime:
        try:
            return self.state.time.astimezone(UTC)
        except ValueError, OverflowError:  # the last entry is corrupt
            return datetime.min.replace(tzinfo=UTC)

    @property
    def trust(self) -> TrustStatus:
        return self.report.ledger_state if self.report else "checking"

    @property
    def is_intact(self) -> bool:
        """Whether every entry matches what was signed, and `tree` has the hash of each."""
        report = self.report
        return bool(report and report.integrity.state == "verified" and self.trust != "invalidated")

    def get_entry_trust(self, seq: int) -> TrustState:
        """Return the trust state of entry `seq`.

        In an invalidated ledger, entries without a fault are unverified.
        """
        faults = self.report.faults if self.report else ()
        if any(fault.seq <= seq <= fault.through and fault.aspect != "views" for fault in faults):
            return "invalidated"
        return "verified" if self.trust == "verified" else "unverified"

    def _get_ledger_error(self) -> AttestoryError | None:
        report = self.report
        if report is None:
            return Unverified("the ledger is still being checked")
        for finding in (report.integrity, report.completeness):
            if finding.state == "invalidated":
                return Invalidated(
                    f"the ledger is invalidated ({finding.summary}), so nothing is permitted or "
                    "written; `attestory verify` shows the damage"
                )
        if report.integrity.state == "unverified":
            return Unverified(report.integrity.summary)
        return NotAllowed("this is an export or a read-only copy") if self.is_read_only else None

    def get_write_error(self) -> AttestoryError | None:
        if self.write_failure:
            return Unavailable(f"cannot write to the ledger, so do not act: {self.write_failure}")
        not_adopted_error = Unverified(
            "this machine holds no pin or key for this ledger (a copy, a move or a new machine), "
            "so it is read-only until an owner runs `attestory adopt`"
        )
        return self._get_ledger_error() or (
            None if self.has_pin_and_key and self.trust == "verified" else not_adopted_error
        )

    def get_adoption_error(self) -> AttestoryError | None:
        already_adopted_error = Conflict("this machine already holds this ledger's pin and key")
        return self._get_ledger_error() or (already_adopted_error if self.has_pin_and_key else None)
