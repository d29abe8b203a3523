"""The base class of dialogs that submit input to the core, one call at a time."""

import time
from typing import ClassVar, cast

from textual import work
from textual.binding import BindingType
from textual.widgets import Input

from attestory_console.render.layout import Document
from attestory_console.tui.dialogs.dialog import Dialog, DialogText
from attestory_console.tui.typing_guard import TypingGuardApp
from attestory_console.tui.widgets.line_view import bind_key

CONFIRM_KEY = "ctrl+s"
"""Confirms every write. It opens no dialog, and cannot occur in typed text."""


class SubmitDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [bind_key(CONFIRM_KEY, "submit")]

    def __init__(self, title: str, *, writes: bool, classes: str = "") -> None:
        super().__init__(title, classes=classes)
        self._writes, self._is_busy = writes, False
        self._message_view = DialogText(classes="message")
        self._submitted_values: list[str] = []

    async def submit_input(self) -> None:
        raise NotImplementedError

    def show_message(self, message: str, style: str = "muted") -> None:
        self._message_view.set_document(Document().add_paragraph((message, style)))

    def action_submit(self) -> None:
        if not self._is_busy:
            self._is_busy = True
            (self.focused or self).call_later(self._run_submission)  # after earlier keys

    @work
    async def _run_submission(self) -> None:
        self._submitted_values = self._get_values()
        await self.submit_input()
        self._is_busy = False

    def _get_values(self) -> list[str]:
        return [field.value for field in self.query(Input)]

    def close_after_submit(self) -> None:
        """Close the dialog, and discard stray keys if the user may still be typing."""
        if self._writes or self._get_values() != self._submitted_values:
            cast("TypingGuardApp[object]", self.app).typing_guard.start_discarding(time.monotonic())
        self.dismiss()

    def action_close(self) -> None:
        """Close, unless a write is in progress, whose result must be reported."""
        if self._is_busy and self._writes:
            self.notify("The write is in progress and cannot be cancelled.")
        else:
            super().action_close()
