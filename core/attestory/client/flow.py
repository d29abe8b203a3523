"""Logic without I/O, shared by sync and async callers.

A flow is a generator. It yields a `Step` wherever it needs I/O, and receives the step's result or
exception. `run_flow` performs the steps by blocking, and `run_flow_async` by awaiting.
"""

import time
from collections.abc import Awaitable, Callable, Generator
from functools import wraps
from typing import Any, NamedTuple
lazy import asyncio

type Flow[R] = Generator[Step, Any, R]


class Step(NamedTuple):
    """One I/O call, in its blocking and its async form."""

    run: Callable[..., Any]
    run_async: Callable[..., Awaitable[Any]] | None = None
    """None if the flow is only ever run by `run_flow`."""
    arguments: tuple[Any, ...] = ()


def build_sleep_step(seconds: float) -> Step:
    return Step(time.sleep, lambda delay: asyncio.sleep(delay), (seconds,))


def run_flow[R](flow: Flow[R]) -> R:
    resume: Callable[[Any], Step] = flow.send
    value = None
    while True:
        try:
            step = resume(value)
        except StopIteration as stop:
            result: R = stop.value
            return result
        try:
            resume, value = flow.send, step.run(*step.arguments)
        except BaseException as error:
            resume, value = flow.throw, error


async def run_flow_async[R](flow: Flow[R]) -> R:
    resume: Callable[[Any], Step] = flow.send
    value = None
    while True:
        try:
            step = resume(value)
        except StopIteration as stop:
            result: R = stop.value
            return result
        if step.run_async is None:
            raise TypeError(f"{step.run!r} has no async form")
        try:
            resume, value = flow.send, await step.run_async(*step.arguments)
        except BaseException as error:
            resume, value = flow.throw, error


def make_blocking[**P, R](function: Callable[P, Flow[R]]) -> Callable[P, R]:
    """Decorate a flow so that calling it runs it. `__wrapped__` is the flow itself."""

    @wraps(function)
    def run_function(*args: P.args, **kwargs: P.kwargs) -> R:
        return run_flow(function(*args, **kwargs))

    return run_function


_running_futures: set[Awaitable[Any]] = set()  # the event loop references tasks only weakly


async def await_shielded[R](awaitable: Awaitable[R]) -> R:
    """Like `asyncio.shield`, but do not log the error of a call whose caller was cancelled.

    A coroutine starts at once, so that it can handle its cancellation if the event loop then ends.
    """
    if asyncio.iscoroutine(awaitable):
        awaitable = asyncio.Task(awaitable, loop=asyncio.get_running_loop(), eager_start=True)
    _running_futures.add(future := asyncio.ensure_future(awaitable))
    future.add_done_callback(_running_futures.discard)
    future.add_done_callback(lambda _: future.cancelled() or future.exception())
    await asyncio.wait([future])
    return future.result()
