"""A workspace's open files. The engine reopens them whenever they may be stale or inconsistent."""

import contextlib
import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from attestory.engine.anchor_check import AnchorListener, check_anchors
from attestory.engine.background_tasks import BackgroundTasks, TaskKind, log_errors
from attestory.engine.log_backend import LocalLedger
from attestory.engine.workspace_verification import create_backend
from attestory.engine.writer import Writer
from attestory.errors import Invalidated, Unavailable
from attestory.ledger.hash_chain import DECODE_ERRORS
from attestory.ledger.trust import Evidence
from attestory.paths import is_export, is_writable
from attestory.queries.match_cache import MatchCache
from attestory.queries.views import Views
from attestory.state.fold import Fold, State, decode_partial_entry
from attestory.state.snapshot import LedgerSnapshot
from attestory.storage.database import Database
from attestory.storage.duckdb_log import (
    CHUNK_BYTES,
    LedgerFingerprint,
    LogContents,
    LogStore,
)
from attestory.storage.export import iter_exported_lines, read_exported_checkpoints
from attestory.storage.key_store import KeyStore
from attestory.verification.verifier import (
    ProgressCallback,
    build_export_report,
    build_unreadable_report,
    scan_log,
)

PREVIEW_THRESHOLD = 50_000
"""Up to this many entries, verification is fast enough that reads wait for it."""


