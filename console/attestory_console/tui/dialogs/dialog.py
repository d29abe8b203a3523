"""The base class of dialogs: a titled box with key hints, closed by escape."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget

from attestory_console.render.layout import Document, build_line, format_key_hint, join_texts
from attestory_console.tui.widgets.document_view import DocumentView
from attestory_console.tui.widgets.line_view import bind_key


class DialogText(DocumentView, can_focus=False):
    """Text in a dialog. It cannot take focus, so key events reach the input fields."""


class Dialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [bind_key("escape", "close")]

    def __init__(self, title: str, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._title = build_line(title)
        self._key_hints = DialogText(classes="keys")

    def compose_body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        box = Vertical(*self.compose_body(), self._key_hints, classes="box")
        box.border_title = Content(self._title.plain)
        yield box

    def show_key_hints(self, *keys: Text, escape_label: str = "cancel") -> None:
        self._key_hints.set_document(
            Document().add_paragraph(
                join_texts(
                    [*keys, format_key_hint("escape", escape_label, key_display="esc")], "   "
                )
            )
        )

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()
