"""Publish checkpoints to anchors on a schedule, outside the decision path."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from attestory.engine.background_tasks import TaskKind, log_errors
from attestory.engine.engine import Engine
from attestory.errors import AttestoryError
from attestory.operations.anchors import publish_to_anchor
from attestory.storage.anchor_registry import Anchor

POLL_INTERVAL_SECONDS = 0.5
_RETRY_SECONDS = 30
_SHUTDOWN_TIMEOUT_SECONDS = 5

log = logging.getLogger("attestory")


class AnchorScheduler:
    """Publishes to each anchor on a separate thread, so an anchor that hangs delays no other."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._attempts: dict[str, tuple[float, Thread | None]] = {}
        self._is_first_poll = True

    def publish_due(self, now: float) -> None:
        """Publish to each anchor that is due at the monotonic time `now`.

        All are due on the first call. An anchor added later was published to when it was added.
        """
        for anchor in self._list_anchors():
            started_at, thread = self._attempts.setdefault(anchor.name, (now, None))
            interval = min(anchor.every, _RETRY_SECONDS) if anchor.error else anchor.every
            is_running = thread is not None and thread.is_alive()
            if not is_running and (self._is_first_poll or now - started_at >= interval):
                self._start_publication(anchor, now)
        self._is_first_poll = False

    def publish_remaining(self) -> None:
        """Publish at shutdown. Otherwise the last entries might never be anchored."""
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        self._engine.tasks.join_tasks(TaskKind.ANCHOR_PUBLICATION, deadline)
        for anchor in self._list_anchors():
            if not (anchor.error or anchor.has_conflict) and self._is_behind(anchor):
                self._start_publication(anchor, deadline)
        self._engine.tasks.join_tasks(TaskKind.ANCHOR_PUBLICATION, deadline)

    def _is_behind(self, anchor: Anchor) -> bool:
        try:
            return self._engine.is_open and anchor.reach < self._engine.snapshot.size
        except AttestoryError:
            return False

    def _list_anchors(self) -> list[Anchor]:
        try:
            return self._engine.key_store.anchors.list_anchors()
        except AttestoryError, OSError:  # the ledger also fails to open, and reports the cause
            return []

    def _start_publication(self, anchor: Anchor, now: float) -> None:
        @log_errors(f"could not publish to {anchor.source}")
        def publish_checkpoint() -> None:
            if error := publish_to_anchor(self._engine, anchor).error:
                log.warning("could not reach %s: %s", anchor.source, error)

        thread = self._engine.tasks.start_task(TaskKind.ANCHOR_PUBLICATION, publish_checkpoint)
        self._attempts[anchor.name] = now, thread


@contextmanager
def run_anchor_scheduler(engine: Engine) -> Iterator[None]:
    """Publish on schedule. On exit, set `engine.stopping` and publish the remaining entries."""
    scheduler = AnchorScheduler(engine)
    scheduler.publish_due(time.monotonic())
    engine.tasks.start_polling(
        TaskKind.ANCHOR_SCHEDULER,
        lambda: scheduler.publish_due(time.monotonic()),
        POLL_INTERVAL_SECONDS,
    )
    try:
        yield
    finally:
        engine.stopping.set()
        engine.tasks.join_tasks(TaskKind.ANCHOR_SCHEDULER)
        scheduler.publish_remaining()
