"""The interface between the engine and the storage in which a commit becomes durable."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from attestory.engine.engine_state import EngineState
from attestory.engine.writer import Writer
from attestory.errors import Unavailable
from attestory.ledger.merkle_tree import MerkleTree
from attestory.ledger.trust import Evidence, Finding, Report
from attestory.state.fold import State
from attestory.state.snapshot import LedgerSnapshot
from attestory.storage.duckdb_log import LedgerFingerprint, LogStore
from attestory.storage.key_store import KeyStore
from attestory.verification.verifier import ProgressCallback, ScanResult


class LocalLedger(NamedTuple):
    """The verified ledger in a workspace's own file, which serves reads with any backend."""

    store: LogStore
    key_store: KeyStore
    fingerprint: LedgerFingerprint
    state: State
    tree: MerkleTree
    note: str


class SyncResult(NamedTuple):
    state: EngineState = EngineState.WRITABLE
    failure: Unavailable | None = None
    """Why `state` is not WRITABLE."""
    note: str | None = None
    """The checkpoint of the local file, if that now has every folded entry."""


class LogScan(Protocol):
    def build_report(
        self, evidence: Sequence[Evidence], log_keys: Sequence[str] = ()
    ) -> Report: ...


class LogBackend(Protocol):
    """The log of one opening of a workspace. Constructing it opens nothing.

    After `create_writer`, each group commit is `synchronize(lock=True)`, the jobs, and then
    `commit_pending`. If either method raises, discard the backend and its writer.
    """

    is_shared: bool
    """Whether other workspaces append to the log, so that the local file may validly lag it."""

    def scan_log(self, local: ScanResult, progress: ProgressCallback | None) -> LogScan:
        """Extend the scan of the local file to the whole log. Read the evidence first, so that
        none is newer than the scan.
        """

    def verify_on_open(
        self,
        local: ScanResult,
        evidence: Sequence[Evidence],
        progress: ProgressCallback,
        *,
        has_pin_and_key: bool,
    ) -> Report: ...

    def should_reopen(self) -> bool:
        """Return whether a log that `verify_on_open` could not reach is now reachable."""

    def get_blocked_reason(self, snapshot: LedgerSnapshot) -> str | None:
        """Return a reason specific to this backend why `snapshot` is not writable."""

    def check_adoption_supported(self) -> None: ...

    def create_writer(self, ledger: LocalLedger) -> Writer: ...

    def synchronize(self, *, lock: bool) -> SyncResult:
        """Fold the commits of other writers. With `lock`, block them until `commit_pending`."""

    def commit_pending(self) -> str | None:
        """Make the writer's pending entries durable, readable and pinned.

        Return the checkpoint that covers them. It may be None if nothing changed.
        """

    def close(self) -> None: ...


def mark_disconnected(report: Report, cause: Exception) -> Report:
    """Mark completeness unverified, because the replica may lag an unreachable shared log."""
    finding = Finding("unverified", f"this replica may be behind its log: {cause}")
    state = "invalidated" if report.state == "invalidated" else "unverified"
    return replace(report, state=state, completeness=finding)
