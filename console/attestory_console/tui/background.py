"""Run blocking calls to the core outside the UI thread."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future

from textual.dom import DOMNode
from textual.worker import Worker

from attestory.errors import AttestoryError, Unavailable, describe_exception


async def call_in_thread[T](call: Callable[[], T]) -> T | AttestoryError:
    """Return the result of `call`, or its error.

    The thread is a daemon. Textual's thread workers use asyncio's default executor, which is joined
    at exit: with one, quitting during a 5 s call took 5 s.
    """
    future = Future[T | AttestoryError]()
    future.set_running_or_notify_cancel()

    def run_call() -> None:
        try:
            future.set_result(call())
        except AttestoryError as error:
            future.set_result(error)
        except Exception as error:
            future.set_result(Unavailable(describe_exception(error)))

    threading.Thread(target=run_call, daemon=True).start()
    return await asyncio.wrap_future(future)


class CoalescingReader[T]:
    """Runs one read at a time. Of those requested meanwhile, as by key repeat, the last runs."""

    def __init__(self, owner: DOMNode, on_result: Callable[[T | AttestoryError], None]) -> None:
        self._owner, self._on_result = owner, on_result
        self._pending_read: Callable[[], T] | None = None
        self._is_reading = False

    def request_read(self, read: Callable[[], T]) -> None:
        self._pending_read = read
        if not self._is_reading:
            self._is_reading = True
            _: Worker[None] = self._owner.run_worker(self._run_pending_reads)

    async def _run_pending_reads(self) -> None:
        while read := self._pending_read:
            self._pending_read = None
            result = await call_in_thread(read)
            if self._owner.is_attached:
                self._on_result(result)
        self._is_reading = False
