"""Batch the requests of one event loop iteration into one writer job.

A thread switch costs as much as deciding a request, so each batch pays for only one.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from attestory.engine.engine import Engine
from attestory.engine.job_queue import capture_error
from attestory.engine.writer import Writer
from attestory.errors import AttestoryError

Work = Callable[[Writer], Any]
Batch = list[tuple[Work, asyncio.Future[Any]]]


class RequestBatcher:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._pending: Batch = []

    def submit_work(self, work: Work) -> asyncio.Future[Any]:
        """Queue `work`. The returned future resolves only once the result is durable."""
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_soon(self._flush_pending)
        self._pending.append((work, future := loop.create_future()))
        return future

    def _flush_pending(self) -> None:
        batch, self._pending = self._pending, []
        self._submit_batch(batch)

    def _submit_batch(self, batch: Batch) -> None:
        try:
            job = self._engine.submit_write(partial(_run_batch, batch))
        except AttestoryError as error:
            return _set_results(batch, [error] * len(batch))
        return asyncio.wrap_future(job).add_done_callback(partial(self._finish_batch, batch))

    def _finish_batch(self, batch: Batch, job: asyncio.Future[list[Any]]) -> None:
        error = job.exception()
        results = [error] * len(batch) if error else job.result()
        _set_results(batch, results)
        if remaining := batch[len(results) :]:
            self._submit_batch(remaining)


def _run_batch(batch: Batch, writer: Writer) -> list[Any]:
    """Return a result or an error for each item, up to the first that is rolled back."""
    results = []
    for work, _ in batch:
        results.append(capture_error(writer.run_atomically, work))
        if writer.needs_reload:
            break
    return results


def _set_results(batch: Batch, results: list[Any]) -> None:
    for (_, future), result in zip(batch, results, strict=False):
        if not future.cancelled():
            (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
