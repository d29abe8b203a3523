"""Verify a workspace's files: its ledger, its views and, on a node, the shared log."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from attestory.anchors.sync import poll_anchors
from attestory.engine.embedded_backend import EmbeddedBackend
from attestory.engine.log_backend import LogBackend, LogScan
from attestory.engine.postgres_backend import PostgresBackend
from attestory.errors import Invalidated
from attestory.ledger.evidence import LedgerOutline
from attestory.ledger.trust import Evidence, Report
from attestory.paths import is_export
from attestory.queries.views import ViewCheckResult, Views
from attestory.storage.duckdb_log import LogContents, LogStore
from attestory.storage.key_store import KeyStore
from attestory.storage.node_membership import NodeMembership
from attestory.verification.verifier import (
    ProgressCallback,
    ScanResult,
    build_unreadable_report,
    scan_log,
    verify_export,
)
lazy from attestory.storage.database import Database


def create_backend(directory: Path, ledger_id: str) -> LogBackend:
    membership = NodeMembership(directory, ledger_id)
    return PostgresBackend(membership) if membership.is_node else EmbeddedBackend()


def scan_store(
    store: LogStore,
    contents: LogContents,
    views: Views | None,
    progress: ProgressCallback | None = None,
) -> tuple[ScanResult, ViewCheckResult | None]:
    """Verify the log in `store`, while DuckDB compares `views` with it on another core."""
    with ThreadPoolExecutor(1) as pool, closing(store.scan_lines(0, contents.end)) as lines:
        views_future = pool.submit(views.verify_rows) if views else None
        scan_result = scan_log(
            lines, contents.checkpoints, row_count=contents.row_count, progress=progress
        )
        return scan_result, views_future.result() if views_future else None


def compare_evidence(
    scan_result: LogScan,
    outline: LedgerOutline,
    key_store: KeyStore,
    pins: Sequence[Evidence],
    provided: Sequence[Evidence],
    log_keys: Sequence[str],
) -> tuple[Report, Report]:
    """Return the report against all evidence, and that against only what this machine stores.

    A checkpoint in `provided` that contradicts the ledger is stored, and so counts in both.
    """
    report = scan_result.build_report(
        [*pins, *key_store.list_contradictions(outline), *provided], log_keys
    )
    if report.ledger_state == "invalidated":
        key_store.retain_contradictions(outline, provided)
    return report, scan_result.build_report([*pins, *key_store.list_contradictions(outline)])


def verify_directory(
    directory: Path,
    evidence: Sequence[Evidence] = (),
    log_keys: Sequence[str] = (),
    *,
    views: bool = True,
    progress: ProgressCallback | None = None,
) -> Report:
    """Verify an export, or a workspace that no server has open."""
    if is_export(directory):
        return verify_export(directory, evidence, log_keys, progress)

    key_store, store = KeyStore(directory), LogStore(Database(directory))
    try:
        store.open_file(writable=False)
        stored_views = Views(store, writable=False) if views else None
        scan_result, views_result = scan_store(store, store.read_contents(), stored_views, progress)
    except Invalidated as error:
        return build_unreadable_report(str(error))
    finally:
        store.database.close()
    unreached = poll_anchors(key_store.anchors, lambda: scan_result.outline)
    backend = create_backend(directory, scan_result.state.first_entry)
    combined_result, pins = backend.scan_log(scan_result, progress), key_store.list_evidence()
    provided = [*unreached, *evidence]
    report, local_report = compare_evidence(
        combined_result, scan_result.outline, key_store, pins, provided, log_keys
    )
    report = report.with_provided_evidence(evidence, local_report)
    return report.with_views(*views_result) if views_result else report
