"""The log in PostgreSQL, of which the workspace's own file is a verified replica."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from attestory.engine.engine_state import EngineState
from attestory.engine.log_backend import LocalLedger, SyncResult, mark_disconnected
from attestory.engine.node import (
    Node,
    NodeMisconfigured,
    build_node_unsupported_error,
    check_no_owner,
    open_shared_log,
)
from attestory.errors import Invalidated, Unavailable
from attestory.ledger.trust import Evidence, Finding, Report, parse_checkpoint_size
from attestory.state.snapshot import LedgerSnapshot
from attestory.storage.node_membership import NodeMembership
from attestory.verification.verifier import (
    ProgressCallback,
    ScanResult,
    build_unreadable_report,
    scan_log,
)


class NodeScanResult(NamedTuple):
    """The scan results of a node's replica and of the shared log."""

    replica: ScanResult
    shared: ScanResult | Invalidated | Unavailable

    def build_report(self, evidence: Sequence[Evidence], log_keys: Sequence[str] = ()) -> Report:
        """Build the report for both logs.

        A replica may lag, so the only later checkpoint that it is compared with is its own pin.
        """
        size = self.replica.outline.size
        applicable_evidence = [
            item
            for item in evidence
            if item.first_entry
            or item.unreached
            or (item.witnessed or parse_checkpoint_size(item.note)) <= size
        ]
        replica_report = self.replica.build_report(applicable_evidence, log_keys)
        if replica_report.ledger_state == "invalidated":
            return replica_report
        if isinstance(self.shared, Unavailable):
            return mark_disconnected(replica_report, self.shared)
        if isinstance(self.shared, Invalidated):
            return build_unreadable_report(str(self.shared))
        return _prefix_database_findings(self.shared.build_report(evidence, log_keys))


def _prefix_database_findings(report: Report) -> Report:
    def add_prefix(finding: Finding) -> Finding:
        is_invalidated = finding.state == "invalidated"
        return (
            replace(finding, summary=f"in PostgreSQL, {finding.summary}")
            if is_invalidated
            else finding
        )

    return replace(
        report, integrity=add_prefix(report.integrity), completeness=add_prefix(report.completeness)
    )


class PostgresBackend:
    """A `LogBackend` whose writer is a `Node`."""

    is_shared = True

    def __init__(self, membership: NodeMembership) -> None:
        self._membership = membership
        self._node: Node | None = None
        self.opened_disconnected = False
        """Whether `verify_on_open` could not reach the shared log."""

    def scan_log(self, local: ScanResult, progress: ProgressCallback | None) -> NodeScanResult:
        try:
            with closing(open_shared_log(self._membership.read_address())) as log:
                check_no_owner(log.fetch_status(local.outline.size))
                end, row_count, checkpoints = log.read_contents()
                lines = log.scan_lines(end)
                shared = scan_log(lines, checkpoints, row_count=row_count, progress=progress)
                return NodeScanResult(local, shared)
        except (Invalidated, Unavailable) as error:
            return NodeScanResult(local, error)

    def verify_on_open(
        self,
        local: ScanResult,
        evidence: Sequence[Evidence],
        progress: ProgressCallback,
        *,
        has_pin_and_key: bool,
    ) -> Report:
        scan_result = self.scan_log(local, progress)
        report = scan_result.build_report(evidence)
        self.opened_disconnected = isinstance(scan_result.shared, Unavailable)
        if has_pin_and_key or report.ledger_state != "verified":
            return report
        return mark_disconnected(
            report, Unavailable("it cannot replicate without the pin and the key")
        )

    def should_reopen(self) -> bool:
        if not self.opened_disconnected:
            return False
        try:
            with closing(open_shared_log(self._membership.read_address())) as log:
                check_no_owner(log.fetch_status(2**62))
        except Unavailable:
            return False
        except Invalidated:  # reopening reports the fault
            pass
        return True

    def get_blocked_reason(self, snapshot: LedgerSnapshot) -> str | None:
        """Return why a valid node cannot write. It replaces the advice to run `adopt`."""
        if snapshot.report is None or not snapshot.is_intact or snapshot.is_read_only:
            return None
        if snapshot.has_pin_and_key:
            return snapshot.report.completeness.summary
        return (
            "this is a replica of a log in PostgreSQL, without its pin or current key; "
            "make a new node with `attestory storage join`"
        )

    def check_adoption_supported(self) -> None:
        raise build_node_unsupported_error()

    def create_writer(self, ledger: LocalLedger) -> Node:
        self._node = Node(ledger, open_shared_log(self._membership.read_address()))
        return self._node

    def synchronize(self, *, lock: bool) -> SyncResult:
        assert self._node
        try:
            self._node.sync_and_check(lock=lock)
        except Unavailable as error:
            if self._node.is_inconsistent:
                raise
            is_connected = isinstance(error, NodeMisconfigured)
            state = EngineState.MISCONFIGURED if is_connected else EngineState.DISCONNECTED
            return SyncResult(state, error, self._node.flush_replica())
        # Under the lock, the replica is written after the commit, so that other nodes wait less.
        return SyncResult(note=None if lock else self._node.flush_replica())

    def commit_pending(self) -> str:
        assert self._node
        return self._node.commit_pending()

    def close(self) -> None:
        if self._node:
            self._node.log.close()
