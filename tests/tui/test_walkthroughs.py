"""End-to-end console workflows for each user role."""

import json

import duckdb

from attestory import Workspace
from attestory.verification.verifier import read_evidence
from attestory.workspace import verify_workspace
from tests.tui.driver import open_console


def get_last_act(bank):
    entry = bank.owner.explain(f"@{bank.owner.status().size - 1}")
    return entry, json.loads(entry.line)["body"]["statement"]["act"]


async def test_approver_approves_hold_and_loses_race(bank, open_hold):
    bank.request_refund(amount_cents=3500)
    first = open_hold(46000, request_id="big", note="Charged twice.")
    second = open_hold(47000)
    async with open_console(bank.as_person("h-sam"), (120, 60)) as sam:
        assert "h-sam (approver)  can write" in sam.header and "Queue 2" in sam.header
        assert sam.rows.index("USD 460.00") < sam.rows.index("USD 470.00")
        for expected_text in (
            "may run refund.create USD 460.00 once, on case-77",
            "expires as a denial at 2026-11-04 13:01:00Z",
            "LARGE_REFUND needs 1 approver",
            "✓ amount USD 460.00 USD 500.00",
            "h-alex (refund-manager)",
            "WRITTEN BY THE AGENT unverified",
            "EARLIER ON THE SAME SUBJECT",
            "PERMIT refund.create USD 35.00",
        ):
            assert expected_text in sam.detail

        await sam.submit_dialog("a", "checked with the card team", "ctrl+s")
        approval, act = get_last_act(bank)
        assert (approval.type, approval.signer) == ("hold.approve", "h-sam")
        assert (act["hold"], act["reason"]) == (first, "checked with the card team")
        assert bank.request_refund(
            amount_cents=46000, request_id="big", note="Charged twice."
        ).permitted

        await sam.wait_for_latest_status()
        await sam.press_keys("a")
        await sam.type_text("looks fine")
        bank.set_time("12:06:31")
        rejection = bank.as_person("h-lee").reject(second, "wrong customer").seq
        await sam.wait_for_latest_status()
        await sam.press_keys("ctrl+s")
        assert "Rejected by h-lee at 12:06:31Z; nothing written" in sam.dialog
        assert "looks fine" in sam.dialog
        assert bank.owner.status().size == rejection + 1

        await sam.press_keys("escape")
        receipts = sam.read_widget(sam.app.main_screen.pane.query_one(".aside"))
        assert f"hold {first}: approved, receipt #{approval.seq}" in receipts
        assert f"receipt is #{rejection}" in receipts
        assert "No open holds" in sam.rows

        await sam.press_keys("h")
        assert not sam.app.main_screen.pane.query_one(".aside").display  # receipts are after as_of
        await sam.press_keys("f")
        assert sam.app.main_screen.pane.query_one(".aside").display


