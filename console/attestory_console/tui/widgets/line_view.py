"""Base widgets that draw lines of text without triggering a layout pass."""

from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

from rich.style import Style
from rich.text import Span, Text
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from attestory_console.render.layout import TextPart, build_line, fit_to_width
from attestory_console.render.themes import get_theme_console

TALL_SCREEN_HEIGHT = 30
"""The minimum screen height, in lines, for the layout with extra spacing."""


def bind_key(
    keys: str, action: str, label: str = "", tooltip: str = "", *, show: bool = False
) -> Binding:
    """Return a priority binding.

    With `tooltip` it is listed in the help and the palette, and with `show` in the footer.
    """
    return Binding(keys, action, label, show=show, priority=True, tooltip=tooltip)


def get_first_key(binding: Binding) -> Binding:
    """Return `binding` with only the first of its keys, which is the one displayed."""
    return binding.with_key(binding.key.split(",")[0])


@lru_cache(maxsize=1024)
def _render_strip(
    plain: str, spans: tuple[Span, ...], width: int, base: Style, theme: str
) -> Strip:
    """Render one line. Cached, since most lines are unchanged between frames."""
    segments = Text(plain, spans=list(spans)).render(get_theme_console(theme))
    return Strip(segments).apply_style(base).adjust_cell_length(width, base)


class LineView(Widget):
    _strips: Sequence[Strip] = ()
    _render_key: object = None

    def draw_lines(self, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def invalidate_lines(self) -> None:
        self._render_key = None
        self.refresh()

    def set_title(self, *parts: TextPart) -> None:
        self.border_title = self._to_content(build_line(*parts))

    def set_subtitle(self, *parts: TextPart) -> None:
        self.border_subtitle = self._to_content(build_line(*parts))

    def _to_content(self, text: Text) -> Content:
        return Content.from_rich_text(text, get_theme_console(self.app.theme))

    def render_lines(self, crop: Region) -> list[Strip]:
        (width, height), base = self.size, self.rich_style
        if self._render_key != (render_key := (self.size, base, self.has_focus)):
            texts = self.draw_lines(width, height)
            self._render_key = render_key
            self._strips = [
                _render_strip(text.plain, tuple(text.spans), width, base, self.app.theme)
                for text in texts + [Text()] * (height - len(texts))
            ]
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width)

    def on_click(self, event: events.Click) -> None:
        if key_name := event.style.meta.get("key"):
            self.app.simulate_key(key_name)


class ScrollingLineView(LineView, can_focus=True):
    """Shows `line_count` lines from `top_line`, with a scrollbar in the last column.

    `PagedList` needs this class, and documents use it too: with Textual's `ScrollView` (8.2), each
    new document triggers a layout pass. On the demo at 120x36, a cursor move in the Queue then took
    27 ms of CPU, against 20 ms, and scrolling by one line took 8 ms, against 6 ms.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("j,down", "move(1)"),
        bind_key("k,up", "move(-1)"),
        bind_key("pagedown,ctrl+f", "page(1)"),
        bind_key("pageup,ctrl+b", "page(-1)"),
        bind_key("g,home", "go_to_edge(False)"),
        bind_key("G,end", "go_to_edge(True)"),
    ]
    MARGIN = 2
    top_line = line_count = 0

    def action_move(self, offset: int) -> None:
        raise NotImplementedError

    def go_to_line(self, index: int) -> None:
        raise NotImplementedError

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def action_go_to_edge(self, is_last: bool) -> None:
        self.go_to_line(is_last * self.line_count)

    def add_scrollbar(self, lines: list[Text]) -> list[Text]:
        width, height = self.size
        if self.line_count <= height:
            return lines
        length = max(height * height // self.line_count, 1)
        start = round((height - length) * self.top_line / (self.line_count - height))
        return [
            build_line(fit_to_width(text, width - 1), ("▐", "muted"))
            if start <= y < start + length
            else text
            for y, text in enumerate(lines)
        ]

    def on_mouse_scroll_down(self) -> None:
        self.action_move(3)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-3)

    def on_click(self, event: events.Click) -> None:
        if (position := event.get_content_offset(self)) is None:
            return
        width, height = self.size
        if position.x == width - 1 and self.line_count > height:
            self.go_to_line(self.line_count * position.y // max(height - 1, 1))
        else:
            self.handle_line_click(self.top_line + position.y, is_double_click=event.chain > 1)

    def handle_line_click(self, index: int, *, is_double_click: bool) -> None:
        pass
