"""Output of all commands. Every cell is escaped here, or was escaped by `render`.

Results go to standard output; notes, warnings and progress go to standard error. Rich is imported
on use, so a command that prints JSON never loads it.
"""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from shutil import get_terminal_size
from typing import Any, NamedTuple, TextIO

import msgspec
lazy from rich import progress
lazy from rich.console import Console
lazy from rich.text import Text

from attestory_console.render.columns import align_rows, format_plain_columns, layout_table
from attestory_console.render.states import format_state_label
lazy from attestory_console.render.escaping import escape_text
lazy from attestory_console.render.layout import Document
lazy from attestory_console.render.themes import PLAIN, build_rich_theme

MAX_FREE_TEXT_LENGTH = 200
"""The maximum number of characters of free text in a list cell."""

_NON_ASCII = re.compile(r"[^\x00-\x7e]+")
_encode_lines = msgspec.json.Encoder().encode_lines


class Styled(NamedTuple):
    value: object
    style: str = ""
    limit: int | None = None


@lru_cache
def format_state(name: str, label: str | None = None) -> Styled:
    return Styled(*format_state_label(name, label))


def format_seq(seq: int | None) -> Styled:
    return Styled(f"#{seq}", "bold")


def format_free_text(text: str | None) -> Styled:
    return Styled(text or "", limit=MAX_FREE_TEXT_LENGTH)


def format_agent_text(text: str | None) -> list[object] | None:
    """Mark agent-supplied text. Put it last in a line, so that it cannot spoof later fields."""
    return [Styled("┃", "yellow"), text] if text else None


def print_json_lines(objects: Sequence[object]) -> None:
    """Print JSON Lines in ASCII, so no character acts as a terminal control or line break."""
    encoded = _encode_lines(objects)
    if not encoded.isascii() or b"\x7f" in encoded:
        encoded = _NON_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], encoded.decode()).encode()
    write_bytes(encoded)


