"""A test driver that sends keys to the console and reads its screen."""

import asyncio
import re
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key

from attestory_console.tui.app import ConsoleApp
from attestory_console.tui.dialogs.refusal import RefusalDialog

TIMEOUT_SECONDS = 60
_BORDERS = re.compile("[│┃▐]")


class ConsoleDriver:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.session = app, pilot, app.session

    def send_keys(self, *keys):
        """Post `keys` without waiting between them, like fast typing or key repeat."""
        for key in keys:
            character = key if len(key) == 1 else " " if key == "space" else None
            name = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(events.Key(name, character))

    async def press_keys(self, *keys):
        for key in keys:
            self.send_keys(key)
            await self.wait_and_pause()

    async def type_text(self, text):
        self.send_keys(*text)
        await self.wait_and_pause()

    async def submit_dialog(self, open_key, text, confirm_key="enter"):
        self.send_keys(open_key, *text, confirm_key)
        await self.wait_and_pause()

    async def wait_and_pause(self):
        """Wait until all keys and reads are processed, then disarm the typing guard."""
        await self.wait_until_idle()
        self.app.typing_guard.stop_discarding()

    async def wait_until_idle(self):
        async with asyncio.timeout(TIMEOUT_SECONDS):
            idle_count = 0
            while idle_count < 3:
                await self.pilot.pause(0)
                active_workers = [
                    w for w in self.app.workers if w.group != "follow" and not w.is_finished
                ]
                await asyncio.gather(
                    *(worker.wait() for worker in active_workers), return_exceptions=True
                )
                idle_count = 0 if active_workers else idle_count + 1

    async def wait_until(self, condition):
        """Wait for `condition`, checking it after each session update."""
        change_event, changed = asyncio.Event(), self.session.on_change
        self.session.on_change = lambda: (changed(), change_event.set())
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while not condition():
                await change_event.wait()
                change_event.clear()
        self.session.on_change = changed
        await self.wait_and_pause()

    async def refresh(self):
        await self.session.refresh_status()
        await self.wait_and_pause()

    async def wait_for_latest_status(self):
        version = self.session.workspace.status().version
        await self.wait_until(
            lambda: self.session.status and self.session.status.version >= version
        )

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def header(self):
        return "\n".join(self.lines[:2])

    def read_widget(self, widget):
        """Return the visible text of `widget` as one line, without wrapping or borders."""
        x, y, width, height = widget.content_region
        text = " ".join(line[x : x + width] for line in self.lines[y : y + height])
        return " ".join(_BORDERS.sub(" ", text).split())

    @property
    def rows(self):
        return self.read_widget(self.app.main_screen.pane.rows)

    @property
    def detail(self):
        return self.read_widget(self.app.main_screen.pane.detail)

    @property
    def dialog(self):
        return self.read_widget(self.app.screen.query_one(".box"))

    @property
    def toast(self):
        return " ".join(notification.message for notification in self.app._notifications)

    async def dismiss_refusal(self):
        """Close the dialog that explains why an action is disabled, and return its text."""
        assert isinstance(self.app.screen, RefusalDialog)
        text = self.dialog
        await self.press_keys("escape")
        return text

    async def click(self, text, **options):
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(line.index(text), y), **options)
        await self.wait_and_pause()


@asynccontextmanager
async def open_console(workspace, size=(120, 36), *, wait=True, **options):
    app = ConsoleApp(workspace, **options)
    async with app.run_test(size=size, notifications=True) as pilot:
        console = ConsoleDriver(app, pilot)
        if wait:
            await console.wait_until(lambda: console.session.report or console.session.status_error)
        yield console
