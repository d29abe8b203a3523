"""Explains why a dialog cannot open, and absorbs any text typed for that dialog."""

from collections.abc import Iterable

from textual.widget import Widget

from attestory_console.render.layout import Document
from attestory_console.tui.dialogs.dialog import Dialog, DialogText


class RefusalDialog(Dialog):
    def __init__(self, action: str, reason: str) -> None:
        super().__init__(f"Cannot {action}", classes="bad")
        self._message = DialogText(
            Document().add_paragraph((f"Cannot {action}: {reason}.", "warn"))
        )

    def compose_body(self) -> Iterable[Widget]:
        yield self._message

    def on_mount(self) -> None:
        self.show_key_hints(escape_label="close")
