"""Align sanitized cells in columns, for a pipe or a terminal.

`rich.table.Table` is too slow for listings. In CPU time for rows of four columns, it takes 370 µs
per row (37 s for 100,000 rows), against 1.6 µs for `format_plain_columns` and 140 µs for printing
`align_rows`. It also crops or splits a cell that is wider than its column, and ids must stay whole.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat, zip_longest

lazy from rich.cells import cell_len
lazy from rich.text import Text

_COLUMN_SEPARATOR = "  "
_MIN_LAST_COLUMN_WIDTH = 20
_FALLBACK_INDENT = 7


def format_plain_columns(
    columns: Sequence[Sequence[str]], min_widths: Sequence[int]
) -> tuple[str, list[int]]:
    """Return the text, and the width of each column but the last. Scales to a million rows."""
    sized_columns = zip(columns[:-1], chain(min_widths, repeat(0)), strict=False)
    padded = [_pad_column(cells, width) for cells, width in sized_columns]
    rows = zip(*(cells for cells, _ in padded), *columns[-1:], strict=True)
    lines = map(str.rstrip, map(_COLUMN_SEPARATOR.join, rows))
    return "\n".join([*lines, ""]), [width for _, width in padded]


def _pad_column(cells: Sequence[str], min_width: int) -> tuple[list[str], int]:
    if all(map(str.isascii, cells)):
        width = max(min_width, *map(len, cells))
        return [cell.ljust(width) for cell in cells], width

    sizes = {cell: cell_len(cell) for cell in set(cells)}
    width = max(min_width, *sizes.values())
    return [cell + " " * (width - sizes[cell]) for cell in cells], width


def layout_table(
    titles: list[Text], rows: list[list[Text]], available_width: int
) -> Iterator[Text]:
    """Lay out a table, or one block per row if the columns exceed `available_width`."""
    *widths, last_width = _measure_columns([titles, *rows])
    if (
        sum(widths) + len(_COLUMN_SEPARATOR) * len(titles) + min(last_width, _MIN_LAST_COLUMN_WIDTH)
        <= available_width
    ):
        return align_rows([titles, *rows], available_width)
    blank = [titles[0].blank_copy()] * 2
    blocks = (
        [blank, *([title, cell] for title, cell in zip(titles, row, strict=True) if cell)]
        for row in rows
    )
    return align_rows([pair for block in blocks for pair in block][1:], available_width)


def align_rows(
    rows: list[list[Text]],
    available_width: int,
    min_widths: Sequence[int] = (),
    *,
    keeps_columns: bool = True,
) -> Iterator[Text]:
    """Yield `rows` in columns, wrapped at `available_width` unless it is 0.

    The last column wraps within itself if it has half of the width or, with `keeps_columns`,
    `_MIN_LAST_COLUMN_WIDTH` cells.
    """
    max_indent = available_width // 2
    if keeps_columns:
        max_indent = max(max_indent, available_width - _MIN_LAST_COLUMN_WIDTH)
    widths = [max(pair) for pair in zip_longest(_measure_columns(rows), min_widths, fillvalue=0)]
    separator, last_column_offset = (
        Text(_COLUMN_SEPARATOR),
        sum(width + len(_COLUMN_SEPARATOR) for width in widths[:-1]),
    )
    for row in rows:
        padded = [cell + " " * (widths[n] - cell.cell_len) for n, cell in enumerate(row[:-1])]
        line = separator.join(padded + row[-1:])
        line.rstrip()
        if available_width and line.cell_len > available_width:
            yield from _wrap_at_whitespace(
                line,
                available_width,
                last_column_offset if last_column_offset <= max_indent else _FALLBACK_INDENT,
            )
        else:
            yield line


def _measure_columns(rows: list[list[Text]]) -> list[int]:
    return [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]


def _wrap_at_whitespace(line: Text, available_width: int, indent: int) -> Iterator[Text]:
    """Wrap `line` with a hanging `indent`, only at whitespace, so that an id can be copied."""

    breaks, column = [], 0
    for word in re.finditer(r"(\s*)(\S+)", line.plain):
        start = column + len(word[1])
        if start + cell_len(word[2]) > available_width and start > indent:
            breaks.append(word.start(2))
            start = indent
        column = start + cell_len(word[2])
    for index, segment in enumerate(line.divide(breaks)):
        segment.rstrip()
        segment.pad_left(indent if index else 0)
        yield segment
