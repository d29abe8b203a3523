"""Behaviour that is common to all console panes."""

import asyncio
import gc
import threading

import pytest
from msgspec.structs import replace

from attestory import Workspace
from attestory.authority.keys import Key, generate_key
from attestory.errors import BadInput, Invalidated, Unauthenticated, Unavailable
from attestory.fixtures.scenario import BANK_DIRECTORY, Scenario
from attestory.ledger.trust import Evidence, Fault, Finding
from attestory.policy.warnings import PolicyWarning
from attestory_console.render.themes import LIGHT
from attestory_console.tui.app import ConsoleApp
from attestory_console.tui.background import CoalescingReader
from tests.tui.driver import open_console


class ControlledTransport:
    """A transport that can block or raise, records calls and overrides status."""

    def __init__(self, transport):
        self.transport, self.calls, self.error = transport, [], None
        self.status = {}
        self.unblocked = threading.Event()
        self.unblocked.set()

    def send(self, operation, arguments, credential):
        self.unblocked.wait()
        if self.error:
            raise self.error
        self.calls.append((operation.name, arguments))
        result = self.transport.send(operation, arguments, credential)
        return replace(result, **self.status) if operation.name == "status" else result


@pytest.fixture
def transport_stub(bank):
    return ControlledTransport(bank.owner.transport)


@pytest.fixture
def stubbed_workspace(bank, transport_stub):
    return Workspace(transport_stub, bank.owner.key)


async def test_header_shows_checking_before_first_response(transport_stub, stubbed_workspace):
    transport_stub.unblocked.clear()
    async with open_console(stubbed_workspace, wait=False) as console:
        await console.press_keys("a")
        assert (
            "CHECKING" in console.header
            and "still being checked" in await console.dismiss_refusal()
        )
        transport_stub.unblocked.set()
        await console.wait_until(lambda: console.session.report)
        assert "VERIFIED" in console.header


async def test_unreachable_state_is_distinct_and_clears(
    bank, open_hold, transport_stub, stubbed_workspace
):
    async with open_console(stubbed_workspace) as console:
        transport_stub.error = Unavailable("the server did not answer")
        open_hold()
        await console.wait_until(lambda: console.session.status_error)
        assert "UNREACHABLE" in console.header and "UNREACHABLE" in console.rows
        await console.press_keys("3")
        assert "VERIFIED" not in console.screen and "INVALIDATED" not in console.screen
        await console.press_keys("1")
        transport_stub.error = None
        await console.wait_until(lambda: not console.session.status_error)
        assert "VERIFIED" in console.header and "USD 460.00" in console.rows


async def test_as_of_hides_later_entries_and_disables_writes(bank, open_hold):
    first = open_hold()
    open_hold(47000)
    bank.as_person("h-lee").reject(first, "no")
    async with open_console(bank.owner, (80, 24), as_of=f"@{first}") as console:
        for text in ("bank-a", "h-root", "read-only", "AS OF 2026-11-04 09:01:00Z", "VERIFIED"):
            assert text in console.lines[0]
        assert "Queue 1" in console.header and "12 not anchored" in console.header
        assert "USD 460.00" in console.rows and "470.00" not in console.screen
        assert "cannot approve: a past time is selected" in console.lines[-1]
        await console.press_keys("a")
        assert "a past time is selected" in await console.dismiss_refusal()
        await console.press_keys("2")
        assert "HOLD LARGE_REFUND USD 460.00" in console.rows
        assert "470.00" not in console.screen and "rejected" not in console.screen
        await console.press_keys("f", "1")
        assert (
            "LIVE" in console.header
            and "USD 470.00" in console.rows
            and "460.00" not in console.rows
        )


async def test_invalid_as_of_exits_with_error(bank):
    app = ConsoleApp(bank.owner, as_of="teatime")
    assert isinstance(await app.run_async(headless=True), BadInput)


@pytest.mark.parametrize(
    ("person", "options", "reason"),
    [
        ("h-sam", {"read_only": True}, "opened read-only"),
        ("h-kim", {}, "h-kim needs the approver role"),
    ],
)
async def test_disabled_write_shows_reason(bank, open_hold, person, options, reason):
    open_hold()
    async with open_console(bank.as_person(person), **options) as console:
        assert reason in console.lines[-1] and "read-only" in console.header
        await console.press_keys("x")
        assert (
            reason in await console.dismiss_refusal()
            and console.app.screen is console.app.main_screen
        )