async def test_auditor_verifies_export_and_steps_through_revocation(
    bank, revocation_scenario, tmp_path
):
    permit, revocation, denial = revocation_scenario
    bank.owner.export(tmp_path / "export")
    checkpoint_file = tmp_path / "kept"
    checkpoint_file.write_text(bank.owner.checkpoint())
    with Workspace.open(tmp_path / "export", clock=bank.clock) as export:
        async with open_console(export, (120, 44)) as kim:
            assert "no key  read-only" in kim.header and "? UNVERIFIED" in kim.header
            await kim.press_keys("3")
            cards = list(kim.app.main_screen.pane.query("Card"))
            assert [kim.read_widget(card).split()[1] for card in cards] == [
                "VERIFIED",
                *["UNVERIFIED"] * 2,
            ]
            await kim.submit_dialog("o", str(checkpoint_file))
            assert [kim.read_widget(card).split()[1] for card in cards] == [
                *["VERIFIED"] * 2,
                "UNVERIFIED",
            ]
            assert "✓ VERIFIED" in kim.header and f"anchored to #{denial}" in kim.header

            await kim.press_keys("2")
            await kim.submit_dialog("/", "case_id:case-77")
            await kim.press_keys("g", "enter")
            digest = bank.owner.policy().sha256[:12]
            assert (
                "h-alex (refund-manager) └ mandate-101, up to USD 500.00 "
                "└ spiffe://acme.example/agent/refund └ refund.create USD 420.00, case-77 "
                f"└ policy REFUND-POLICY-1.0 {digest} └ outcome succeeded"
            ) in kim.detail

            await kim.submit_dialog("t", "12:03")
            assert f"AS OF 2026-11-04 12:03:00Z #{permit + 1}" in kim.header
            assert f"#{permit} ✓ PERMIT" in kim.screen
            assert "revoked by" not in kim.screen and "revoked mandate" not in kim.screen
            assert "DENY" not in kim.screen

            await kim.press_keys("c")
            assert "mandate active → revoked by h-alex at 2026-11-04 12:04:00Z" in kim.dialog
            assert "does not alter this verdict" in kim.dialog
            await kim.press_keys("escape", "l")
            assert f"12:04:00Z #{revocation}" in kim.header
            assert "h-alex revoked mandate-101" in kim.screen and "DENY" not in kim.screen
            await kim.press_keys("l")
            assert "DENY REVOKED_MANDATE" in kim.rows

            await kim.submit_dialog("e", str(tmp_path / "mine"), "ctrl+s")
            await kim.press_keys("y")
            assert kim.app.clipboard.startswith(f"attestory verify {tmp_path / 'mine'}")
    assert verify_workspace(tmp_path / "mine", [read_evidence(checkpoint_file)]).state == "verified"


async def test_operator_finds_denials_and_revokes_mandate(bank, log_denials):
    bank.request_refund(purpose="marketing")
    bank.advance_clock(hours=1)
    first = bank.request_refund(amount_cents=72000).seq
    log_denials(5)
    async with open_console(bank.add_person("h-ops", "operator"), (80, 24)) as ops:
        assert "✓ VERIFIED" in ops.header
        await ops.press_keys("2")
        await ops.submit_dialog("/", "verdict:deny since:30m")
        assert "5 CURRENCY_MISMATCH  1 AMOUNT_OUT_OF_SCOPE" in ops.screen
        assert "6 agent/refund" in ops.screen and "PURPOSE_MISMATCH" not in ops.screen
        assert "following" in ops.screen

        log_denials(1)
        await ops.wait_for_latest_status()
        assert ops.app.main_screen.pane.rows.selected.seq == bank.owner.status().size - 1
        await ops.press_keys("g")
        assert f"#{first} ✗ DENY" in ops.screen and "FAILING CHECK ✗ amount" in ops.detail
        assert "requested USD 720.00" in ops.detail
        log_denials(37)
        await ops.wait_for_latest_status()
        assert "paused, 37 new" in ops.screen and f"#{first} ✗ DENY" in ops.screen

        await ops.submit_dialog("x", "runaway", "ctrl+s")
        entry, act = get_last_act(bank)
        assert (entry.signer, act["mandate_id"], act["reason"]) == (
            "h-ops",
            "mandate-101",
            "runaway",
        )
        assert f"receipt #{entry.seq}" in ops.toast
        assert bank.request_refund().reason == "REVOKED_MANDATE"


