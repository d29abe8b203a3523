"""The main screen: header, slider, active pane and key hints, with the global key bindings."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from attestory.errors import AttestoryError, NotAllowed
from attestory.inputs import parse_position
from attestory.results import Explanation, Moment
from attestory_console.render.details.comparison import describe_comparison
from attestory_console.render.details.receipt import describe_raw_entry
from attestory_console.render.layout import Document
from attestory_console.tui.actions import export, memory, verification
from attestory_console.tui.background import CoalescingReader, call_in_thread
from attestory_console.tui.commands import build_help, iter_commands
from attestory_console.tui.dialogs.document import DocumentDialog
from attestory_console.tui.dialogs.palette import Palette
from attestory_console.tui.dialogs.prompt import PromptDialog
from attestory_console.tui.panes import PANES
from attestory_console.tui.panes.pane import Pane
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.header import Header, Tab
from attestory_console.tui.widgets.key_hints import KeyHints
from attestory_console.tui.widgets.line_view import TALL_SCREEN_HEIGHT, bind_key
from attestory_console.tui.widgets.slider import Slider

_LONG_STEPS_PER_LEDGER, _MIN_LONG_STEP = 50, 10


def _read_pane_badge(pane: Pane) -> Text:
    try:
        return pane.read_badge()
    except NotAllowed:
        return Text()


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (TALL_SCREEN_HEIGHT, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(bind_key(str(index + 1), f"pane({index})") for index in range(len(PANES))),
        bind_key("h,left", "step(-1)", "earlier", "Step back one entry", show=True),
        bind_key("l,right", "step(1)", "later", "Step forward one entry", show=True),
        bind_key("H,shift+left", "jump(-1)", "", "Jump back many entries"),
        bind_key("L,shift+right", "jump(1)", "", "Jump forward many entries"),
        bind_key("t", "time", "time", "Go to a time, or to an entry by its number", show=True),
        bind_key("f", "live", "", "Return to live"),
        bind_key("c", "compare", "compare", "Compare then with now", show=True),
        bind_key("z", "zoom", "", "Zoom the list or the detail"),
        bind_key("r", "raw", "", "Show the full raw entry"),
        # Not a priority binding, which would override the Integrity pane's `y`.
        Binding("y", "copy", show=False, tooltip="Copy the raw entry"),
        bind_key("i", "history", "", "Show the history of the selected belief"),
        bind_key("w", "vocabulary", "", "Show the vocabulary"),
        bind_key("v", "verify", "", "Verify the ledger from disk"),
        bind_key("o", "load_checkpoint", "", "Load a checkpoint and verify against it"),
        bind_key("e", "export", "", "Export the ledger"),
        bind_key("colon,ctrl+p", "palette", "commands", "List the commands", show=True),
        bind_key("question_mark", "help", "", "Help for this pane"),
        bind_key("q", "app.quit", "quit", "Quit", show=True),
    ]

    def __init__(self, session: Session, as_of: str | None) -> None:
        super().__init__()
        self.session, self._initial_as_of = session, as_of
        self.panes = [pane_class(session) for pane_class in PANES]
        self.pane = self.panes[0]
        self._badges = [Text() for _ in PANES]
        self._badge_reader = CoalescingReader(self, self._show_badges)
        self._header = Header(session, self._build_tabs)
        self._slider = Slider(session, self._handle_position_resolved)
        self._hints = KeyHints()
        session.on_change, session.on_progress = self.reload_data, self.redraw_frame

    def compose(self) -> ComposeResult:
        for pane in self.panes:
            pane.display = pane is self.pane
        yield from (self._header, self._slider, *self.panes, self._hints)

    def on_mount(self) -> None:
        self.pane.activate_pane()
        self._watch_workspace()
        self.set_interval(1, self._handle_tick)
        self.app.theme_changed_signal.subscribe(self, lambda _: self.reload_data())

    @work(group="follow")
    async def _watch_workspace(self) -> None:
        if self._initial_as_of is not None:
            resolved = await call_in_thread(partial(self._resolve_time_input, self._initial_as_of))
            if isinstance(resolved, AttestoryError):
                self.app.exit(resolved)
                return
            self._go_to_resolved_time(resolved)
        await self.session.watch_status()

    @property
    def quit_warning(self) -> str | None:
        return next(filter(None, (pane.quit_warning for pane in self.panes)), None)

    @property
    def _has_status_response(self) -> bool:
        return bool(self.session.status or self.session.status_error)

    def reload_data(self) -> None:
        if self._has_status_response:
            self.pane.reload_rows()
            self._slider.load_data(self.pane.histogram_filter)
        self.redraw_frame()
        self.session.reloaded.publish(None)

    def redraw_frame(self) -> None:
        self._header.invalidate_lines()
        self.on_pane_changed()

    def _handle_position_resolved(self) -> None:
        self._header.invalidate_lines()
        self._badge_reader.request_read(lambda: [_read_pane_badge(pane) for pane in self.panes])

    def _show_badges(self, badges: list[Text] | AttestoryError) -> None:
        badges = [Text() for _ in PANES] if isinstance(badges, AttestoryError) else badges
        if badges != self._badges:
            self._badges = badges
            self._header.invalidate_lines()

    def _build_tabs(self) -> list[Tab]:
        pairs = zip(self.panes, self._badges, strict=True)
        return [Tab(pane.TITLE, badge, pane is self.pane) for pane, badge in pairs]

    def _handle_tick(self) -> None:
        if not self.session.past_position:
            self._header.invalidate_lines()
            self.pane.handle_tick()

    def on_pane_changed(self) -> None:
        self._hints.set_bindings(
            [*self.pane.available_bindings, *self.BINDINGS], self.pane.get_disabled_reason
        )

    def on_resize(self) -> None:
        self.reload_data()

    def action_pane(self, index: int) -> None:
        self.pane.set_zoom(False)
        self.pane.display, self.pane = False, self.panes[index]
        self.pane.display = True
        self.pane.activate_pane()
        if self._has_status_response:
            self.pane.reload_rows()
            if self.pane.histogram_filter != self._slider.histogram_filter:
                self._slider.load_data(self.pane.histogram_filter)
        self.redraw_frame()

    def action_zoom(self) -> None:
        self.pane.set_zoom(not self.pane.has_class("-zoomed"))

    async def action_help(self) -> None:
        await self.app.push_screen(
            DocumentDialog(f"Help: {self.pane.TITLE}", build_help(self.pane))
        )

    async def action_palette(self) -> None:
        await self.app.push_screen(Palette(iter_commands(self.pane)))

    # Time.

    def action_step(self, step_count: int) -> None:
        if step_count > 0 or self.session.seq >= 0:
            self.session.go_to_entry(self.session.seq + step_count)

    def action_jump(self, step_count: int) -> None:
        self.action_step(
            step_count * max(self.session.size // _LONG_STEPS_PER_LEDGER, _MIN_LONG_STEP)
        )

    def action_live(self) -> None:
        self.session.set_position(None)

    async def action_time(self) -> None:
        help_text = Document().add_paragraph(
            ("12:03   2026-11-04T12:03Z   2h ago   #1027   now", "accent")
        )
        help_text.add_paragraph(
            ("Panes show the ledger as of that time. The default time zone is UTC.", "muted")
        )
        await self.app.push_screen(
            PromptDialog(
                "Go to", help_text, self._resolve_time_input, self._go_to_resolved_time, verb="go"
            )
        )

    def _resolve_time_input(self, text: str) -> tuple[Moment | None, bool]:
        return self.session.resolve_position(text), parse_position(text) is not None

    def _go_to_resolved_time(self, resolved: tuple[Moment | None, bool]) -> None:
        self.session.set_position(resolved[0], by_position=resolved[1])

    def action_compare(self) -> None:
        entry = self.pane.current_detail and self.pane.current_detail.entry
        seq = entry.seq if entry else None
        as_of = self.session.as_of or (f"@{seq}" if entry else None)
        if as_of is None:
            self.notify("Select an entry, or move the slider, to compare then with now.")
        else:
            read = partial(self._read_comparison, as_of, seq)
            self.app.push_screen(DocumentDialog("Then and now", read))

    def _read_comparison(self, as_of: str, seq: int | None) -> Document:
        workspace = self.session.workspace
        entry = None if seq is None else workspace.explain(f"@{seq}")
        return describe_comparison(entry, workspace.moment(as_of), workspace.compare(as_of))

    # The selected entry.

    def _get_selected_entry(self) -> Explanation | None:
        entry = self.pane.current_detail.entry if self.pane.current_detail else None
        if entry is None:
            self.notify("No entry is selected.")
        return entry

    async def action_raw(self) -> None:
        if entry := self._get_selected_entry():
            await self.app.push_screen(
                DocumentDialog(f"Entry #{entry.seq}", describe_raw_entry(entry.line), entry.line)
            )

    def action_copy(self) -> None:
        if entry := self._get_selected_entry():
            self.app.copy_to_clipboard(entry.line)
            self.notify(f"Copied entry #{entry.seq}.")

    # Memory.

    def action_history(self) -> None:
        memory.show_selected_history(self.pane)

    def action_vocabulary(self) -> None:
        memory.show_vocabulary(self.pane)

    # The whole ledger.

    def action_verify(self) -> None:
        verification.verify_ledger(self.pane)

    def action_load_checkpoint(self) -> None:
        verification.load_checkpoint(self.pane)

    def action_export(self) -> None:
        export.open_export_dialog(self.pane)
