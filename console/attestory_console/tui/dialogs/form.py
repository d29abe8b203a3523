"""A dialog with several labelled inputs. It writes nothing; its result opens a preview."""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widget import Widget

from attestory_console.render.layout import Document, format_key_hint
from attestory_console.tui.dialogs.prompt import PromptDialog, create_input
from attestory_console.tui.widgets.line_view import bind_key


class FormDialog[T](PromptDialog[T]):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("tab,down", "app.focus_next"),
        bind_key("shift+tab,up", "app.focus_previous"),
    ]

    def __init__(
        self,
        title: str,
        help_text: Document,
        fields: Mapping[str, str],
        process_input: Callable[..., T],
        on_success: Callable[[T], object],
    ) -> None:
        """`fields` maps labels to initial values. `process_input` gets the values in order."""
        first, *others = fields.values()
        super().__init__(title, help_text, process_input, on_success, value=first, verb="preview")
        self._extra_inputs = [create_input(value) for value in others]
        for input_widget, label in zip((self._input, *self._extra_inputs), fields, strict=True):
            input_widget.border_title = label

    def compose_body(self) -> Iterable[Widget]:
        *first, message_view = super().compose_body()
        return *first, *self._extra_inputs, message_view

    def show_key_hints(self, *keys: Text, escape_label: str = "cancel") -> None:
        super().show_key_hints(
            *keys,
            *[format_key_hint("tab", "next field")] * bool(self._extra_inputs),
            escape_label=escape_label,
        )
