"""The loop that owns a workspace's files. It verifies them, then runs the queued jobs."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from attestory.engine.anchor_check import AnchorListener
from attestory.engine.background_tasks import BackgroundTasks
from attestory.engine.engine_state import WRITER_STATES, EngineState, SnapshotPublisher
from attestory.engine.job_queue import (
    Job,
    JobQueue,
    build_unknown_outcome_error,
    capture_error,
    log_exception,
)
from attestory.engine.log_backend import SyncResult, mark_disconnected
from attestory.engine.waiters import Waiters
from attestory.engine.workspace_files import WorkspaceFiles
from attestory.engine.writer import Writer
from attestory.errors import AttestoryError, Unavailable, Unverified, describe_exception
from attestory.ledger.trust import Evidence, Report
from attestory.state.snapshot import LedgerSnapshot
from attestory.timestamps import Clock

TICK_SECONDS = 0.1
_MAINTENANCE_DELAY_SECONDS = 2.0
_DUE_ON_CLOSE = float("inf")
_POLL_INTERVAL_SECONDS = 0.05
_RETRY_SECONDS = 1.0
_MAX_GROUP_BYTES = 16 * 2**20

log = logging.getLogger("attestory")


class WriterLoop:
    """Takes work from `jobs`, and publishes durable commits through `publisher`.

    If the files may be stale or inconsistent, it reopens them, and writes nothing until they
    verify.
    """

    def __init__(
        self,
        directory: Path,
        clock: Clock,
        evidence: Sequence[Evidence],
        *,
        read_only: bool,
        jobs: JobQueue,
        publisher: SnapshotPublisher,
        waiters: Waiters,
        tasks: BackgroundTasks,
        anchor_listener: AnchorListener,
    ) -> None:
        self._directory, self._inode = directory, directory.stat().st_ino
        self._clock, self._evidence, self._is_read_only = clock, evidence, read_only
        self._jobs, self._publisher, self._waiters, self._tasks = jobs, publisher, waiters, tasks
        self._anchor_listener = anchor_listener
        self._files: WorkspaceFiles | None = None
        self.verified_count = 0
        """How many entries the running verification has processed."""
        self._opening_report: Report | None = None
        self._reopen_at = self._poll_at = 0.0
        self._maintenance_at: float | None = None

    # Callable from any thread.

    def get_files(self) -> WorkspaceFiles:
        self._publisher.get_snapshot()  # blocks until the files are open, or raises the failure
        if files := self._files:
            return files
        raise Unavailable("the workspace was closed or reopened; try again")

    @property
    def views_generation(self) -> int:
        return files.views.generation if (files := self._files) else 0

    @property
    def is_replicating(self) -> bool:
        """Whether other workspaces write to the log, and `poll_backend` can get their commits."""
        files, state = self._files, self._publisher.state
        return state is EngineState.WRITABLE and files is not None and files.backend.is_shared

    def report_progress(self, verified_count: int) -> None:
        """Record verification progress. Raises Unavailable to abort it if the workspace
        is closing.
        """
        self.verified_count = verified_count
        if self._jobs.is_drained:
            raise Unavailable("the workspace is closed")

    # Callable only from the writer thread, which includes its jobs.

    def run_jobs(self) -> None:
        job: Job | None = None
        self._reopen_files()
        while job or not self._jobs.is_drained:
            if self._should_reopen(has_job=job is not None):
                self._reopen_files()
            if not (job and job.is_write) and self._is_poll_due:
                self.poll_backend()
            if job is None:
                self._run_maintenance(is_closing=False)
            elif job.is_write:
                job = self._commit_group(job)
            else:
                job.resolve_future(capture_error(job.operation))
                job = None
            self._waiters.poll_waiters(expire_all=self._tasks.stopping.is_set())
            job = job or self._jobs.take_job(TICK_SECONDS)
        self._run_maintenance(is_closing=True)
        self._publisher.transition_to(EngineState.CLOSED, Unavailable("the workspace is closed"))
        self._close_files()
        self._waiters.poll_waiters(expire_all=True)

    def _should_reopen(self, *, has_job: bool) -> bool:
        if self._publisher.state is EngineState.FAILED:
            return has_job or time.monotonic() >= self._reopen_at
        return self._files is not None and self._files.fingerprint.is_outdated

    def reopen_if_current(self, generation: int) -> None:
        """Reopen the files, unless they were already reopened after `generation`."""
        if generation == self._publisher.generation:
            self._reopen_files()

    def _reopen_files(self) -> None:
        self._publisher.transition_to(EngineState.OPENING)
        self._poll_at, self._maintenance_at = 0, None
        try:
            self._close_files()
            self._open_and_verify(self._publisher.generation)
        except Exception as error:
            reason = describe_exception(error)
            log.info("opening failed: %s", reason)
            error_type = Unverified if isinstance(error, Unverified) else Unavailable
            self._publisher.transition_to(
                EngineState.FAILED, error_type(f"cannot open {self._directory}: {reason}")
            )
            self._reopen_at = time.monotonic() + _RETRY_SECONDS

    def _open_and_verify(self, generation: int) -> None:
        if self._directory.stat().st_ino != self._inode:  # the lock is on the original directory
            raise Unavailable("it was moved or deleted")
        self._files = files = WorkspaceFiles(
            self._directory, self._tasks, read_only=self._is_read_only
        )
        snapshot = files.verify_and_fold(
            self._evidence,
            self.report_progress,
            partial(self._publisher.publish_preview, generation),
            self._anchor_listener,
        )
        self._opening_report = snapshot.report
        state, failure = self._start_writing(files, snapshot)
        self._publisher.transition_to(state, snapshot._replace(write_failure=failure))
        if files.store.file_name and snapshot.trust != "invalidated":
            files.run_in_background(
                lambda: self._publisher.record_views_result(generation, *files.views.verify_rows())
            )

    def _start_writing(
        self, files: WorkspaceFiles, snapshot: LedgerSnapshot
    ) -> tuple[EngineState, str | None]:
        """Try to start the writer. Return the next state, and why a valid ledger is unwritable."""
        if snapshot._replace(write_failure=None).get_write_error():
            return EngineState.READ_ONLY, files.backend.get_blocked_reason(snapshot)
        try:
            files.start_writing(pin_note=snapshot.note)
        except (AttestoryError, OSError) as error:
            return EngineState.READ_ONLY, str(error)
        self._maintenance_at = None if files.store.is_wal_flushed else _DUE_ON_CLOSE
        return EngineState.WRITABLE, None

    def run_adoption[T](self, operation: Callable[[Writer], T]) -> T:
        files = self.get_files()
        files.backend.check_adoption_supported()
        if error := self._publisher.get_snapshot().get_adoption_error():
            raise error
        self._publisher.transition_to(EngineState.ADOPTING)
        try:
            writer = files.start_writing(pin_note=None)
            writer.set_time(self._clock())
            result = operation(writer)
            files.commit_entries(writer)
            return result
        finally:
            self._reopen_files()

    def _acquire_writer(self) -> tuple[WorkspaceFiles, Writer]:
        """Return the writer, with the backend locked. Raises unless the state becomes WRITABLE."""
        self._reopen_if_reachable()
        files, snapshot, failure = self.get_files(), self._publisher.get_snapshot(), None
        if self._publisher.state is EngineState.READ_ONLY and snapshot.write_failure:
            state, reason = self._start_writing(files, snapshot)
            self._publisher.update_snapshot(state, write_failure=reason)
        if self._publisher.state in WRITER_STATES:
            failure = self._synchronize_backend(files, lock=True)
        if failure or self._publisher.state is not EngineState.WRITABLE:
            error = self._publisher.get_snapshot().get_write_error() or failure
            raise error or Unavailable("the workspace is closed")
        assert files.writer
        return files, files.writer

    @property
    def _is_poll_due(self) -> bool:
        return time.monotonic() >= self._poll_at

    def poll_backend(self) -> None:
        """Publish the commits of other writers, and schedule the next poll."""
        is_connected = False
        if self._publisher.state in WRITER_STATES:
            failure = self._synchronize_backend(self.get_files(), lock=False)
            is_connected = not failure or self._publisher.state is EngineState.MISCONFIGURED
        else:
            self._reopen_if_reachable()
        self._poll_at = time.monotonic() + (
            _POLL_INTERVAL_SECONDS if is_connected else _RETRY_SECONDS
        )

    def _reopen_if_reachable(self) -> None:
        if self._files and self._files.backend.should_reopen():
            self._reopen_files()

    def _synchronize_backend(self, files: WorkspaceFiles, *, lock: bool) -> Unavailable | None:
        """Bring the writer up to date. Return the error if it cannot write, else None.

        If the log is at fault, the files are reopened, which reports the fault.
        """
        try:
            result = files.backend.synchronize(lock=lock)
            self._publish_commit(files, result.note)
        except Exception as error:
            reason = describe_exception(error)
            log.warning("replication failed: %s", reason)
            self._reopen_files()
            return Unavailable(f"cannot write to the ledger, so do not act: {reason}")
        self._publish_sync_result(result)
        return result.failure

    def _publish_sync_result(self, result: SyncResult) -> None:
        snapshot, previous_state = self._publisher.get_snapshot(), self._publisher.state
        report, write_failure = snapshot.report, str(result.failure) if result.failure else None
        if result.state is previous_state and snapshot.write_failure == write_failure:
            return
        assert report and self._opening_report
        if result.failure and result.state is EngineState.DISCONNECTED:
            report = mark_disconnected(report, result.failure)
        elif previous_state is EngineState.DISCONNECTED:
            completeness = self._opening_report.completeness
            trust = "invalidated" if report.state == "invalidated" else completeness.state
            report = replace(report, state=trust, completeness=completeness)
        self._publisher.update_snapshot(result.state, report=report, write_failure=write_failure)

    def _publish_commit(self, files: WorkspaceFiles, note: str | None) -> None:
        """Publish the commit that ends at checkpoint `note` to readers."""
        if note and files.writer and note != self._publisher.get_snapshot().note:
            state = files.writer.state
            self._publisher.update_snapshot(
                self._publisher.state, state=state.as_of(state.size - 1), note=note
            )
            self._maintenance_at = time.monotonic() + _MAINTENANCE_DELAY_SECONDS

    def _commit_group(self, first_job: Job) -> Job | None:
        """Commit `first_job` together with the queued write jobs. Return any dequeued job not yet
        run.
        """
        try:
            files, writer = self._acquire_writer()
        except AttestoryError as error:
            return self._reject_writes(first_job, error)
        group, results = [], []
        job: Job | None = first_job
        try:
            while job and job.is_write and writer.pending_bytes < _MAX_GROUP_BYTES:
                group.append(current := job)
                job = None
                writer.set_time(self._clock())
                results.append(capture_error(current.operation, writer))
                if writer.needs_reload:
                    break
                job = self._jobs.take_job()
            note = files.commit_entries(writer)
            if writer.needs_reload:
                self._publisher.transition_to(EngineState.STALE)
            else:
                self._publish_commit(files, note)
        except Exception as error:
            log_exception("a commit failed", error)
            results = [build_unknown_outcome_error(error) for _ in group]
            self._publisher.transition_to(EngineState.STALE)
        for finished_job, result in zip(group, results, strict=True):
            finished_job.resolve_future(result)
        if self._publisher.state is EngineState.STALE:
            self._reopen_files()
        return job

    def _reject_writes(self, first_job: Job, error: AttestoryError) -> Job | None:
        """Fail `first_job` and the queued writes with `error`, so that each need not time out."""
        job: Job | None = first_job
        rejected_jobs = []
        while job and job.is_write:
            rejected_jobs.append(job)
            job = self._jobs.take_job()
        for rejected_job in rejected_jobs:
            rejected_job.resolve_future(type(error)(*error.args))
        return job

    def _run_maintenance(self, *, is_closing: bool) -> None:
        files, due_time = self._files, self._maintenance_at
        if files and due_time is not None and (is_closing or time.monotonic() >= due_time):
            # Maintenance that is skipped while idle is still due on close.
            self._maintenance_at = _DUE_ON_CLOSE
            try:
                files.run_maintenance(self._publisher.get_snapshot().size, is_closing=is_closing)
            except (AttestoryError, OSError) as error:
                log.warning("maintenance failed: %s", error)
                if not is_closing:
                    self._reopen_files()

    def _close_files(self) -> None:
        files, self._files = self._files, None
        if files:
            files.close()
