"""The engine's state machine, and the snapshot that each state publishes to readers."""

import threading
import time
from enum import Enum, auto
from typing import Any

from attestory.errors import AttestoryError, Unavailable
from attestory.ledger.trust import Fault
from attestory.state.snapshot import LedgerSnapshot


class EngineState(Enum):
    STALE = auto()
    """Nothing is loaded yet, or the folded state may differ from the disk. Reads block."""
    OPENING = auto()
    """The files are being opened and verified. Reads block."""
    PREVIEWING = auto()
    """A large ledger is being verified. Reads get an unverified snapshot."""
    READ_ONLY = auto()
    """Verification has ended and there is no writer. The snapshot gives the reason."""
    ADOPTING = auto()
    """A temporary writer is committing the adoption of a read-only ledger."""
    WRITABLE = auto()
    """The only state in which write jobs run."""
    MISCONFIGURED = auto()
    """The writer is up to date, but its backend does not allow it to commit."""
    DISCONNECTED = auto()
    """The backend is unreachable. Reads are unverified, because the local file may lag."""
    FAILED = auto()
    """The files could not be opened. Reads raise the error until a retry succeeds."""
    CLOSED = auto()


WRITER_STATES = frozenset(
    {EngineState.WRITABLE, EngineState.MISCONFIGURED, EngineState.DISCONNECTED}
)
"""The states with a writer. Each synchronization with the backend selects one of them."""
_BLOCKING_STATES = frozenset({EngineState.STALE, EngineState.OPENING})
_OPEN_RESULTS = frozenset({EngineState.READ_ONLY, EngineState.WRITABLE, EngineState.FAILED})
_REOPEN_OR_CLOSE = frozenset({EngineState.OPENING, EngineState.CLOSED})

TRANSITIONS = frozendict(
    {
        EngineState.STALE: frozenset({EngineState.OPENING}),
        EngineState.OPENING: _OPEN_RESULTS | {EngineState.PREVIEWING},
        EngineState.PREVIEWING: _OPEN_RESULTS,
        EngineState.READ_ONLY: _REOPEN_OR_CLOSE | _OPEN_RESULTS | {EngineState.ADOPTING},
        EngineState.ADOPTING: frozenset({EngineState.OPENING}),
        EngineState.WRITABLE: (
            _REOPEN_OR_CLOSE | WRITER_STATES | {EngineState.STALE, EngineState.FAILED}
        ),
        EngineState.MISCONFIGURED: _REOPEN_OR_CLOSE | WRITER_STATES,
        EngineState.DISCONNECTED: _REOPEN_OR_CLOSE | WRITER_STATES,
        EngineState.FAILED: _REOPEN_OR_CLOSE,
        EngineState.CLOSED: frozenset[EngineState](),
    }
)
"""The states that may follow each state."""


class IllegalTransition(RuntimeError):
    pass


class SnapshotPublisher:
    """Holds the engine's state and snapshot, which change together. Any thread may read them."""

    def __init__(self) -> None:
        self.state = EngineState.STALE
        self.generation = 0
        """Incremented each time the snapshot is invalidated."""
        self._snapshot: LedgerSnapshot | AttestoryError = Unavailable("the workspace is opening")
        self._ready, self._lock = threading.Event(), threading.RLock()
        self._version = time.time_ns() // 1000  # so that a restart never repeats one

    @property
    def is_ready(self) -> bool:
        return self._ready.is_set()

    def get_snapshot(self) -> LedgerSnapshot:
        """Block while the state is STALE or OPENING. Raise if it is FAILED or CLOSED."""
        self._ready.wait()
        snapshot = self._snapshot
        if isinstance(snapshot, AttestoryError):
            raise type(snapshot)(*snapshot.args)
        return snapshot

    def transition_to(
        self, target: EngineState, snapshot: LedgerSnapshot | AttestoryError | None = None
    ) -> None:
        """Enter `target`, and publish `snapshot` if one is given."""
        with self._lock:
            if target not in TRANSITIONS[self.state]:
                raise IllegalTransition(f"{target.name} cannot follow {self.state.name}")
            self.state = target
            if target in _BLOCKING_STATES:
                self._ready.clear()
                self.generation += 1
            elif snapshot is not None:
                self._store_snapshot(snapshot)

    def update_snapshot(self, target: EngineState, /, **changes: Any) -> None:
        """Enter `target`, and publish the current snapshot with `changes`."""
        with self._lock:
            if not self.is_ready:
                raise IllegalTransition(f"{self.state.name} has no snapshot to update")
            self.transition_to(target, self.get_snapshot()._replace(**changes))

    def publish_preview(self, generation: int, preview: LedgerSnapshot) -> None:
        """Publish `preview`, unless the verification of `generation` has ended."""
        with self._lock:
            if generation == self.generation and self.state is EngineState.OPENING:
                self.transition_to(EngineState.PREVIEWING, preview)

    def record_views_result(
        self, generation: int, faults: list[Fault], unverified_reason: str | None
    ) -> None:
        with self._lock:
            snapshot, is_current = self._snapshot, generation == self.generation and self.is_ready
            if is_current and isinstance(snapshot, LedgerSnapshot) and snapshot.report:
                report = snapshot.report.with_views(faults, unverified_reason)
                self._store_snapshot(snapshot._replace(report=report))

    def _store_snapshot(self, snapshot: LedgerSnapshot | AttestoryError) -> None:
        self._version += 1
        self._snapshot = (
            snapshot._replace(version=self._version)
            if isinstance(snapshot, LedgerSnapshot)
            else snapshot
        )
        self._ready.set()
