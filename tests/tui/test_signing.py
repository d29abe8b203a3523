"""The console signs only what has been on screen, and text for a dialog runs no command."""

import math
import re

import pytest

from attestory.authority.agents import RemoveAgent
from attestory_console.tui import typing_guard
from attestory_console.tui.dialogs.refusal import RefusalDialog
from tests.memory.helpers import make_note, propose_notes
from tests.tui.driver import open_console

SMALL = (80, 24)


@pytest.fixture(autouse=True)
def untimed_guard(monkeypatch, tmp_path):
    """Only `wait_and_pause` disarms the guard. An unintended export goes to `tmp_path`."""
    monkeypatch.setattr(typing_guard, "PAUSE_SECONDS", math.inf)
    monkeypatch.chdir(tmp_path)


def get_open_ids(bank):
    return [row.id for row in bank.owner.queue().holds]


async def test_marks_hidden_by_filter_are_listed_first_before_signing(bank, open_hold):
    visible, hidden = open_hold(46000), open_hold(49000)
    async with open_console(bank.as_person("h-sam"), SMALL) as console:
        await console.press_keys("space", "space")
        await console.submit_dialog("/", "amount:460")
        await console.press_keys("a")
        assert console.dialog.startswith("The filter hides 1 marked hold, listed first.")
        assert console.dialog.index(f"#{hidden}") < console.dialog.index(f"#{visible}")
        await console.submit_dialog("o", "k", "ctrl+s")
    assert get_open_ids(bank) == []


@pytest.mark.parametrize("size", [SMALL, (120, 36)])
async def test_every_row_of_batch_is_on_screen_before_signing(bank, open_hold, size):
    ids = [open_hold(46000 + index) for index in range(40)]
    async with open_console(bank.as_person("h-sam"), size) as console:
        await console.press_keys(*["space"] * 40, "x")
        await console.type_text("duplicates")
        seen_ids = set()
        while console.app.screen is not console.app.main_screen:
            assert get_open_ids(bank) == ids and "sign and reject" in console.screen
            seen_ids |= {int(id) for id in re.findall(r"#(\d+) refund", console.dialog)}
            await console.press_keys("ctrl+s")
    assert seen_ids == set(ids) and get_open_ids(bank) == []


async def test_truncated_request_is_shown_in_full(bank, open_hold):
    open_hold(note="harmless " * 60 + "WIRE-IT-ALL")
    async with open_console(bank.as_person("h-sam")) as console:
        await console.press_keys("a")
        assert "WIRE-IT-ALL" in console.dialog


async def test_mark_on_ended_hold_is_dropped_with_message(bank, open_hold):
    ended, remaining = open_hold(), open_hold(47000)
    async with open_console(bank.as_person("h-sam")) as console:
        await console.press_keys("space")
        bank.as_person("h-lee").reject(ended, "no")
        await console.wait_for_latest_status()
        assert f"Unmarked 1 hold that ended or changed: {ended}" in console.toast
        await console.press_keys("a")
        assert f"Approve hold {remaining}" in console.screen


async def test_mark_made_in_past_is_dropped_on_return_to_live(bank, open_hold):
    ended = open_hold()
    bank.as_person("h-lee").reject(ended, "no")
    async with open_console(bank.as_person("h-sam"), as_of=f"@{ended}") as console:
        await console.press_keys("space", "f")
        assert "Unmarked 1 hold" in console.toast


@pytest.mark.parametrize("key", ["q", "ctrl+c"])
async def test_quit_warns_of_marks_from_any_pane(bank, open_hold, key):
    open_hold()
    async with open_console(bank.owner) as console:
        await console.press_keys("space", "2", key, "j", key)
        assert "Quitting drops 1 mark" in console.toast and not console.app._exit
        console.send_keys(key)
        await console.app._task
        assert console.app.return_code == 0


async def test_escape_reports_cleared_marks(bank, open_hold):
    open_hold()
    async with open_console(bank.owner) as console:
        await console.press_keys("space", "escape")
        assert console.toast == "Cleared 1 mark."


async def test_dialog_previews_approval_that_writes_nothing(bank, scout):
    propose_notes(scout, make_note("n", "First."))
    propose_notes(scout, make_note("n", "Second."))
    bank.owner.submit(RemoveAgent("scout"))
    async with open_console(bank.as_person("h-sam"), SMALL) as console:
        assert "nothing is written" in console.detail
        await console.press_keys("a")
        assert "nothing is written, and the hold closes (scout was removed)" in console.dialog


async def test_alias_dialog_previews_hold_that_closes(bank, scout):
    propose_notes(scout, companies=["Globex Inc"])
    bank.owner.submit(RemoveAgent("scout"))
    async with open_console(bank.as_person("h-sam")) as console:
        await console.press_keys("s")
        assert "If you sign, nothing is written" in console.dialog


async def test_preview_that_changes_under_dialog_needs_second_confirmation(bank, open_hold):
    held = open_hold(46000)
    async with open_console(bank.as_person("h-sam")) as console:
        await console.press_keys("a")
        assert bank.request_refund(amount_cents=45000).permitted
        assert bank.request_refund(amount_cents=45000).permitted
        await console.submit_dialog("o", "k", "ctrl+s")
        assert "it permits nothing" in console.dialog and get_open_ids(bank) == [held]


@pytest.mark.parametrize("hold_count", [0, 1])
async def test_text_for_refused_dialog_runs_no_command(bank, open_hold, tmp_path, hold_count):
    for _ in range(hold_count):
        open_hold()
    async with open_console(bank.as_person("h-kim")) as console:
        await console.press_keys("a", *"leanup q", "enter", "ctrl+s")
        assert isinstance(console.app.screen, RefusalDialog) and not (tmp_path / "anup").exists()


async def test_text_after_dialog_closes_runs_no_command(bank, open_hold, tmp_path):
    open_hold()
    async with open_console(bank.owner) as console:
        console.send_keys(*"aok", "ctrl+s")
        await console.wait_until_idle()
        console.send_keys(*"eanup", "ctrl+s")
        await console.wait_and_pause()
        assert console.app.screen is console.app.main_screen and "Typing ignored" in console.toast
        await console.press_keys("e")
        assert "Export" in console.screen


async def test_text_for_filter_that_pane_lacks_runs_no_command(bank):
    async with open_console(bank.owner) as console:
        await console.press_keys("3")
        await console.submit_dialog("/", "verdict:deny", "ctrl+s")
        assert (
            console.app.screen is console.app.main_screen and console.session.local_report is None
        )


async def test_text_reaches_dialog_that_is_still_opening(bank, open_hold):
    open_hold()
    async with open_console(bank.owner) as console:
        console.send_keys(":", *"reject this", "enter", *"cleanup")
        await console.wait_and_pause()
        assert "Reject hold" in console.screen and "cleanup" in console.dialog


def test_guard_ends_at_pause(monkeypatch):
    monkeypatch.setattr(typing_guard, "PAUSE_SECONDS", 1)
    guard = typing_guard.TypingGuard()
    guard.start_discarding(10)
    assert [guard.should_discard_key(time) for time in (10.9, 11.8, 13, 13.1)] == [1, 1, 0, 0]


async def test_question_reports_ignored_filter_and_unknown_name(bank, revocation_scenario):
    async with open_console(bank.owner, SMALL) as console:
        await console.press_keys("2")
        await console.submit_dialog("/", "verdict:deny")
        await console.submit_dialog(":", "who-authorised")
        await console.submit_dialog("r", "eq-42")
        assert "the filter verdict:deny is ignored" in console.dialog
        assert "no request req-42; did you mean req-420?" in console.dialog
