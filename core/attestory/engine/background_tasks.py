"""The owner of an open workspace's threads."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum

from attestory.errors import AttestoryError

log = logging.getLogger("attestory")


class TaskKind(StrEnum):
    """The purpose of a task, and the name of its thread."""

    WRITER = "writer"
    """Runs the jobs and replicates the log."""
    FILES = "files"
    """Reads the open files: the preview, and the check and update of the views."""
    ANCHOR_SCHEDULER = "anchor scheduler"
    ANCHOR_CHECK = "anchor check"
    ANCHOR_PUBLICATION = "anchor"
    WEBHOOK = "webhook"


_JOINED_ON_CLOSE = (TaskKind.ANCHOR_SCHEDULER, TaskKind.WRITER, TaskKind.FILES)
"""The other kinds wait for remote hosts, which must not delay shutdown."""


class BackgroundTasks:
    """Runs each task on a daemon thread. Python joins a ThreadPoolExecutor's threads at exit, so
    with one, an anchor or webhook that hangs would keep the process alive.
    """

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._threads: dict[TaskKind, list[threading.Thread]] = {kind: [] for kind in TaskKind}

    def start_task(self, kind: TaskKind, task: Callable[[], object]) -> threading.Thread:
        thread = threading.Thread(target=task, name=kind, daemon=True)
        with self._lock:
            self._threads[kind] = [*filter(threading.Thread.is_alive, self._threads[kind]), thread]
            thread.start()
        return thread

    def start_polling(
        self, kind: TaskKind, poll: Callable[[], float | None], interval_seconds: float
    ) -> None:
        """Call `poll` every `interval_seconds`, or after the delay it returns, until `stopping`."""

        def poll_until_stopping() -> None:
            delay: float | None = None
            while not self.stopping.wait(delay or interval_seconds):
                delay = poll()

        self.start_task(kind, poll_until_stopping)

    def is_current_task(self, kind: TaskKind) -> bool:
        return threading.current_thread() in self._threads[kind]

    def join_tasks(self, kind: TaskKind, deadline: float | None = None) -> None:
        with self._lock:
            threads = self._threads[kind]
        join_threads(threads, deadline)

    def close(self) -> None:
        self.stopping.set()
        for kind in _JOINED_ON_CLOSE:
            self.join_tasks(kind)


def join_threads(threads: Iterable[threading.Thread], deadline: float | None) -> None:
    """Wait for `threads` to end, at most until the monotonic time `deadline`."""
    for thread in threads:
        thread.join(None if deadline is None else max(deadline - time.monotonic(), 0))


@contextmanager
def log_errors(message: str, level: int = logging.WARNING) -> Iterator[None]:
    """Log and suppress an expected error of a task."""
    try:
        yield
    except (AttestoryError, OSError) as error:
        log.log(level, "%s: %s", message, error)
