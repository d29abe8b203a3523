"""The log in the workspace's own DuckDB file."""

from collections.abc import Sequence

from attestory.engine.log_backend import LocalLedger, SyncResult
from attestory.engine.writer import Writer
from attestory.ledger.trust import Evidence, Report
from attestory.state.snapshot import LedgerSnapshot
from attestory.verification.verifier import ProgressCallback, ScanResult


class EmbeddedBackend:
    """A `LogBackend` whose local file is the whole log, with no other writer."""

    is_shared = False

    def scan_log(self, local: ScanResult, progress: ProgressCallback | None) -> ScanResult:
        return local

    def verify_on_open(
        self,
        local: ScanResult,
        evidence: Sequence[Evidence],
        progress: ProgressCallback,
        *,
        has_pin_and_key: bool,
    ) -> Report:
        return local.build_report(evidence)

    def should_reopen(self) -> bool:
        return False

    def get_blocked_reason(self, snapshot: LedgerSnapshot) -> None:
        return None

    def check_adoption_supported(self) -> None:
        pass

    def create_writer(self, ledger: LocalLedger) -> Writer:
        self._fingerprint = ledger.fingerprint
        self._writer = Writer(ledger.store, ledger.key_store, ledger.state, ledger.tree)
        return self._writer

    def synchronize(self, *, lock: bool) -> SyncResult:
        return SyncResult()

    def commit_pending(self) -> str | None:
        note = self._writer.commit_pending()
        self._fingerprint.record_own_write()
        return note

    def close(self) -> None:
        pass
