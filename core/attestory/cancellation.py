"""Cancellation of an operation by its caller. The hook imports this module, so keep it small."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Cancellation:
    """A flag that one thread sets to abort a call that blocks another."""

    def __init__(self) -> None:
        self._is_cancelled = False
        self._abort: Callable[[], None] | None = None
        self._lock = threading.Lock()

    def is_cancelled(self) -> bool:
        return self._is_cancelled

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled = True
            if self._abort:
                self._abort()

    @contextmanager
    def abort_with(self, abort: Callable[[], None]) -> Iterator[None]:
        """Have `cancel` call `abort` during the block. Raises ConnectionAbortedError if it did."""
        with self._lock:
            self._raise_if_cancelled()
            self._abort = abort
        try:
            yield
        finally:
            with self._lock:
                self._abort = None
        self._raise_if_cancelled()

    def _raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise ConnectionAbortedError("the call was cancelled")


client_cancellation = ContextVar[Cancellation | None]("client_cancellation", default=None)
"""In a client's worker thread, the cancellation of the coroutine that awaits it."""

is_caller_gone = ContextVar[Callable[[], bool]]("is_caller_gone", default=lambda: False)
"""Where an operation starts, a thread-safe test of whether its caller still awaits the result."""
