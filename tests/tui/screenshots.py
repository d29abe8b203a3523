"""Generate screenshots/ from the demo: `python -m tests.tui.screenshots`."""

import asyncio
import os
import re
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from attestory import Workspace
from attestory.fixtures.demo import build_demo
from attestory.ledger.trust import Evidence
from attestory_console.render.themes import LIGHT
from tests.tui.driver import open_console

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[2] / "screenshots"
NOW = datetime(2026, 11, 4, 13, 30, tzinfo=UTC)


def save_screenshot(console, directory, name):
    """Write `name`.svg without web fonts, so that viewing it makes no request."""
    console.app.clear_notifications()
    svg = console.app.export_screenshot(title="attestory", simplify=True)
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace(
        "font-variant-east-asian", "font-variant-ligatures: none; font-variant-east-asian"
    )
    (directory / f"{name}.svg").write_text(svg, "utf-8")


async def capture_valid_ledger(workspace, directory):
    async with open_console(workspace) as console:
        save_screenshot(console, directory, "queue")
        await console.press_keys("a")
        await console.type_text("Checked the duplicate charge with the card team")
        save_screenshot(console, directory, "approve")
        await console.press_keys("escape", "2")
        await console.submit_dialog("t", "12:03")
        permit = workspace.timeline("case_id:case-77 verdict:permit amount:420").rows[-1]
        console.app.main_screen.pane.rows.seek_row(permit.seq)
        await console.wait_and_pause()
        save_screenshot(console, directory, "timeline")
        await console.press_keys("c")
        save_screenshot(console, directory, "compare")
        await console.press_keys("escape", "f")
        await console.submit_dialog("/", "currency:USD amount:400..")
        await console.press_keys("N")
        console.app.theme = LIGHT
        await console.wait_and_pause()
        save_screenshot(console, directory, "light")
    async with open_console(workspace) as console:
        console.session.evidence = (Evidence("the auditor's checkpoint", workspace.checkpoint()),)
        await console.press_keys("v")
        console.app.clear_notifications()
        await console.press_keys("3")
        save_screenshot(console, directory, "integrity")
    async with open_console(workspace, (80, 24)) as console:
        await console.press_keys("2")
        await console.submit_dialog("/", "verdict:deny since:6h")
        save_screenshot(console, directory, "80x24")


async def capture_memory_panes(workspace, directory):
    holds = {row.subject: row.id for row in workspace.queue().holds}
    async with open_console(workspace) as console:
        for name, subject in (
            ("supersede", "note:initech_treasurer"),
            ("look-alike", "company:Acme Robotics, Inc."),
        ):
            console.app.main_screen.pane.rows.seek_row(holds[subject])
            await console.wait_and_pause()
            save_screenshot(console, directory, name)
        await console.press_keys("4")
        save_screenshot(console, directory, "contradictions")
        await console.press_keys("5")
        save_screenshot(console, directory, "gaps")
        console.send_keys("p", *"decision.data_residency", "tab", *"Decision", "tab")
        await console.type_text("Their data must stay in one country.")
        await console.press_keys("enter")
        save_screenshot(console, directory, "promote")
        await console.press_keys("escape")
        await console.submit_dialog(":", "find a belief")
        await console.type_text("note:acme_signer")
        await console.press_keys("enter")
        save_screenshot(console, directory, "history")


async def capture_corrupt_ledger(workspace, export, directory):
    """An export in which a refund was raised and three entries were removed."""
    permit = workspace.timeline("case_id:case-77 verdict:permit amount:420").rows[-1].seq
    workspace.export(export)
    lines = (export / "entries.jsonl").read_bytes().splitlines(keepends=True)
    lines[permit] = lines[permit].replace(b'"amount_cents":42000', b'"amount_cents":49000')
    del lines[permit + 12 : permit + 15]
    (export / "entries.jsonl").write_bytes(b"".join(lines))
    with Workspace.open(export, clock=lambda: NOW) as copy:
        async with open_console(copy) as console:
            await console.press_keys("3")
            save_screenshot(console, directory, "broken")


async def main(directory):
    directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        scratch_directory = Path(scratch)
        for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
            os.environ[name] = scratch
        os.environ.pop("NO_COLOR", None)
        key = build_demo(scratch_directory / "demo", now=NOW)
        with Workspace.open(
            scratch_directory / "demo", key=key, embed=True, clock=lambda: NOW
        ) as workspace:
            await capture_valid_ledger(workspace, directory)
            await capture_memory_panes(workspace, directory)
            await capture_corrupt_ledger(workspace, scratch_directory / "export", directory)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]) if sys.argv[1:] else OUTPUT_DIRECTORY))
