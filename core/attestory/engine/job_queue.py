"""The queue of jobs for the writer thread."""

import logging
import queue
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from attestory.errors import AttestoryError, Unavailable, describe_exception

log = logging.getLogger("attestory")


def log_exception(context: str, error: Exception) -> None:
    """Like `Logger.exception`, without the message of an exception that may quote its input."""
    stack = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s: %s\n%s", context, describe_exception(error), stack)


def build_unknown_outcome_error(error: Exception) -> Unavailable:
    return Unavailable(f"the outcome is unknown, so do not act: {describe_exception(error)}")


def capture_error(operation: Callable[..., Any], *arguments: Any) -> Any:
    """Return the result of `operation`, or its exception as an AttestoryError."""
    try:
        return operation(*arguments)
    except AttestoryError as error:
        return error
    except Exception as error:
        log_exception("a job failed", error)
        return build_unknown_outcome_error(error)


class Job(NamedTuple):
    operation: Callable[..., Any]
    future: Future[Any]
    is_write: bool

    def resolve_future(self, result: Any) -> None:
        if isinstance(result, Exception):
            self.future.set_exception(result)
        else:
            self.future.set_result(result)


class JobQueue:
    """A queue with many producers and one consumer. Every accepted job is delivered before it
    drains.
    """

    def __init__(self) -> None:
        self._is_closed = False
        self._pending_count = 0
        self._queue = queue.SimpleQueue[Job | None]()
        self._lock = threading.Lock()

    def submit_job[T](self, operation: Callable[..., T], *, is_write: bool) -> Future[T]:
        future = Future[T]()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._is_closed:
                raise Unavailable("the workspace is closed")
            self._pending_count += 1
            self._queue.put(Job(operation, future, is_write))
        return future

    def take_job(self, timeout_seconds: float = 0) -> Job | None:
        try:
            job = self._queue.get(timeout_seconds > 0, timeout_seconds)
        except queue.Empty:
            return None
        with self._lock:
            self._pending_count -= job is not None
        return job

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._queue.put(None)  # wakes the consumer

    @property
    def is_drained(self) -> bool:
        return self._is_closed and not self._pending_count
