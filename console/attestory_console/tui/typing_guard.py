"""Keeps text that was typed for a dialog from running as single-key commands."""

from typing import Any

from textual import events
from textual.app import App
from textual.widget import AwaitMount
from textual.widgets import Input

PAUSE_SECONDS = 1.0
"""A gap between keys this long ends a burst of typing."""


class TypingGuard:
    """Once started, discards keys until the user pauses. Times are from `time.monotonic()`."""

    def __init__(self) -> None:
        self._last_key_time: float | None = None

    def start_discarding(self, now: float) -> None:
        self._last_key_time = now

    def stop_discarding(self) -> None:
        self._last_key_time = None

    def should_discard_key(self, key_time: float) -> bool:
        """Return whether a key pressed at `key_time` continues the burst, and extend it if so."""
        if self._last_key_time is None or key_time - self._last_key_time >= PAUSE_SECONDS:
            self.stop_discarding()
            return False
        self.start_discarding(max(key_time, self._last_key_time))
        return True


class TypingGuardApp[T](App[T]):
    """An application that passes every key event through a `TypingGuard`."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.typing_guard = TypingGuard()
        self._pending_mount: AwaitMount | None = None
        self._has_reported_typing = False

    def push_screen(self, *arguments: Any, **options: Any) -> Any:
        self._pending_mount = super().push_screen(*arguments, **options)
        return self._pending_mount

    async def on_event(self, event: events.Event) -> None:
        """Delay key events until a new dialog is mounted, and discard stray text."""
        if isinstance(event, events.Key) and not event.is_forwarded:
            if pending_mount := self._pending_mount:
                self._pending_mount = None
                await pending_mount
            if self._is_stray_text(event):
                if not self._has_reported_typing:
                    self.notify("Typing ignored: no field is open. Pause, then press a key.")
                self._has_reported_typing = True
                return
            self._has_reported_typing = False
        await super().on_event(event)

    def _is_stray_text(self, event: events.Key) -> bool:
        if event.key == "escape" or isinstance(self.focused, Input):
            self.typing_guard.stop_discarding()
            return False
        if event.is_printable and event.key not in self.active_bindings:
            self.typing_guard.start_discarding(event.time)  # no command has this key
        is_text = event.is_printable or event.key == "enter"
        return is_text and self.typing_guard.should_discard_key(event.time)
