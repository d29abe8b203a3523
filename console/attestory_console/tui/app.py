"""The console's entry point."""

import gc
import os
import sys
from typing import Any, ClassVar

from textual import events
from textual.binding import BindingType
from textual.theme import Theme

from attestory import Workspace
from attestory.errors import AttestoryError
from attestory_console.render.layout import build_line
from attestory_console.render.themes import COLOR_SCHEMES, DARK, PLAIN
from attestory_console.tui.main_screen import MainScreen
from attestory_console.tui.session import Session
from attestory_console.tui.typing_guard import TypingGuardApp
from attestory_console.tui.widgets.line_view import bind_key

_QUIT_KEYS = ("q", "ctrl+c", "ctrl+q")
_THEMES = [
    Theme(
        name,
        primary=scheme.accent,
        secondary=scheme.past,
        accent=scheme.accent,
        success=scheme.good,
        warning=scheme.warn,
        error=scheme.bad,
        foreground=scheme.text,
        background=scheme.background,
        surface=scheme.surface,
        panel=scheme.surface,
        dark=name == DARK,
        variables={
            "border-blurred": scheme.rule,
            "block-cursor-background": scheme.cursor,
            "block-cursor-foreground": scheme.text,
            "block-cursor-blurred-background": scheme.cursor,
        },
    )
    for name, scheme in COLOR_SCHEMES.items()
]


class ConsoleApp(TypingGuardApp[AttestoryError]):
    """The Textual application. Its result, if any, is the error that prevented startup."""

    TITLE = "Attestory"
    CSS_PATH = "console.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [bind_key("ctrl+c", "quit")]

    def __init__(
        self, workspace: Workspace, *, as_of: str | None = None, read_only: bool = False
    ) -> None:
        no_color = "NO_COLOR" in os.environ
        super().__init__(ansi_color=True if no_color else None)
        self.session, self._as_of = Session(self, workspace, read_only=read_only), as_of
        self._has_warned_of_quit = False
        for theme in _THEMES:
            self.register_theme(theme)
        self.theme = PLAIN if no_color else DARK

    def get_default_screen(self) -> MainScreen:
        self.main_screen = MainScreen(self.session, self._as_of)
        return self.main_screen

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded:
            self._has_warned_of_quit &= event.key in _QUIT_KEYS
        await super().on_event(event)

    async def action_quit(self) -> None:
        warning = self.main_screen.quit_warning
        if warning and not self._has_warned_of_quit:
            self._has_warned_of_quit = True
            self.notify(f"{warning} Press it again to quit.", severity="warning")
        else:
            self.exit()

    def notify(self, message: str, **options: Any) -> None:
        """Replace the current toast. `message` may quote stored text, so markup is off."""
        self.clear_notifications()
        options["markup"] = False
        super().notify(build_line(message).plain, **options)


def run_console(workspace: Workspace, *, as_of: str | None = None, read_only: bool = False) -> None:
    """Run the console until the user quits. Raise if `as_of` cannot be resolved."""
    sys.setswitchinterval(0.001)  # or a read waits 5 ms behind painting at each system call
    gc.freeze()  # or collections walk every imported module, and drop frames
    gc.set_threshold(20_000)
    app = ConsoleApp(workspace, as_of=as_of, read_only=read_only)
    if error := app.run():
        raise error
    if app.return_code:
        raise SystemExit(app.return_code)