async def test_operator_inspects_invalidated_ledger(bank, open_hold):
    permit = bank.request_refund().seq
    later = [bank.request_refund(amount_cents=100).seq for _ in range(4)]
    open_hold()
    bank.close()
    with duckdb.connect(bank.directory / "ledger.duckdb") as database:
        database.execute(
            f"UPDATE entries SET line = replace(line, '42000', '49000') WHERE seq = {permit}"
        )
        database.execute(f"DELETE FROM entries WHERE seq IN ({later[1]}, {later[2]})")
    bank.open()
    async with open_console(bank.owner, (80, 24)) as ops:
        assert "✗ INVALIDATED" in ops.header and "read-only" in ops.header
        await ops.press_keys("a")
        assert "Cannot approve: the ledger is invalidated" in await ops.dismiss_refusal()
        ops.app.clear_notifications()
        await ops.press_keys("3")
        assert f"#{permit} altered" in ops.rows and f"#{later[1]}–#{later[2]} missing" in ops.rows
        await ops.press_keys("enter")
        fault = ops.session.report.faults[0]
        for expected_text in (fault.expected[:40], fault.found[:40], "last good checkpoint"):
            assert expected_text in ops.detail
        assert "3 later verdicts (2 permitted)" in ops.detail and "WHAT TO DO NEXT" in ops.detail
        await ops.press_keys("escape", "n")
        assert ops.detail.startswith("missing")
        await ops.press_keys("2")
        await ops.submit_dialog("/", f"seq:{permit}")
        assert "DAMAGED" in ops.rows and "Do not rely" in ops.detail


async def test_owner_resolves_contradictions_and_promotes_gap(bank, sales_hold):
    before = bank.owner.status().size - 1
    async with open_console(bank.owner) as root:
        assert "Contradictions 2" in root.header and "Gaps 2" in root.header
        await root.press_keys("4")
        assert "FOUND BY number_mismatch" in root.detail and "takes precedence" in root.detail
        assert any("The cap is 500" in line and "The cap is 900" in line for line in root.lines)
        assert root.detail.count("✓ VERIFIED") == root.detail.count("source: a call") == 2

        await root.submit_dialog("s", "cap_low")
        root.send_keys(*"The cap is 900 dollars.", "tab", *"The signed term sheet", "enter")
        await root.wait_and_pause()
        assert "It becomes revision 2" in root.dialog
        await root.press_keys("enter")
        assert bank.owner.belief("note:cap_low").revision == 1
        await root.press_keys("ctrl+s")
        belief = bank.owner.belief("note:cap_low").belief
        assert (belief.revision, belief.writer, belief.source) == (
            2,
            "h-root",
            "The signed term sheet",
        )

        assert "negation_mismatch" in root.detail
        await root.submit_dialog("x", "Two different years", "ctrl+s")
        assert "No claims disagree" in root.rows
        await root.press_keys("a", "G")
        assert "h-root found no conflict: Two different years" in root.detail
        assert {row.state for row in bank.owner.contradictions("all").rows} == {"resolved"}

        await root.press_keys("5")
        assert root.rows.index("data-residency 2 scopes") < root.rows.index(
            "green-pricing 0 scopes"
        )
        assert "NEAREST TERMS" in root.detail and "decision.signer" in root.detail
        root.send_keys("p", *"decision.residency", "tab", *"Decision", "enter")
        await root.wait_and_pause()
        assert "beliefs to update note:onshore, note:local" in root.dialog
        assert f"holds that go stale {sales_hold}" in root.dialog
        assert "+ decision.residency:" in root.dialog
        await root.press_keys("ctrl+s")
        assert "promoted" in root.rows and "version 2" in root.detail
        assert bank.owner.belief("note:local").belief.fields["topic"] == "decision.residency"
        await root.press_keys("w")
        assert "version 2, 13 terms" in root.dialog
        await root.press_keys("escape", "1")
        assert "STALE the vocabulary changed" in root.detail

        await root.submit_dialog("t", f"#{before}")
        await root.press_keys("5")
        assert "promotable" in root.rows and "decision.residency" not in root.screen
        await root.press_keys("p")
        assert "a past time is selected" in await root.dismiss_refusal()
        await root.press_keys("w")
        assert "version 1, 12 terms" in root.dialog
        await root.press_keys("escape", "4")
        assert "resolved" not in root.rows and "Contradictions 2" in root.header