class WorkspaceFiles:
    """Any thread may read `store`, `views` and `matches`. The rest is for the writer thread only.

    The ledger is opened read-only, and stays so until it is verified.
    """

    def __init__(self, directory: Path, tasks: BackgroundTasks, *, read_only: bool) -> None:
        self.directory, self._key_store, self._tasks = directory, KeyStore(directory), tasks
        self.backend = create_backend(directory, "")
        """Selected again when the scan has read the ledger's id."""
        self.writer: Writer | None = None
        self._is_export = is_export(directory)
        self._is_read_only = read_only or not is_writable(directory)
        self.fingerprint = LedgerFingerprint(directory)
        self._preview_lock = threading.Lock()
        """Pauses verification while the preview is folded, since they would share one core."""
        self._open_error: str | None = None
        self._database = Database(directory)
        try:
            self.store = self._open_store()
        except BaseException:
            self._database.close()
            raise
        self.views = Views(
            self.store, writable=bool(self.store.file_name) and not self._is_read_only
        )
        self.matches = MatchCache(self.views)

    def _open_store(self) -> LogStore:
        """Open the store. An export is loaded into a temporary one.

        An unreadable ledger file gives an empty temporary store.
        """
        if not self._is_export:
            try:
                (store := LogStore(self._database)).open_file(writable=False)
                return store
            except Invalidated as error:
                self._open_error = str(error)
        (store := LogStore(self._database, None)).create_tables()
        if self._is_export:
            checkpoints = read_exported_checkpoints(self.directory)
            size = checkpoints[-1].size if checkpoints else 0
            store.load_lines(
                iter_exported_lines(self.directory, size, CHUNK_BYTES // 2), checkpoints
            )
        return store

    def verify_and_fold(
        self,
        evidence: Sequence[Evidence],
        progress: ProgressCallback,
        on_preview: Callable[[LedgerSnapshot], None],
        anchor_listener: AnchorListener | None,
    ) -> LedgerSnapshot:
        """Verify and fold the ledger. For a large one, `on_preview` may get an unverified
        snapshot.
        """
        try:
            snapshot = self._scan_ledger(evidence, progress, on_preview, anchor_listener)
        except Invalidated as error:
            snapshot = LedgerSnapshot(State(), report=build_unreadable_report(str(error)))
        if snapshot.trust == "invalidated":
            self.views.freeze_stored_views()
        return snapshot

    def _scan_ledger(
        self,
        evidence: Sequence[Evidence],
        progress: ProgressCallback,
        on_preview: Callable[[LedgerSnapshot], None],
        anchor_listener: AnchorListener | None,
    ) -> LedgerSnapshot:
        if self._open_error:
            raise Invalidated(self._open_error)
        end, row_count, checkpoints = self.store.read_contents()
        note = checkpoints[-1].note if checkpoints else ""
        if end > PREVIEW_THRESHOLD:
            self.run_in_background(
                lambda: on_preview(LedgerSnapshot(self._build_preview_state(end), note))
            )

        def report_progress(verified_count: int) -> None:
            with self._preview_lock:
                progress(verified_count)

        with contextlib.closing(self.store.scan_lines(0, end)) as lines:
            scan_result = scan_log(
                lines,
                checkpoints,
                row_count=row_count,
                track_budgets=not self._is_export,
                progress=report_progress,
            )
        state, outline, key_store = scan_result.state, scan_result.outline, self._key_store
        backend, key = create_backend(self.directory, state.first_entry), state.config.log_key
        has_pin_and_key = bool(key_store.read_pin() and key and key_store.load_signer(key))
        if self._is_export:
            report = build_export_report(self.directory, scan_result, evidence)
        else:
            # A replica may validly lag what other nodes anchored.
            if not (scan_result.faults or backend.is_shared):
                check_anchors(self._tasks, key_store.anchors, outline, anchor_listener)
            pins = [*key_store.list_evidence(), *key_store.list_contradictions(outline)]
            report = backend.verify_on_open(
                scan_result, [*evidence, *pins], progress, has_pin_and_key=has_pin_and_key
            )
        self.backend, tree = backend, outline.tree
        self._ledger = LocalLedger(self.store, key_store, self.fingerprint, state, tree, note)
        return LedgerSnapshot(
            state.as_of(state.size - 1), note, tree, report, self._is_read_only, has_pin_and_key
        )

    def _build_preview_state(self, end: int) -> State:
        """Fold, without verification, only the entries that reads need, as listed in the views."""
        fold = Fold(track_budgets=False)
        fold.checks_roles = fold.checks_signatures = False
        sql = """SELECT seq, encode(coalesce(line, '')) FROM ledger.entries
                 WHERE seq IN (
                     SELECT seq FROM timeline
                     WHERE type NOT IN ('decision', 'outcome') OR hold IS NOT NULL OR seq = $1 - 1)
              """
        lines = sorted(self.views.run_query(end, sql, [end]), reverse=True)
        with self._preview_lock:
            while lines:
                _, line = lines.pop()
                with contextlib.suppress(*DECODE_ERRORS):
                    fold.apply_entries([(decode_partial_entry(line), line)])
        fold.state.size = end
        return fold.state

    def start_writing(self, pin_note: str | None) -> Writer:
        """Create the writer for a verified ledger. `pin_note` is the checkpoint to pin first."""
        pin = self._key_store.read_pin()
        if pin_note and not (pin and pin.note == pin_note):  # a crash came between commit and pin
            self.store.fsync_wal()
            self._key_store.write_pin(self._ledger.state.first_entry, pin_note)
        writer = self.backend.create_writer(self._ledger)
        self.fingerprint.check_current()
        try:
            self.store.open_file(writable=True)
        except Unavailable:
            self.store.open_file(writable=False)
            raise
        self.fingerprint.record_own_write()
        self.writer = writer
        return writer

    def commit_entries(self, writer: Writer) -> str | None:
        if writer.is_inconsistent:
            raise Unavailable("an entry was partly applied")
        self.fingerprint.check_current()
        return self.backend.commit_pending()

    def reload_contents(self) -> LogContents:
        """Discard cached data, so that later reads come from disk, and return the contents."""
        if self._open_error:
            raise Invalidated(self._open_error)
        self.fingerprint.check_current()
        self.store.open_file(writable=self.writer is not None)
        return self.store.read_contents()

    def run_maintenance(self, size: int, *, is_closing: bool) -> None:
        """Flush the WALs and update the views to `size` entries, so that the next start is fast."""
        # In large-entry mode DuckDB merges no row groups, so each flush permanently uses a block.
        should_flush_wal = is_closing or not self._database.is_large_entry_mode

        def update_views() -> None:
            self.views.index_entries(size)
            if should_flush_wal:
                self.views.flush_wal()

        if should_flush_wal:
            self.fingerprint.check_current()
            self.store.flush_wal()
            self.fingerprint.record_own_write()
        if is_closing:
            update_views()
        else:
            self.run_in_background(update_views)

    def run_in_background(self, task: Callable[[], None]) -> None:
        """Run `task` on a new thread. After `close`, its next query fails and ends it."""
        log_stop = log_errors("background work stopped", logging.INFO)
        self._tasks.start_task(TaskKind.FILES, log_stop(task))

    def close(self) -> None:
        self.backend.close()
        self._database.close()
        self._tasks.join_tasks(TaskKind.FILES)
