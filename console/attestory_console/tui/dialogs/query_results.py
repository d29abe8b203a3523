"""The dialog for query results. It follows the slider, and each row opens its receipt."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import accumulate
from typing import ClassVar, NamedTuple

from msgspec.structs import replace
from rich.text import Text
from textual.binding import BindingType
from textual.widget import Widget

from attestory.errors import AttestoryError, Unavailable
from attestory.results import Answer, Explanation
from attestory_console.render.answer_table import Table, tabulate_answer
from attestory_console.render.details.receipt import explain_entry
from attestory_console.render.escaping import escape_text
from attestory_console.render.labels import format_count
from attestory_console.render.layout import (
    Document,
    allocate_column_widths,
    build_line,
    fit_to_width,
    format_key_hint,
    join_texts,
)
from attestory_console.tui.background import CoalescingReader
from attestory_console.tui.dialogs.dialog import Dialog, DialogText
from attestory_console.tui.dialogs.document import DocumentDialog
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.line_view import bind_key
from attestory_console.tui.widgets.paged_list import PagedList, PageRequest, RowPage

QueryRunner = Callable[[str | None], Answer]
"""Runs the query for an `as_of` value. Blocking."""

_WIDTH_SAMPLE_ROW_COUNT = 200
_MIN_READABLE_WIDTH = 20


class AnswerRow(NamedTuple):
    row_index: int
    answer: Answer

    @property
    def table(self) -> Table:
        return tabulate_answer(replace(self.answer, rows=[self.answer.rows[self.row_index]]))

    @property
    def cells(self) -> list[str]:
        return [cell for [cell] in self.table.columns]


class QueryResultsDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("q", "close"),
        bind_key("enter", "open"),
        bind_key("z", "show_row"),
        bind_key("y", "copy"),
        bind_key("h,left", "forward('step(-1)')"),
        bind_key("l,right", "forward('step(1)')"),
        bind_key("H,shift+left", "forward('jump(-1)')"),
        bind_key("L,shift+right", "forward('jump(1)')"),
        bind_key("t", "forward('time')"),
        bind_key("f", "forward('live')"),
    ]

    def __init__(
        self, session: Session, title: str, run_query: QueryRunner, ignored_filter: str = ""
    ) -> None:
        super().__init__(title)
        self._ignored_filter = ignored_filter
        self._note: str | None = None
        self._session, self._run_query = session, run_query
        self.rows: PagedList[AnswerRow] = PagedList(lambda row: row.row_index, self._render_row)
        self._header = DialogText(classes="titles")
        self._receipt_reader = CoalescingReader(self, self._show_receipt)
        self._content_widths: list[int] = []
        self._query_key: tuple[str | None, int] | None = None

    def compose_body(self) -> Iterable[Widget]:
        return self._header, self.rows

    def on_mount(self) -> None:
        row_hints = (
            format_key_hint("enter", "receipt"),
            format_key_hint("z", "full row"),
            format_key_hint("y", "copy CSV"),
        )
        self.show_key_hints(
            *row_hints, format_key_hint("t", "time", key_display="h l t f"), escape_label="close"
        )
        self.set_focus(self.rows)
        self._session.reloaded.subscribe(self, lambda _: self._refresh_results())
        self._refresh_results()

    def _refresh_results(self) -> None:
        as_of = self._session.as_of
        query_key = as_of, 0 if as_of else self._session.size
        if query_key == self._query_key and not isinstance(self.rows.read_error, Unavailable):
            return
        if self._query_key and self._query_key[0] != as_of:
            self.rows.clear_rows()  # rows for another `as_of` must not stay under the new header
        self._query_key, run_query = query_key, lru_cache(partial(self._run_query, as_of))

        def read_page(_: PageRequest) -> RowPage[AnswerRow]:
            answer = run_query()
            self._note = answer.note
            return RowPage(
                len(answer.rows), 0, [AnswerRow(n, answer) for n in range(len(answer.rows))]
            )

        self.rows.set_source(
            read_page, Document().add_paragraph(("No rows at the selected time.", "muted"))
        )

    def on_paged_list_changed(self) -> None:
        row, rows, header = self.rows.selected, self.rows, Document()
        if self._ignored_filter:
            header.add_paragraph(
                (f"Over every entry: the filter {self._ignored_filter} is ignored.", "warn")
            )
        if self._note and not row:
            header.add_paragraph((f"Nothing can match: {self._note}", "warn"))
        if row:
            headings = [name.upper() for name in row.table.headings]
            sample_rows = rows.page.rows[
                row.row_index // _WIDTH_SAMPLE_ROW_COUNT * _WIDTH_SAMPLE_ROW_COUNT :
            ][:_WIDTH_SAMPLE_ROW_COUNT]
            columns = zip(headings, *(sample_row.cells for sample_row in sample_rows), strict=True)
            self._content_widths = [
                max(build_line(cell).cell_len for cell in column) for column in columns
            ]
            heading_cells = [build_line((name, "muted.strong")) for name in headings]
            header.add_rows(
                [lambda width: build_line("  ", self._join_cells(heading_cells, width - 3))]
            )
        total = format_count(rows.page.total, "row", "rows")
        is_truncated = row and row.answer.more
        rows.set_title(
            f"the first {total}; `attestory questions` gives all" if is_truncated else total
        )
        rows.invalidate_lines()
        self._header.set_document(header)

    def _join_cells(self, cells: list[Text], width: int) -> Text:
        """Join `cells`. An arrow replaces columns that would be too narrow; `z` shows them."""
        edges = accumulate(
            min(content_width, _MIN_READABLE_WIDTH) + 2 for content_width in self._content_widths
        )
        visible_column_count = max(sum(edge <= width for edge in edges), 1)
        widths = allocate_column_widths(
            self._content_widths[:visible_column_count], width - 2 * visible_column_count
        )
        return build_line(
            join_texts(map(fit_to_width, cells, widths, strict=False)),
            (" →" * (visible_column_count < len(cells)), "muted"),
        )

    def _render_row(self, row: AnswerRow, width: int) -> list[Text]:
        return [self._join_cells(list(map(build_line, row.cells)), width)]

    async def action_forward(self, action: str) -> None:
        """Run `action` on the main screen."""
        await self.app.run_action(action, self.app.screen_stack[0])

    def action_open(self) -> None:
        row = self.rows.selected
        seq = row.answer.find_row_seq(row.answer.rows[row.row_index]) if row else None
        if seq is None:
            self.notify("This row names no entry. Select a decision, an entry or its gov:seq.")
        else:
            explain = self._session.workspace.explain
            self._receipt_reader.request_read(partial(explain, f"@{seq}", self._session.as_of))

    def _show_receipt(self, entry: Explanation | AttestoryError) -> None:
        if isinstance(entry, AttestoryError):
            self.notify(str(entry), severity="warning")
        elif self.is_active:
            document = explain_entry(entry, trusted=self._session.trust == "verified")
            title = f"#{entry.seq} {entry.decision or entry.type}"
            self.app.push_screen(DocumentDialog(title, document, entry.line))

    async def action_show_row(self) -> None:
        if row := self.rows.selected:
            pairs = zip(row.table.headings, row.cells, strict=True)
            document = Document().add_fields(*((name, escape_text(cell)) for name, cell in pairs))
            await self.app.push_screen(DocumentDialog(f"Row {row.row_index + 1:,}", document))

    def action_copy(self) -> None:
        if row := self.rows.selected:
            self.app.copy_to_clipboard(row.answer.to_csv())
            self.notify(f"Copied {format_count(len(row.answer.rows), 'row', 'rows')}, as CSV.")
