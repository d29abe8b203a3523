"""The command palette: a list of choices filtered by typed text.

Textual's `CommandPalette` (8.2) searches asynchronously, so `reject this` and enter, typed quickly,
select the stale first result, which is Approve. A subclass that waits for the search is correct,
but takes 27 ms of CPU for each key, against 10 ms here.
"""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from rich.text import Text
from textual.app import App
from textual.binding import BindingType
from textual.widget import Widget
from textual.widgets import Input

from attestory_console.render.layout import build_line, fit_to_width, format_key_hint, justify_pair
from attestory_console.tui.dialogs.dialog import Dialog
from attestory_console.tui.widgets.line_view import ScrollingLineView, bind_key


class Choice(NamedTuple):
    title: str
    run: Callable[[], object]
    key: str = ""
    """The key binding, or another note, shown right-aligned."""


class ChoiceList(ScrollingLineView, can_focus=False):
    matches: Sequence[Choice] = ()
    cursor = 0

    def action_move(self, offset: int) -> None:
        self.go_to_line(self.cursor + offset)

    def go_to_line(self, index: int) -> None:
        self.line_count = len(self.matches)
        self.cursor = max(min(index, self.line_count - 1), 0)
        self.top_line = max(
            min(self.top_line, self.cursor), self.cursor - max(self.size.height, 1) + 1
        )
        self.invalidate_lines()

    def handle_line_click(self, index: int, *, is_double_click: bool) -> None:
        if index < self.line_count:
            self.go_to_line(index)
            self.app.simulate_key("enter")

    def draw_lines(self, width: int, height: int) -> list[Text]:
        lines = []
        for index, choice in list(enumerate(self.matches))[self.top_line : self.top_line + height]:
            title = build_line(
                ("▸ " if index == self.cursor else "  ", "accent.strong"), choice.title
            )
            text = fit_to_width(
                justify_pair(title, build_line((choice.key, "accent.strong")), width - 4), width - 2
            )
            text.stylize("cursor" if index == self.cursor else "")
            lines.append(text)
        return self.add_scrollbar(lines) or [build_line(("  Nothing matches.", "muted"))]


class Palette(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("down", "move(1)"),
        bind_key("up", "move(-1)"),
        bind_key("enter", "select"),
    ]

    def __init__(self, choices: Iterable[Choice], title: str = "Commands") -> None:
        super().__init__(title)
        self._all_choices, self._input, self._choice_list = list(choices), Input(), ChoiceList()
        self._query: str | None = None

    def compose_body(self) -> Iterable[Widget]:
        return self._input, self._choice_list

    def on_mount(self) -> None:
        self.show_key_hints(
            format_key_hint("enter", "select"), format_key_hint("down", "choose", key_display="↑ ↓")
        )
        self.set_focus(self._input)
        self.on_input_changed()

    def on_input_changed(self) -> None:
        """List the titles that contain every word, with an exact key match first."""
        query_text = self._input.value.strip()
        if query_text == self._query:
            return
        self._query, words = query_text, query_text.lower().split()
        matches = [
            choice
            for choice in self._all_choices
            if all(word in choice.title.lower() for word in words)
        ]
        self._choice_list.matches = sorted(
            matches, key=lambda choice: bool(query_text) and choice.key != query_text
        )
        self._choice_list.go_to_line(0)

    def action_move(self, offset: int) -> None:
        self._choice_list.action_move(offset)

    async def action_select(self) -> None:
        """Later keys wait for this binding, so they reach the dialog that the choice opens."""
        input_drained = asyncio.Event()
        if self._input.call_later(input_drained.set):
            await input_drained.wait()
        self.on_input_changed()
        if self._choice_list.matches:
            self.dismiss()
            if inspect.isawaitable(
                result := self._choice_list.matches[self._choice_list.cursor].run()
            ):
                await result


def prompt_choice(app: App[Any], question: str, choices: Sequence[Choice]) -> None:
    """Run the only choice, or open a palette if there are several."""
    if len(choices) == 1:
        choices[0].run()
    else:
        app.push_screen(Palette(choices, question))
