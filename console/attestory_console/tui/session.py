"""State shared by all panes: the workspace, its status, and the selected point in time."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from textual.dom import DOMNode
from textual.signal import Signal

from attestory import Workspace
from attestory.errors import AttestoryError, Unavailable
from attestory.inputs import Evidence
from attestory.results import Moment, Report, Status, TrustStatus
from attestory.timestamps import format_timestamp
from attestory_console.tui.background import call_in_thread

_POLL_SECONDS = 10.0
"""Holds expire with no new entry, so the panes read again at least this often."""
_CHECKING_POLL_SECONDS = 0.3
_MIN_REFRESH_SECONDS = 0.1
"""A busy ledger repaints at most this often."""
_RETRY_SECONDS = 0.5


def _rank_damage(report: Report) -> tuple[bool, bool]:
    """Damage to the ledger ranks above damage to its views."""
    return report.ledger_state == "invalidated", report.state == "invalidated"


class Session:
    def __init__(self, app: DOMNode, workspace: Workspace, *, read_only: bool) -> None:
        self.workspace, self.read_only = workspace, read_only
        self.on_change: Callable[[], None] = lambda: None
        """Called when the panes should read again."""
        self.on_progress: Callable[[], None] = lambda: None
        """Called when only the header is out of date: a verification has advanced, or entries were
        appended after the selected time.
        """
        self.reloaded = Signal[None](app, "reloaded")
        """Published after `on_change`, for dialogs that follow the slider."""
        self.timeline_filter = ""
        """The Timeline pane's filter, the only one that selects ledger entries."""
        self.status: Status | None = None
        self.status_error: AttestoryError | None = None
        """The error from the last status request, if it failed."""
        self.as_of: str | None = None
        self.past_position: Moment | None = None
        self.evidence: tuple[Evidence, ...] = ()
        self.local_report: Report | None = None
        """The report of the last verification run from this console, including `evidence`."""
        self.local_report_time: datetime | None = None
        self.verified_entry_count: int | None = None
        """The number of entries checked so far, while such a verification runs."""
        self._status_received_at = time.monotonic()

    @property
    def size(self) -> int:
        return self.status.size if self.status else 0

    @property
    def now(self) -> datetime:
        """The current time, by the server's clock."""
        if self.status is None:
            return datetime.now(UTC)
        return self.status.now + timedelta(seconds=time.monotonic() - self._status_received_at)

    @property
    def time(self) -> datetime:
        return self.past_position.time if self.past_position else self.now

    @property
    def seq(self) -> int:
        return self.past_position.seq if self.past_position else self.size - 1

    @property
    def report(self) -> Report | None:
        """The more severe of the local and the server's report; the local one on a tie."""
        if self.status is None:
            return None
        return max(
            filter(None, (self.local_report, self.status.report)), key=_rank_damage, default=None
        )

    @property
    def _has_local_damage(self) -> bool:
        return self.local_report is not None and self.local_report.ledger_state == "invalidated"

    @property
    def trust(self) -> TrustStatus:
        return self.report.ledger_state if self.report else "checking"

    @property
    def anchored_count(self) -> int:
        """The number of anchored entries.

        The server's count applies too, since it keeps anchoring after a local verification, unless
        that verification found damage.
        """
        server_report = self.status.report if self.status and not self._has_local_damage else None
        return max(
            (report.anchored for report in (self.report, server_report) if report), default=0
        )

    @property
    def unanchored_count(self) -> int:
        return max(self.size - self.anchored_count, 0)

    @property
    def read_only_reason(self) -> str | None:
        if self.status_error:
            return (
                "the workspace is unreachable"
                if isinstance(self.status_error, Unavailable)
                else str(self.status_error)
            )
        if self.status is None:
            return "the ledger is still being checked"
        if self.trust == "invalidated":
            return "the ledger is invalidated; press 3 for details"
        if self.read_only:
            return "the console was opened read-only"
        return self.status.cannot_write or (
            self.as_of and "a past time is selected; f returns to live"
        )

    def resolve_position(self, text: str) -> Moment | None:
        """Resolve `text` to a ledger position, or None for live. Blocking."""
        if text.strip().lower() in ("", "now", "live"):
            return None
        return self.workspace.moment(text)

    def set_position(self, position: Moment | None, *, by_position: bool = False) -> None:
        """Select `position`, or live if None. `as_of` is absolute, so `2h ago` cannot drift."""
        self.past_position = position
        self.as_of = None
        if position:
            self.as_of = f"@{position.seq}" if by_position else format_timestamp(position.time)
        self.on_change()

    def go_to_entry(self, seq: int) -> None:
        """Select entry `seq`. The slider's next read fills in its time."""
        position = Moment(max(seq, 0), self.time, False, self.trust)
        self.set_position(position if position.seq < self.size - 1 else None, by_position=True)

    async def watch_status(self) -> None:
        """Poll the workspace's status for as long as the console is open."""
        while True:
            status = await self.refresh_status()
            if isinstance(status, AttestoryError):
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            await asyncio.sleep(_MIN_REFRESH_SECONDS)
            timeout_seconds = _POLL_SECONDS if status.report else _CHECKING_POLL_SECONDS
            await call_in_thread(
                partial(self.workspace.await_change, status.version, timeout_seconds)
            )

    async def refresh_status(self) -> Status | AttestoryError:
        status = await call_in_thread(self.workspace.status)
        self._apply_status(status)
        return status

    def _apply_status(self, status: Status | AttestoryError) -> None:
        is_past = self.past_position and self.past_position.seq < self.size - 1
        callback = self.on_progress if is_past and self._has_only_grown(status) else self.on_change
        if isinstance(status, AttestoryError):
            self.status_error = status
        else:
            # Keep a report of damage that only the user's checkpoint reveals.
            if self._is_local_report_outdated(status) and not (
                self.evidence and self._has_local_damage
            ):
                self.local_report = None
            self.status, self.status_error, self._status_received_at = (
                status,
                None,
                time.monotonic(),
            )
        callback()

    def _is_local_report_outdated(self, status: Status) -> bool:
        """Return whether the trust state or ledger id changed, or the ledger shrank."""
        previous_status = self.status or status
        return (status.trust, status.ledger) != (
            previous_status.trust,
            previous_status.ledger,
        ) or status.size < previous_status.size

    def _has_only_grown(self, status: Status | AttestoryError) -> bool:
        previous_status = self.status
        if previous_status is None or self.status_error or isinstance(status, AttestoryError):
            return False
        return status.size > previous_status.size and (status.report, status.me) == (
            previous_status.report,
            previous_status.me,
        )
