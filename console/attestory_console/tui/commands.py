"""Build the command palette and the help page from the key bindings that have a tooltip."""

from collections.abc import Iterator
from functools import partial

from textual.binding import Binding
from textual.dom import DOMNode

from attestory_console.render.layout import Document
from attestory_console.render.themes import DARK, LIGHT, PLAIN
from attestory_console.tui.actions import export, memory, questions
from attestory_console.tui.dialogs.palette import Choice
from attestory_console.tui.panes import PANES
from attestory_console.tui.panes.pane import Pane
from attestory_console.tui.widgets.line_view import get_first_key

_THEMES = {"dark": DARK, "light": LIGHT, "terminal colours": PLAIN}
_NAVIGATION_KEYS = (
    ("j k ↓ ↑", "Move or scroll (also the page keys and the mouse wheel)"),
    ("g G", "Go to the first or last row"),
    ("enter", "Open the detail"),
    ("esc", "Go back; then clear the marks; then clear the filter"),
)


def _iter_key_commands(node: DOMNode) -> Iterator[Choice]:
    for binding in node.BINDINGS:
        if isinstance(binding, Binding) and binding.tooltip:
            callback = partial(node.app.run_action, binding.action, node)
            yield Choice(
                binding.tooltip, callback, node.app.get_key_display(get_first_key(binding))
            )


def iter_commands(pane: Pane) -> Iterator[Choice]:
    yield from _iter_key_commands(pane)
    for index, pane_class in enumerate(PANES):
        callback = partial(pane.app.run_action, f"pane({index})", pane.screen)
        yield Choice(f"Go to {pane_class.TITLE}", callback, str(index + 1))
    yield from _iter_key_commands(pane.screen)
    yield Choice("Find a belief, and show its history", partial(memory.find_belief, pane))
    yield from questions.iter_query_commands(pane)
    yield Choice(
        "Bundle: write evidence for the Timeline's filter",
        partial(export.open_bundle_dialog, pane),
    )
    for label, theme in _THEMES.items():
        yield Choice(f"Theme: {label}", partial(setattr, pane.app, "theme", theme))


def build_help(pane: Pane) -> Document:
    document = Document().add_paragraph(pane.HELP_TEXT)
    sections = {
        pane.TITLE: [(command.key, command.title) for command in _iter_key_commands(pane)],
        "navigation": [(f"1–{len(PANES)}", "Go to a pane"), *_NAVIGATION_KEYS],
        "all panes": [(command.key, command.title) for command in _iter_key_commands(pane.screen)],
    }
    for title, keys in sections.items():
        document.add_heading(title).add_key_table(
            *((f"{key:<8}", description) for key, description in keys)
        )
    return document