async def test_hold_changed_after_display_is_not_signed(bank, open_hold, tmp_path):
    open_hold()
    records = tmp_path / "records.yaml"
    records.write_text((BANK_DIRECTORY / "records.yaml").read_text().replace("100000", "90000"))
    async with open_console(bank.as_person("h-sam")) as console:
        await console.press_keys("a")
        size = bank.owner.set_records(records)[-1].seq + 1
        await console.wait_for_latest_status()
        await console.submit_dialog("o", "k", "ctrl+s")
        assert "changed after you looked at it; nothing written" in console.dialog
        assert bank.owner.status().size == size
        await console.press_keys("escape")
        assert "STALE" in console.rows and "Earlier votes no longer count" in console.detail


async def test_empty_filtered_and_forbidden_states_differ(bank, open_hold):
    async with open_console(bank.as_person("h-sam")) as console:
        assert "✓ No open holds" in console.rows
        open_hold()
        await console.wait_for_latest_status()
        await console.submit_dialog("/", "agnet:refund")
        assert "did you mean agent" in console.dialog
        await console.press_keys("escape")
        await console.submit_dialog("/", "amount:900..")
        assert "∅ Nothing matches" in console.rows
        await console.press_keys("escape")
        assert "USD 460.00" in console.rows
        await console.press_keys("h")
        assert "Nothing was held then" in console.rows
        await console.press_keys("2")
        assert "NOT ALLOWED h-sam needs the auditor" in console.rows


async def test_new_workspace_shows_next_step(tmp_path, bank):
    with Scenario(tmp_path / "new", tmp_path / "keys", bank.now) as scenario:
        async with open_console(scenario.owner) as console:
            assert "attestory policy set FILE" in console.rows


async def test_passphrase_is_prompted_once_in_dialog(bank, open_hold, tmp_path):
    first, second = open_hold(), open_hold(47000)
    bank.owner.add_person("h-pat", generate_key(tmp_path / "pat", "sesame").public, ["approver"])
    encrypted_key = Key(tmp_path / "pat", prompt=lambda: "asked on the terminal")
    async with open_console(bank.owner.acting_as(key=encrypted_key)) as console:
        await console.submit_dialog("a", "fine", "ctrl+s")
        assert "Your key is locked" in console.dialog
        await console.submit_dialog("n", "o", "ctrl+s")
        assert "wrong passphrase" in console.dialog
        await console.type_text("sesame")
        assert "sesame" not in console.screen
        await console.press_keys("ctrl+s")
        await console.submit_dialog("x", "no", "ctrl+s")
    assert [bank.owner.hold(id).row.state for id in (first, second)] == ["approved", "rejected"]


async def test_lists_paginate_and_key_repeat_is_coalesced(
    bank, log_denials, transport_stub, stubbed_workspace
):
    last = log_denials(400)[-1].seq
    async with open_console(stubbed_workspace) as console:
        await console.press_keys("2", "g")
        rows = console.app.main_screen.pane.rows
        assert rows.selected.seq == 0
        await console.press_keys("n")
        assert rows.selected.seq == last - 399
        console.send_keys(*["pagedown"] * 10)
        await console.wait_and_pause()
        assert rows.selected.seq == last - 399 + 10 * rows.size.height
        assert (
            max(arguments.limit for name, arguments in transport_stub.calls if name == "timeline")
            < 200
        )

        transport_stub.unblocked.clear()
        transport_stub.calls.clear()
        console.send_keys(*"h" * 30)
        while console.session.seq != last - 30:
            await asyncio.sleep(0)
        transport_stub.unblocked.set()
        await console.wait_and_pause()
        assert rows.selected.seq == last - 30
        assert [name for name, _ in transport_stub.calls].count("histogram") in (1, 2)


async def test_mouse_selects_panes_rows_and_slider_position(bank, revocation_scenario):
    permit = revocation_scenario[0]
    async with open_console(bank.owner) as console:
        await console.click("Timeline")
        await console.click("PERMIT refund.create")
        assert f"#{permit} ✓ PERMIT" in console.screen and "CHANGED LATER" in console.detail
        await console.click("━━━")
        assert "AS OF 2026-11-04 09:0" in console.header and "PERMIT" not in console.screen
        await console.pilot.mouse_down("Slider", offset=(30, 0))
        await console.pilot.hover("Slider", offset=(118, 0))
        await console.pilot.mouse_up("Slider", offset=(118, 0))
        await console.wait_and_pause()
        assert "LIVE" in console.header
        await console.click("? help")
        assert "Revoke this entry's mandate" in console.dialog


async def test_palette_runs_bindings_and_commands(bank, open_hold):
    open_hold()
    async with open_console(bank.owner) as console:
        for text in ("theme light", "reject this"):
            await console.press_keys(":")
            await console.type_text(text)
            await console.press_keys("enter")
        assert console.app.theme == LIGHT and "Reject hold" in console.screen


