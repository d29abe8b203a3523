"""Long-poll waiters, and the rate limiter for logged denials of unknown callers."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

MAX_WAIT_SECONDS = 60.0


class Waiters:
    """Waiters need no thread: the writer thread polls each after every commit and tick."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: list[tuple[float, Callable[[bool], Any], Future[Any]]] = []

    def add_waiter[T](
        self, poll: Callable[[bool], T | None], timeout_seconds: float, *, poll_now: bool
    ) -> Future[T]:
        """Return a future for the first result of `poll(is_timed_out)` that is not None.

        With `poll_now`, the first poll is immediate.
        """
        future = Future[T]()
        future.set_running_or_notify_cancel()
        waiter = (time.monotonic() + min(timeout_seconds, MAX_WAIT_SECONDS), poll, future)
        with self._lock:
            if not (poll_now and _poll_waiter(*waiter)):
                self._pending.append(waiter)
        return future

    def poll_waiters(self, *, expire_all: bool = False) -> None:
        with self._lock:
            self._pending = [
                (deadline, poll, future)
                for deadline, poll, future in self._pending
                if not _poll_waiter(0 if expire_all else deadline, poll, future)
            ]


def _poll_waiter(deadline: float, poll: Callable[[bool], Any], future: Future[Any]) -> bool:
    try:
        if (result := poll(time.monotonic() >= deadline)) is not None:
            future.set_result(result)
    except Exception as error:
        future.set_exception(error)
    return future.done()


class DenialRateLimiter:
    """A token bucket for denials of unknown callers. Those over the rate are counted, not
    logged.
    """

    BURST = 100
    PER_SECOND = 1 / 6

    def __init__(self) -> None:
        self.total_count = 0
        self._lock = threading.Lock()
        self._unlogged_count = 0
        self._tokens = float(self.BURST)
        self._last_refill_time = time.monotonic()

    def acquire_token(self) -> int | None:
        """Return None if this denial must not be logged, else the unlogged count since the last."""
        with self._lock:
            if self._count_if_limited(1):
                return None
            self.total_count += 1
            self._tokens -= 1
            unlogged_count, self._unlogged_count = self._unlogged_count, 0
            return unlogged_count

    def count_if_limited(self, denial_count: int) -> bool:
        """If the rate is exceeded, count `denial_count` unlogged denials and return True."""
        with self._lock:
            return self._count_if_limited(denial_count)

    def _count_if_limited(self, denial_count: int) -> bool:
        now = time.monotonic()
        self._tokens = min(
            self.BURST, self._tokens + (now - self._last_refill_time) * self.PER_SECOND
        )
        self._last_refill_time = now
        if is_limited := self._tokens < 1:
            self.total_count += denial_count
            self._unlogged_count += denial_count
        return is_limited
