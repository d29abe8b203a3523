"""A dialog with one input. It stays open and shows the error until the input is accepted."""

from collections.abc import Callable, Iterable
from functools import partial

from textual.widget import Widget
from textual.widgets import Input

from attestory.errors import AttestoryError
from attestory_console.render.escaping import escape_text
from attestory_console.render.layout import Document, format_key_hint
from attestory_console.tui.background import call_in_thread
from attestory_console.tui.dialogs.dialog import DialogText
from attestory_console.tui.dialogs.submit import CONFIRM_KEY, SubmitDialog


def create_input(value: str) -> Input:
    """Return an input with `value`.

    It is empty if `value` has hidden characters, which `Input` would not escape.
    """
    return Input(value if escape_text(value).plain == value else "")


class PromptDialog[T](SubmitDialog):
    def __init__(
        self,
        title: str,
        help_text: Document,
        process_input: Callable[..., T],
        on_success: Callable[[T], object],
        *,
        value: str = "",
        verb: str = "apply",
        writes: bool = False,
    ) -> None:
        """`process_input` gets the text, outside the UI thread; `on_success` its result."""
        super().__init__(title, writes=writes)
        self._help_text, self._process_input, self._on_success = (
            help_text,
            process_input,
            on_success,
        )
        self._verb, self._input = verb, create_input(value)

    def compose_body(self) -> Iterable[Widget]:
        return DialogText(self._help_text, classes="body"), self._input, self._message_view

    def on_mount(self) -> None:
        self.show_key_hints(format_key_hint(CONFIRM_KEY if self._writes else "enter", self._verb))
        self.set_focus(self._input)

    def on_input_submitted(self) -> None:
        if self._writes:
            self.show_message(f"Press {CONFIRM_KEY} to {self._verb}.", "warn")
        else:
            self.action_submit()

    async def submit_input(self) -> None:
        self.show_message("Working…")
        values = [input_widget.value.strip() for input_widget in self.query(Input)]
        result = await call_in_thread(partial(self._process_input, *values))
        if isinstance(result, AttestoryError):
            self.show_message(f"✗ {result}", "bad")
        elif self.is_active:
            self.close_after_submit()
            self._on_success(result)
