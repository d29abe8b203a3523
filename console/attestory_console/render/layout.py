"""Lay out styled text as lines, grids and documents. Plain strings are always escaped."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import ClassVar, Self

from rich.style import Style
from rich.text import Text

from attestory_console.render.columns import align_rows
from attestory_console.render.escaping import escape_text
from attestory_console.render.themes import PLAIN, get_theme_console

TextPart = str | Text | tuple[object, str]
"""A tuple is a value and its style name."""

_COLUMN_GAP = 2
_MAX_PART_LENGTH = 2000
_MIN_COLUMN_WIDTH = 26


def build_line(*parts: TextPart, limit: int | None = _MAX_PART_LENGTH) -> Text:
    text = Text()
    for part in parts:
        if not isinstance(part, Text):
            value, style = (part, "") if isinstance(part, str) else part
            part = escape_text(value, style, limit=limit)
        text.append_text(part)
    return text


def fit_to_width(text: Text, width: int) -> Text:
    """Pad `text` to exactly `width` cells, or truncate it with an ellipsis."""
    text = text.copy()
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def justify_pair(left: Text, right: Text, width: int) -> Text:
    """Align `left` and `right` to the edges of `width`, truncating `left` if necessary."""
    return build_line(fit_to_width(left, width - right.cell_len - 1), " ", right)


def bind_click(key: str, text: Text) -> Text:
    """Make a click on `text` simulate a press of `key`."""
    text.stylize(Style(meta={"key": key}))
    return text


def format_key_hint(key: str, label: str, *, key_display: str | None = None) -> Text:
    return bind_click(key, build_line((key_display or key, "accent.strong"), " ", (label, "muted")))


def join_texts(parts: Iterable[Text], separator: str = "  ") -> Text:
    return Text(separator).join(parts)


def wrap_text(text: Text, width: int) -> list[Text]:
    if text.cell_len <= width and "\n" not in text.plain:
        return [text]
    lines = list(text.wrap(get_theme_console(PLAIN), max(width, 2), overflow="fold"))
    for text_line in lines:
        text_line.rstrip()
    return lines


class Document:
    """Blocks of text that can be rendered at any width. Text wraps and is never truncated.

    This one is for the console, where long values are abbreviated and a key shows them in full.
    """

    is_printed: ClassVar[bool] = False

    def __init__(self) -> None:
        self._blocks: list[Callable[[int], Iterable[Text]]] = []

    def layout_lines(self, width: int) -> list[Text]:
        return [text_line for block in self._blocks for text_line in block(width)]

    def create_child(self) -> Self:
        """Return an empty document of the same class, for `add_columns`."""
        return type(self)()

    def add_paragraph(self, *parts: TextPart) -> Self:
        text = build_line(*parts)
        self._blocks.append(lambda width: wrap_text(text, width))
        return self

    def add_document(self, other: Document) -> Self:
        self._blocks += other._blocks
        return self

    def add_blank_line(self) -> Self:
        return self.add_paragraph() if self._blocks else self

    def add_heading(self, title: str, *note: TextPart) -> Self:
        text = build_line((title.upper(), "muted.strong"), *note, " ")

        def render_block(width: int) -> list[Text]:
            return wrap_text(build_line(text, ("─" * (width - text.cell_len), "rule")), width)

        self.add_blank_line()._blocks.append(render_block)
        return self

    def add_prefixed(self, prefix: TextPart, *parts: TextPart, repeat_prefix: bool = False) -> Self:
        """Add text after `prefix`.

        Wrapped lines are indented, or start with `prefix` too if `repeat_prefix` is set.
        """
        first_prefix, text = build_line(prefix), build_line(*parts)
        continuation_prefix = first_prefix if repeat_prefix else Text(" " * first_prefix.cell_len)

        def render_block(width: int) -> Iterator[Text]:
            for index, text_line in enumerate(wrap_text(text, width - first_prefix.cell_len)):
                yield build_line(continuation_prefix if index else first_prefix, text_line)

        self._blocks.append(render_block)
        return self

    def add_grid(self, rows: Iterable[Sequence[TextPart]]) -> Self:
        cells = [[build_line(cell) for cell in row] for row in rows]
        self._blocks.append(lambda width: _render_grid(cells, width))
        return self

    def add_fields(self, *pairs: tuple[str, TextPart | None]) -> Self:
        """Add a table of labels and values, omitting empty values."""
        return self.add_grid([((label, "muted"), value) for label, value in pairs if value])

    def add_key_table(self, *pairs: tuple[str, str]) -> Self:
        """Add a table of keys and their descriptions."""
        return self.add_grid(((key, "accent.strong"), description) for key, description in pairs)

    def add_columns(self, left: Document, right: Document) -> Self:
        """Add two equal columns, stacked vertically if the width is too small."""

        def render_block(width: int) -> list[Text]:
            column_width = (width - _COLUMN_GAP) // 2
            if column_width < _MIN_COLUMN_WIDTH:
                return [*left.layout_lines(width), Text(), *right.layout_lines(width)]
            pairs = zip_longest(
                left.layout_lines(column_width), right.layout_lines(column_width), fillvalue=Text()
            )
            return [
                build_line(fit_to_width(first, column_width), " " * _COLUMN_GAP, second)
                for first, second in pairs
            ]

        self._blocks.append(render_block)
        return self

    def add_rows(self, renderers: Iterable[Callable[[int], Text]]) -> Self:
        """Add one line for each of `renderers`, which is called with the width."""
        row_renderers = list(renderers)
        self._blocks.append(lambda width: (render_row(width) for render_row in row_renderers))
        return self


class PrintedDocument(Document):
    """A document for a command's output. It abbreviates no value, splits no id and names no key.

    A layout width of 0, for a pipe, means that no line is wrapped.
    """

    is_printed = True

    def add_paragraph(self, *parts: TextPart) -> Self:
        return self.add_grid([[build_line(*parts, limit=None)]])

    def add_heading(self, title: str, *note: TextPart) -> Self:
        detail = build_line(*note)
        heading = title[0].upper() + title[1:] + ":" * bool(detail)
        return self.add_blank_line().add_paragraph((heading, "bold"), detail)

    def add_prefixed(self, prefix: TextPart, *parts: TextPart, repeat_prefix: bool = False) -> Self:
        if not repeat_prefix:
            return self.add_paragraph(prefix, *parts)
        gutter, text = build_line(prefix), build_line(*parts, limit=None)

        def render_block(width: int) -> Iterator[Text]:
            # A line that the terminal wrapped would lack the gutter, so long words are split.
            lines = (
                wrap_text(text, width - gutter.cell_len) if width else text.split(allow_blank=True)
            )
            return (build_line(gutter, text_line) for text_line in lines)

        self._blocks.append(render_block)
        return self

    def add_grid(self, rows: Iterable[Sequence[TextPart]]) -> Self:
        cells = [[build_line(cell, limit=None) for cell in row] for row in rows]
        self._blocks.append(lambda width: align_rows(cells, width))
        return self

    def add_columns(self, left: Document, right: Document) -> Self:
        return self.add_document(left).add_blank_line().add_document(right)


def allocate_column_widths(content_widths: Sequence[int], available_width: int) -> list[int]:
    """Give narrow columns their full width, and divide the remainder among the others."""
    widths = list(content_widths)
    for allocated_count, column in enumerate(
        sorted(range(len(content_widths)), key=content_widths.__getitem__)
    ):
        widths[column] = max(
            min(content_widths[column], available_width // (len(content_widths) - allocated_count)),
            1,
        )
        available_width -= widths[column]
    return widths


def _render_grid(rows: list[list[Text]], width: int) -> Iterator[Text]:
    content_widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    available_width = width - _COLUMN_GAP * (len(content_widths) - 1)
    label_widths = (
        content_widths[:1]
        if content_widths[1:] and content_widths[0] <= available_width * 2 // 5
        else []
    )  # labels should not wrap
    widths = label_widths + allocate_column_widths(
        content_widths[len(label_widths) :], available_width - sum(label_widths)
    )
    for row in rows:
        cells = [
            wrap_text(cell, column_width) for cell, column_width in zip(row, widths, strict=True)
        ]
        for line_index in range(max(map(len, cells))):
            text = Text()
            for cell, column_width in zip(cells, widths, strict=True):
                part = cell[line_index] if line_index < len(cell) else Text()
                text.append_text(part).append(" " * (column_width - part.cell_len + _COLUMN_GAP))
            text.rstrip()
            yield text
