"""Record the outcome of an action that has already run, even across an outage of the gate."""

import atexit
import logging
import threading
import time
lazy import asyncio

from attestory.client.flow import Flow, Step, run_flow
from attestory.errors import AttestoryError, Unavailable

FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 15.0
_TIMEOUT_SECONDS = 3600

log = logging.getLogger("attestory")


def deliver_outcome(request_id: str, send: Step) -> Flow[None]:
    """Run `send`, which must be idempotent. A failure must not hide the action's result.

    If the gate is unavailable or the first attempt is cancelled because its event loop ends,
    `send` is retried in a thread, and once more at exit.
    """

    def try_send(*, is_last_attempt: bool = False) -> Flow[bool]:
        """Return whether no further attempt is needed."""
        try:
            yield send
        except AttestoryError as error:
            if isinstance(error, Unavailable) and not is_last_attempt:
                return False
            log.warning("the outcome of %s was not recorded: %s", request_id, error)
        return True

    def send_last_attempt() -> None:
        run_flow(try_send(is_last_attempt=True))

    def retry_send() -> None:
        delay, deadline = FIRST_RETRY_SECONDS, time.monotonic() + _TIMEOUT_SECONDS
        time.sleep(delay)
        while not run_flow(try_send(is_last_attempt=time.monotonic() > deadline)):
            time.sleep(delay := min(2 * delay, _MAX_RETRY_SECONDS))
        atexit.unregister(send_last_attempt)

    def start_retries() -> None:
        atexit.register(send_last_attempt)
        threading.Thread(target=retry_send, name="outcome", daemon=True).start()

    try:
        if not (yield from try_send()):
            start_retries()
    except asyncio.CancelledError:
        start_retries()
        raise
