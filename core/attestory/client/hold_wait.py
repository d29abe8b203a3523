"""Request a verdict and wait on its hold, for the guard, the hook and the MCP proxy."""

import time
from collections.abc import Callable
from typing import Any

from attestory.client.flow import Flow, Step


def await_verdict[V](
    decide: Step,
    await_hold: Callable[[int, float], Step],
    create_denial: Callable[..., V],
    wait_seconds: float,
    poll_seconds: float,
    should_wait: Callable[[], bool],
) -> Flow[V]:
    """Return the verdict, which is still a hold if `wait_seconds` pass or `should_wait` is false.

    A hold that expires is denied as EXPIRED, since repeating the request would open another hold.
    """
    deadline = time.monotonic() + wait_seconds
    verdict: Any = yield decide
    while verdict.decision == "HOLD" and should_wait():
        if (remaining_seconds := deadline - time.monotonic()) <= 0:
            break
        status = yield await_hold(verdict.hold, min(remaining_seconds, poll_seconds))
        if status.state == "expired":
            return create_denial(
                seq=None, decision="DENY", reason="EXPIRED", hold=status.id, detail=status.detail
            )
        if status.state != "open" and should_wait():
            verdict = yield decide
    result: V = verdict
    return result