async def test_no_color_uses_ansi_theme_and_text_states(bank, revocation_scenario, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with open_console(bank.owner, (80, 24)) as console:
        await console.press_keys("2", "z")
        assert console.app.theme == "ansi-dark"
        assert "✓ PERMIT" in console.rows and "✗ DENY" in console.rows and "▸" in console.rows
        await console.press_keys("?")
        assert "✓ VERIFIED" in console.header and "esc close" in console.dialog


async def test_checkpoint_beyond_ledger_invalidates(bank, tmp_path):
    bank.owner.export(tmp_path / "old")
    bank.request_refund()
    (tmp_path / "newer").write_text(bank.owner.checkpoint())
    with Workspace.open(tmp_path / "old") as export:
        async with open_console(export) as console:
            await console.submit_dialog("o", str(tmp_path / "absent"))
            assert "✗" in console.dialog and "UNVERIFIED" in console.header
            await console.press_keys("escape")
            await console.submit_dialog("o", str(tmp_path / "newer"))
            await console.press_keys("3")
            assert "✗ INVALIDATED" in console.header and "truncated" in console.rows


async def test_verify_after_read_reports_valid_views(bank, revocation_scenario):
    bank.close()
    bank.open()
    async with open_console(bank.owner) as console:
        await console.press_keys("2", "v")
        assert console.session.report.views.state == "verified" and "VERIFIED" in console.toast


@pytest.mark.parametrize(
    ("error", "expected_label"), [(Invalidated, "INVALIDATED"), (Unauthenticated, "NOT ALLOWED")]
)
async def test_invalidated_or_forbidden_is_not_unreachable(
    transport_stub, stubbed_workspace, error, expected_label
):
    transport_stub.error = error("the reason")
    async with open_console(stubbed_workspace) as console:
        await console.press_keys("3")
        assert expected_label in console.header and "the reason" in console.detail
        assert "UNREACHABLE" not in console.screen


async def test_earlier_verification_does_not_hide_new_fault(transport_stub, stubbed_workspace):
    async with open_console(stubbed_workspace) as console:
        await console.press_keys("3", "v")
        fault = Fault("views", 3, 3, "a row differs")
        transport_stub.status = {"report": console.session.report.with_views([fault], None)}
        await console.refresh()
        assert "✗ INVALIDATED" in console.screen and "a row differs" in console.rows


@pytest.mark.parametrize("status_changes", [{"size": 2}, {"ledger": "0" * 64}])
async def test_verification_does_not_apply_to_replaced_ledger(bank, tmp_path, status_changes):
    bank.owner.export(tmp_path / "copy")
    with Workspace.open(tmp_path / "copy") as export:
        transport_stub = ControlledTransport(export.transport)
        async with open_console(Workspace(transport_stub, None)) as console:
            console.session.evidence = (Evidence("mine", bank.owner.checkpoint()),)
            await console.press_keys("v")
            assert "✓ VERIFIED" in console.header
            transport_stub.status = status_changes
            await console.refresh()
            assert "? UNVERIFIED" in console.header


async def test_integrity_pane_lists_policy_warnings(transport_stub, stubbed_workspace):
    transport_stub.status = {
        "policy_warnings": (PolicyWarning("TYPO", "rule TYPO can never match", True),)
    }
    async with open_console(stubbed_workspace) as console:
        await console.press_keys("3")
        assert "rule TYPO can never match" in console.detail


async def test_long_names_are_truncated_before_state(transport_stub, stubbed_workspace):
    stubbed_workspace.verify()
    status = stubbed_workspace.status()
    damaged = replace(status.report, integrity=Finding("invalidated", "altered"))
    identity = replace(status.me, name="h-maximiliane-example")
    transport_stub.status = {"name": "northern-example-bank", "me": identity, "report": damaged}
    async with open_console(stubbed_workspace, (80, 24), as_of="@3") as console:
        for text in ("north", "h-max", "read-only", "AS OF 2026-11-04 09:00:00Z", "INVALIDATED"):
            assert text in console.lines[0]


async def test_read_cancelled_before_start_emits_no_warning(bank, recwarn):
    async with open_console(bank.owner) as console:
        CoalescingReader(console.app.main_screen, print).request_read(list)
        console.app.workers.cancel_all()
        await console.wait_and_pause()
    del console
    gc.collect()
    assert not [warning for warning in recwarn if "never awaited" in str(warning.message)]


async def test_escape_does_not_dismiss_running_export(transport_stub, stubbed_workspace, tmp_path):
    async with open_console(stubbed_workspace) as console:
        await console.press_keys("e")
        transport_stub.unblocked.clear()
        console.send_keys(*str(tmp_path / "out"), "ctrl+s", "escape")
        await console.pilot.pause(0)
        transport_stub.unblocked.set()
        await console.wait_and_pause()
        assert "✓ Wrote" in console.screen