def write_bytes(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def print_line(*cells: object) -> None:
    _print_cells([*cells], sys.stdout)


def print_note(*cells: object) -> None:
    _print_cells([*cells], sys.stderr)


def print_error(error: Exception | str) -> None:
    print_note(Styled("error:", "bold red"), Styled(error, limit=4000))


def prompt_confirmation(question: str) -> bool:
    """Prompt for yes or no. Return True without prompting if standard input is not a TTY."""
    is_terminal = sys.stdin and sys.stdin.isatty()
    return not is_terminal or prompt_text(f"{question} [y/N]").lower() in ("y", "yes")


def prompt_text(question: str) -> str:
    print(question, end=" ", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def print_heading(title: str) -> None:
    print_line()
    print_line(Styled(title, "bold"))


def print_text(text: str, gutter: str = "") -> None:
    """Print `text` with `gutter` before every line, wrapped ones too, to prevent spoofing."""
    lines = text.rstrip("\n").split("\n")
    if (terminal_width := _get_terminal_width()) is None:
        return write_bytes("".join(f"{gutter}{_format_plain(line)}\n" for line in lines).encode())

    rendered, console = [_render_cell(line) for line in lines], Console()
    if gutter:
        rendered = [
            segment
            for line in rendered
            for segment in line.wrap(console, terminal_width - len(gutter))
        ]
    return _write_lines((_render_cell(gutter) + line for line in rendered), sys.stdout)


def print_document(document: Document) -> None:
    terminal_width = _get_terminal_width()
    lines = document.layout_lines(terminal_width or 0)
    if terminal_width:
        _write_lines(lines, sys.stdout)
    else:
        write_bytes("".join(f"{line.plain}\n" for line in lines).encode())


def print_fields(pairs: Iterable[tuple[str, object]]) -> None:
    """Print labels and values, omitting pairs whose value is empty."""
    print_rows([(Styled(label, "dim"), value) for label, value in pairs if value not in (None, "")])


def print_rows(cells: Iterable[Sequence[object]], widths: Sequence[int] = ()) -> None:
    """Print aligned columns with the minimum `widths`. Cells are never truncated."""
    if terminal_width := _get_terminal_width():
        rendered = [[_render_cell(cell) for cell in row] for row in cells]
        _write_lines(align_rows(rendered, terminal_width, widths, keeps_columns=False), sys.stdout)
    else:
        _print_plain_columns(zip(*cells, strict=True), widths)


def print_table(
    headings: Sequence[str], cells: Iterable[Sequence[object]], empty_message: str
) -> None:
    """Print a table without its empty columns, or `empty_message` if there are no rows.

    On a terminal that is too narrow, each row is printed as a block.
    """
    columns = zip(headings, zip(*cells, strict=True), strict=False)
    nonempty_columns = [
        (title, column) for title, column in columns if any(map(_format_plain, column))
    ]
    if not nonempty_columns:
        return print_note(empty_message)
    return print_paged_table(
        [title for title, _ in nonempty_columns], [[column for _, column in nonempty_columns]]
    )


def print_paged_table(
    headings: Sequence[str],
    pages: Iterable[Sequence[Sequence[object]]],
    widths: Sequence[int] = (),
) -> None:
    """Print each page, a sequence of columns, as it arrives. In a pipe they form one table."""
    titles, terminal_width = (
        [Styled(title.upper(), "dim") for title in headings],
        _get_terminal_width(),
    )
    for page_index, columns in enumerate(pages):
        if terminal_width:
            rendered = [[_render_cell(cell) for cell in row] for row in zip(*columns, strict=True)]
            _write_lines(
                layout_table([*map(_render_cell, titles)], rendered, terminal_width),
                sys.stdout,
            )
        elif page_index:
            widths = _print_plain_columns(columns, widths)
        else:
            widths = _print_plain_columns(
                ([t, *c] for t, c in zip(titles, columns, strict=True)), widths
            )


@contextmanager
def show_progress(
    label: str, total: int | None = None, *, streaming: bool = False, hidden: bool = False
) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and yield a callback that takes the completed count.

    No bar is shown while results are `streaming` to the terminal.
    """
    if hidden or not sys.stderr.isatty() or (streaming and sys.stdout.isatty()):
        yield lambda _: None
        return

    with progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    ) as bar:
        task, total_suffix = (
            bar.add_task(label, total=total, count=""),
            f" of {total:,}" if total else "",
        )
        yield lambda completed: bar.update(
            task, completed=completed, count=f"{completed:,}{total_suffix}"
        )


def _get_terminal_width() -> int | None:
    return get_terminal_size().columns if sys.stdout.isatty() else None


def _render_cell(cell: object) -> Text:
    if isinstance(cell, Styled):
        return escape_text(cell.value, cell.style, limit=cell.limit)
    if isinstance(cell, list):
        return escape_text(" ").join(filter(None, map(_render_cell, cell)))
    return escape_text("" if cell is None else cell)


def _format_plain(cell: object) -> str:
    """Return the plain text of `_render_cell(cell)`, without loading Rich for printable ASCII."""
    if isinstance(cell, str):
        return cell if cell.isascii() and cell.isprintable() else _escape_text(cell)
    if isinstance(cell, Styled):
        text = str(cell.value)
        return (
            _render_cell(cell).plain
            if cell.limit and len(text) > cell.limit
            else _format_plain(text)
        )
    if isinstance(cell, list):
        return " ".join(filter(None, map(_format_plain, cell)))
    return "" if cell is None else _format_plain(str(cell))


@lru_cache
def _escape_text(text: str) -> str:
    return _render_cell(text).plain


def _format_plain_column(cells: Sequence[Any]) -> Sequence[str]:
    if set(map(type, cells)) == {str} and (text := "".join(cells)).isascii() and text.isprintable():
        return cells
    return [*map(_format_plain, cells)]


def _print_plain_columns(
    columns: Iterable[Sequence[object]], min_widths: Sequence[int]
) -> list[int]:
    text, widths = format_plain_columns([*map(_format_plain_column, columns)], min_widths)
    write_bytes(text.encode())
    return widths


def _print_cells(cells: list[object], stream: TextIO) -> None:
    if stream.isatty():
        _write_lines([_render_cell(cells)], stream)
    else:
        stream.buffer.write(f"{_format_plain(cells)}\n".encode())
        stream.flush()


def _write_lines(lines: Iterable[Text], terminal: TextIO) -> None:
    with Console(file=terminal, theme=build_rich_theme(PLAIN)) as console:
        for line in lines:
            console.print(line, soft_wrap=True)
