"""Check the anchors when a workspace opens, to detect a rollback of the whole machine."""

import threading
import time
from functools import partial
from typing import Protocol

from attestory.anchors.sync import sync_anchor
from attestory.engine.background_tasks import BackgroundTasks, TaskKind, join_threads, log_errors
from attestory.ledger.evidence import LedgerOutline
from attestory.storage.anchor_registry import Anchor, AnchorRegistry

TIMEOUT_SECONDS = 3.0
"""A slower anchor does not delay writes. Its response is handled when it arrives."""


class AnchorListener(Protocol):
    """The engine's interface for anchor responses that arrive after the ledger has opened."""

    def get_outline(self) -> LedgerOutline: ...

    def handle_anchor_result(self, anchor: Anchor) -> None: ...


def check_anchors(
    tasks: BackgroundTasks,
    registry: AnchorRegistry,
    initial_outline: LedgerOutline,
    engine: AnchorListener | None,
) -> None:
    """Poll each anchor and update `registry`. A response after the timeout goes to `engine`."""
    timed_out = threading.Event()

    def get_current_outline() -> LedgerOutline:
        # After the timeout, the anchor may validly cover more than `initial_outline`.
        return engine.get_outline() if engine and timed_out.is_set() else initial_outline

    def poll_anchor(anchor: Anchor) -> None:
        with log_errors(f"could not read {anchor.source}"):
            polled = sync_anchor(registry, anchor, get_current_outline)
            if engine and timed_out.is_set():
                engine.handle_anchor_result(polled)

    deadline = time.monotonic() + TIMEOUT_SECONDS
    threads = [
        tasks.start_task(TaskKind.ANCHOR_CHECK, partial(poll_anchor, anchor))
        for anchor in registry.list_anchors()
    ]
    join_threads(threads, deadline)
    timed_out.set()
