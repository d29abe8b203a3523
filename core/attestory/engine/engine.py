"""The thread-safe interface of an open workspace, with one writer thread and concurrent readers."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from attestory.engine.background_tasks import BackgroundTasks, TaskKind
from attestory.engine.engine_state import SnapshotPublisher
from attestory.engine.job_queue import JobQueue
from attestory.engine.waiters import DenialRateLimiter, Waiters
from attestory.engine.workspace_files import WorkspaceFiles
from attestory.engine.workspace_verification import compare_evidence, create_backend, scan_store
from attestory.engine.writer import Writer
from attestory.engine.writer_loop import WriterLoop
from attestory.errors import AttestoryError, Invalidated, Unavailable
from attestory.ledger.evidence import LedgerOutline
from attestory.ledger.merkle_tree import hash_leaf
from attestory.ledger.trust import Evidence, Report
from attestory.paths import is_export
from attestory.queries.match_cache import MatchCache
from attestory.queries.views import ViewCheckResult, Views
from attestory.state.snapshot import LedgerSnapshot
from attestory.storage.anchor_registry import Anchor
from attestory.storage.duckdb_log import LogContents, LogStore
from attestory.storage.key_store import KeyStore
from attestory.timestamps import Clock, get_system_time
from attestory.verification.verifier import (
    build_key_history,
    build_unreadable_report,
    verify_export,
)

_MAX_READ_ATTEMPTS = 5


class _VerificationResult(NamedTuple):
    generation: int
    local_report: Report
    """The report against only the evidence stored on this machine."""
    report: Report
    views_result: ViewCheckResult | None = None


class Engine:
    """An open workspace. The caller must hold the workspace lock, or pass `read_only`."""

    def __init__(
        self,
        directory: Path,
        *,
        clock: Clock = get_system_time,
        evidence: Sequence[Evidence] = (),
        read_only: bool = False,
    ) -> None:
        self.directory, self.clock, self._evidence = directory, clock, list(evidence)
        self.key_store, self.is_export = KeyStore(directory), is_export(directory)
        self.denial_limiter = DenialRateLimiter()
        self.tasks, self.waiters = BackgroundTasks(), Waiters()
        self.stopping = self.tasks.stopping
        self._jobs, self._publisher = JobQueue(), SnapshotPublisher()
        self._loop = WriterLoop(
            directory,
            clock,
            self._evidence,
            read_only=read_only,
            jobs=self._jobs,
            publisher=self._publisher,
            waiters=self.waiters,
            tasks=self.tasks,
            anchor_listener=self,
        )
        self.tasks.start_task(TaskKind.WRITER, self._loop.run_jobs)

    @property
    def snapshot(self) -> LedgerSnapshot:
        """The ledger as of its last commit."""
        return self._publisher.get_snapshot()

    @property
    def is_open(self) -> bool:
        """Whether `snapshot` returns without blocking."""
        return self._publisher.is_ready

    @property
    def verified_count(self) -> int:
        return self._loop.verified_count

    @property
    def store(self) -> LogStore:
        return self._loop.get_files().store

    @property
    def views(self) -> Views:
        return self._loop.get_files().views

    @property
    def matches(self) -> MatchCache:
        return self._loop.get_files().matches

    def get_current_time(self) -> datetime:
        return max(self.clock(), self.snapshot.time)

    def get_verified_snapshot(self) -> LedgerSnapshot:
        """Return the snapshot, after verification at open time and, on a node, replication."""
        self._wait_for_replication()
        snapshot = self.snapshot
        return (
            snapshot
            if snapshot.report
            else self.run_between_commits(lambda: self.snapshot).result()
        )

    def get_outline(self) -> LedgerOutline:
        """Return the outline of the verified snapshot, for comparison with external evidence."""
        snapshot = self.get_verified_snapshot()
        state = snapshot.state
        return LedgerOutline(
            snapshot.size,
            state.first_entry,
            snapshot.tree,
            build_key_history(state),
            [],
            state.losses,
        )

    def handle_anchor_result(self, anchor: Anchor) -> None:
        """Verify again if the synchronized `anchor` has a conflict. A confirmed one stops
        writes.
        """
        if anchor.has_conflict and self.snapshot.trust != "invalidated":
            self.verify_ledger(views=False)

    def _wait_for_replication(self) -> bool:
        """On a connected node, replicate all acknowledged commits. Return whether it did."""
        is_connected = not self.snapshot.write_failure and self._loop.is_replicating
        if is_connected and not self.tasks.is_current_task(TaskKind.WRITER):
            self.run_between_commits(self._loop.poll_backend).result()
            return True
        return False

    def submit_write[T](self, operation: Callable[[Writer], T]) -> Future[T]:
        """Run `operation` on the writer thread. The future resolves once its entries are durable.

        If `operation` raises, none of its entries is written.
        """
        return self._jobs.submit_job(lambda writer: writer.run_atomically(operation), is_write=True)

    def submit_adoption[T](self, operation: Callable[[Writer], T]) -> Future[T]:
        """Run `operation`, the only write allowed on a valid ledger without a local pin or key."""
        return self.run_between_commits(partial(self._loop.run_adoption, operation))

    def run_between_commits[T](self, operation: Callable[[], T]) -> Future[T]:
        return self._jobs.submit_job(operation, is_write=False)

    def read_consistently[T](self, read: Callable[[], T], *, uses_views: bool = True) -> T:
        """Call `read`, and retry if the files were reopened, so that no result mixes two
        ledgers.
        """

        def get_generations() -> tuple[int, int]:
            generation = self._publisher.generation
            self._publisher.get_snapshot()  # blocks until the files are open, or raises the failure
            return generation, self._loop.views_generation if uses_views else 0

        for attempt in range(_MAX_READ_ATTEMPTS):
            generations_before = get_generations()
            try:
                result = read()
            except AttestoryError:
                # The missing data may have just been written through another node.
                if get_generations() == generations_before and (
                    attempt or not self._wait_for_replication()
                ):
                    raise
            else:
                if get_generations() == generations_before:
                    return result
        raise Unavailable("the workspace's files keep changing; try again")

    def read_lines(self, seqs: Sequence[int]) -> dict[int, bytes]:
        """Read the lines at `seqs`. If the ledger is intact, check each against its
        verified hash.
        """
        generation, snapshot, line_by_seq = (
            self._publisher.generation,
            self.snapshot,
            self.store.read(seqs),
        )
        if snapshot.is_intact and any(
            hash_leaf(line_by_seq.get(seq, b"")) != snapshot.tree.get_leaf(seq)
            for seq in seqs
            if 0 <= seq < snapshot.size
        ):
            self._reopen_if_current(generation)
            raise Invalidated("an entry changed on disk after it was verified; run `verify`")
        return line_by_seq

    def verify_ledger(
        self, evidence: Sequence[Evidence] = (), log_keys: Sequence[str] = (), *, views: bool = True
    ) -> Report:
        """Verify the files on disk, without blocking writes."""
        if self.is_export:
            provided = [*self._evidence, *evidence]
            return verify_export(self.directory, provided, log_keys, self._loop.report_progress)
        generation, local_report, report, views_result = self.read_consistently(
            partial(self._run_verification, evidence, log_keys, views), uses_views=False
        )
        report = report.with_provided_evidence(evidence, local_report)
        # Only what this machine stores decides whether it writes.
        if local_report.ledger_state != self.get_verified_snapshot().trust:
            self._reopen_if_current(generation)
        elif views_result:
            self._publisher.record_views_result(generation, *views_result)
        return report.with_views(*views_result) if views_result else report

    def _run_verification(
        self, provided: Sequence[Evidence], log_keys: Sequence[str], views: bool
    ) -> _VerificationResult:
        def capture_state() -> tuple[int, WorkspaceFiles, LogContents, list[Evidence]]:
            self._loop.poll_backend()
            files = self._loop.get_files()
            return (
                self._publisher.generation,
                files,
                files.reload_contents(),
                self.key_store.list_evidence(),
            )

        try:
            generation, files, contents, pins = self.run_between_commits(capture_state).result()
            stored_views = files.views if views else None
            scan_result, views_result = scan_store(
                files.store, contents, stored_views, self._loop.report_progress
            )
        except Invalidated as error:
            report = build_unreadable_report(str(error))
            return _VerificationResult(self._publisher.generation, report, report)
        backend = create_backend(self.directory, scan_result.state.first_entry)
        combined_result = backend.scan_log(scan_result, self._loop.report_progress)
        stored_evidence = [*pins, *self._evidence]
        report, local_report = compare_evidence(
            combined_result,
            scan_result.outline,
            self.key_store,
            stored_evidence,
            provided,
            log_keys,
        )
        return _VerificationResult(generation, local_report, report, views_result)

    def rebuild_views(self) -> None:
        generation, snapshot, views = (
            self._publisher.generation,
            self.get_verified_snapshot(),
            self.views,
        )
        views.rebuild_tables(snapshot.size)
        self._publisher.record_views_result(generation, *views.verify_rows())

    def _reopen_if_current(self, generation: int) -> None:
        self.run_between_commits(partial(self._loop.reopen_if_current, generation)).result()

    def close(self) -> None:
        """Finish the queued jobs and close the files."""
        self.stopping.set()
        self._jobs.close()
        self.tasks.close()
