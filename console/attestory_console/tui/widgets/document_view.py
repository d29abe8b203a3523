"""A scrollable view of a `Document`."""

from rich.text import Text
from textual.geometry import Size

from attestory_console.render.layout import Document
from attestory_console.tui.widgets.line_view import ScrollingLineView


class DocumentView(ScrollingLineView):
    def __init__(self, document: Document | None = None, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._document = document or Document()
        self._subject: object = None
        self._layout_cache_entry: tuple[int, list[Text]] | None = None
        self._seen_line_count = 0
        """How many lines, from the first and without a gap, have been on screen."""

    def set_document(self, document: Document, subject: object = None) -> None:
        """Show `document`. The scroll position is kept if `subject` is unchanged."""
        self.top_line = self.top_line if subject == self._subject else 0
        self._document, self._subject, self._layout_cache_entry = document, subject, None
        self.invalidate_lines()
        if self.styles.is_auto_height:
            self.refresh(layout=True)

    def _get_lines(self, width: int) -> list[Text]:
        if self._layout_cache_entry is None or self._layout_cache_entry[0] != width:
            self._layout_cache_entry = width, self._document.layout_lines(width - self.MARGIN)
            self._seen_line_count = 0
        return self._layout_cache_entry[1]

    def count_unseen_lines(self) -> int:
        self.line_count = len(self._get_lines(self.size.width))
        if self.top_line <= self._seen_line_count:
            self._seen_line_count = max(self._seen_line_count, self.top_line + self.size.height)
        return max(self.line_count - self._seen_line_count, 0)

    def show_unseen_lines(self) -> None:
        self.go_to_line(self._seen_line_count)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._get_lines(width))

    def draw_lines(self, width: int, height: int) -> list[Text]:
        lines = self._get_lines(width)
        self.line_count = len(lines)
        self.top_line = max(min(self.top_line, self.line_count - height), 0)
        return self.add_scrollbar(lines[self.top_line : self.top_line + height])

    def action_move(self, offset: int) -> None:
        self.go_to_line(self.top_line + offset)

    def go_to_line(self, index: int) -> None:
        self.count_unseen_lines()  # records the lines that scroll away
        self.top_line = max(min(index, self.line_count - self.size.height), 0)
        self.invalidate_lines()
