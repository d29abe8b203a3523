"""A dialog that shows a document, such as help, a raw entry or a comparison."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from textual.binding import BindingType
from textual.widget import Widget

from attestory.errors import AttestoryError
from attestory_console.render.labels import describe_failure
from attestory_console.render.layout import Document, format_key_hint
from attestory_console.tui.background import CoalescingReader
from attestory_console.tui.dialogs.dialog import Dialog
from attestory_console.tui.widgets.document_view import DocumentView
from attestory_console.tui.widgets.line_view import bind_key


class DocumentDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("q,question_mark", "close"),
        bind_key("y", "copy"),
    ]

    def __init__(
        self, title: str, source: Document | Callable[[], Document], copy: str | None = None
    ) -> None:
        """If `source` is a function, it is called outside the UI thread."""
        super().__init__(title)
        self._source, self._clipboard_text = source, copy
        placeholder = Document().add_paragraph(("Reading…", "muted"))
        self._view = DocumentView(placeholder if callable(source) else source, classes="body")

    def compose_body(self) -> Iterable[Widget]:
        yield self._view

    def on_mount(self) -> None:
        copy_hints = [format_key_hint("y", "copy")] if self._clipboard_text else []
        self.show_key_hints(
            format_key_hint("j", "scroll", key_display="j k"), *copy_hints, escape_label="close"
        )
        self.set_focus(self._view)
        if callable(self._source):
            CoalescingReader(self, self._show_result).request_read(self._source)

    def _show_result(self, result: Document | AttestoryError) -> None:
        self._view.set_document(
            describe_failure(result) if isinstance(result, AttestoryError) else result
        )

    def action_copy(self) -> None:
        if self._clipboard_text:
            self.app.copy_to_clipboard(self._clipboard_text)
            self.notify("Copied.")
