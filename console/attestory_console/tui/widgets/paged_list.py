"""A list of any length that loads only the rows near the viewport and tracks its cursor by id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.text import Text
from textual.message import Message

from attestory.errors import AttestoryError
from attestory_console.render.labels import describe_failure
from attestory_console.render.layout import Document, build_line, fit_to_width
from attestory_console.tui.background import CoalescingReader
from attestory_console.tui.widgets.line_view import ScrollingLineView


class PageRequest(NamedTuple):
    """Selects rows: around the id `around` if set, else from `offset` if set, else the last."""

    offset: int | None
    around: int | None
    limit: int


@dataclass(frozen=True)
class RowPage[R]:
    total: int = 0
    offset: int = 0
    rows: Sequence[R] = ()


class PagedList[R](ScrollingLineView):
    class Changed(Message):
        """Posted when the rows or the selection change."""

    def __init__(
        self,
        get_row_id: Callable[[R], int],
        render_row: Callable[[R, int], Sequence[Text]],
        *,
        row_height: int = 1,
        can_follow: bool = False,
    ) -> None:
        """With `can_follow`, ids must ascend, and the cursor stays on the last row until moved."""
        super().__init__(classes="list")
        self._get_row_id, self._render_row, self.row_height = get_row_id, render_row, row_height
        self._can_follow = self.is_following = can_follow
        self._source: Callable[[PageRequest], RowPage[R]] = lambda _: RowPage()
        self._page_reader = CoalescingReader[tuple[PageRequest, RowPage[R]]](self, self._apply_page)
        self._seek_row_id: int | None = None
        self._empty_notice = Document()
        self._notice = Document().add_paragraph(("Reading…", "muted"))
        self.page: RowPage[R] = RowPage()
        self.cursor = 0
        self.read_error: AttestoryError | None = None

    @property
    def selected(self) -> R | None:
        return self._get_row(self.cursor)

    @property
    def _visible_row_count(self) -> int:
        return max((self.size.height or self.app.size.height) // self.row_height, 1)

    def set_source(self, source: Callable[[PageRequest], RowPage[R]], empty: Document) -> None:
        """Read rows from `source`, outside the UI thread. Show `empty` if there are none."""
        self._source, self._empty_notice = source, empty
        self._request_page()

    def seek_row(self, row_id: int) -> None:
        self._seek_row_id, self.is_following = row_id, False
        self._request_page()

    def clear_rows(self) -> None:
        self._seek_row_id = self._get_target_row_id()
        self.page, self._notice = RowPage(), Document()
        self.invalidate_lines()

    def _get_row(self, index: int) -> R | None:
        index -= self.page.offset
        return self.page.rows[index] if 0 <= index < len(self.page.rows) else None

    def _get_target_row_id(self) -> int | None:
        if self.is_following:
            return None
        row = self.selected
        return (
            self._get_row_id(row)
            if self._seek_row_id is None and row is not None
            else self._seek_row_id
        )

    def _request_page(self) -> None:
        source, prefetch_count = self._source, 2 * self._visible_row_count + 1
        offset = None if self.is_following else max(self.cursor - prefetch_count, 0)
        request = PageRequest(offset, self._get_target_row_id(), 2 * prefetch_count)
        self._page_reader.request_read(lambda: (request, source(request)))

    def _apply_page(self, result: tuple[PageRequest, RowPage[R]] | AttestoryError) -> None:
        target_id, viewport_index = (
            self._get_target_row_id(),
            self.cursor - self._first_visible_index,
        )
        if isinstance(result, AttestoryError):
            self.clear_rows()
            self.read_error, self._notice = result, describe_failure(result)
            self.post_message(self.Changed())
            return
        request, page = result
        ids = [self._get_row_id(row) for row in page.rows]
        if target_id is not None and target_id not in ids and request.around != target_id:
            self._request_page()  # the cursor has moved outside this page
            return
        self.page, self.read_error, self._notice = page, None, self._empty_notice
        viewport_index = (
            viewport_index if self._seek_row_id is None else self._visible_row_count // 2
        )
        self._seek_row_id = None
        if target_id is not None and target_id in ids:
            self.cursor = page.offset + ids.index(target_id)
        elif self.is_following:
            self.cursor = page.total - 1
        elif target_id is not None and self._can_follow:
            self.cursor = page.offset + sum(row_id < target_id for row_id in ids) - 1
        self._set_viewport(self.cursor, self.cursor - viewport_index)

    @property
    def _first_visible_index(self) -> int:
        return self.top_line // self.row_height

    def _set_viewport(self, cursor: int, first_index: int) -> None:
        page, visible_count = self.page, self._visible_row_count
        self.cursor = max(min(cursor, page.total - 1), 0)
        first_index = max(
            min(first_index, self.cursor, page.total - visible_count),
            self.cursor - visible_count + 1,
            0,
        )
        self.top_line, self.line_count = first_index * self.row_height, page.total * self.row_height
        required_range = (
            max(first_index - visible_count // 2, 0),
            min(first_index + visible_count + visible_count // 2, page.total) - 1,
        )
        if page.total and any(self._get_row(index) is None for index in required_range):
            self._request_page()
        self.invalidate_lines()
        self.post_message(self.Changed())

    def _select_row(self, index: int, first_index: int) -> None:
        self._seek_row_id = None
        self.is_following = self._can_follow and index >= self.page.total - 1
        self._set_viewport(index, first_index)

    def action_move(self, offset: int) -> None:
        self._select_row(self.cursor + offset, self._first_visible_index)

    def action_page(self, pages: int) -> None:
        self._select_row(
            self.cursor + pages * self._visible_row_count,
            self._first_visible_index + pages * self._visible_row_count,
        )

    def go_to_line(self, index: int) -> None:
        self._select_row(index // self.row_height, self._first_visible_index)

    def handle_line_click(self, index: int, *, is_double_click: bool) -> None:
        if index < self.line_count:
            self.go_to_line(index)
            if is_double_click:
                self.app.simulate_key("enter")

    def on_resize(self) -> None:
        if self.page.total:
            self._set_viewport(self.cursor, self._first_visible_index)

    def draw_lines(self, width: int, height: int) -> list[Text]:
        if not self.page.total:
            lines = self._notice.layout_lines(width - 4)
            return [Text()] * (len(lines) < height) + [
                build_line("  ", notice_line) for notice_line in lines
            ]
        lines, content_width = [], width - 2 - self.MARGIN
        for index in range(
            self._first_visible_index,
            min(self._first_visible_index + self._visible_row_count + 1, self.page.total),
        ):
            row = self._get_row(index)
            row_lines = (
                [build_line(("…", "rule"))] if row is None else self._render_row(row, content_width)
            )
            for n, text in enumerate(row_lines):
                pointer = "▸ " if index == self.cursor and not n else "  "
                lines.append(
                    rendered := fit_to_width(
                        build_line((pointer, "accent.strong"), text), width - 1
                    )
                )
                if index == self.cursor:
                    rendered.stylize("cursor" if self.has_focus else "resting")
            lines += [Text()] * (self.row_height - len(row_lines))
        return self.add_scrollbar(lines[:height])
