from attestory.authority.agents import GrantAgent
from tests.memory.helpers import make_note, propose_notes
from tests.tui.driver import open_console


async def test_approver_sees_diff_and_aliases_duplicate(bank, scout):
    propose_notes(scout, make_note("n", "They pay monthly."))
    propose_notes(scout, make_note("n", "They pay [/bold]yearly.\u202e"))
    propose_notes(scout, make_note("m", companies=["Globex Corp"]), companies=["Globex Corp"])
    async with open_console(bank.as_person("h-sam")) as sam:
        assert any("monthly" in line and line.count("statement") == 2 for line in sam.lines)
        assert "[/bold]yearly.<U+202E>" in sam.detail
        await sam.press_keys("s")
        assert "has no similar node" in await sam.dismiss_refusal()
        await sam.submit_dialog("a", "confirmed", "ctrl+s")
        assert "(supersede), receipt" in " ".join(
            sam.read_widget(sam.app.main_screen.pane._receipts_view).split()
        )
        assert "name: Globex name: Globex Corp" in sam.detail and "note:m" in sam.detail
        await sam.submit_dialog("s", "one company", "ctrl+s")
        assert "No open holds" in sam.rows
    assert bank.owner.belief("company:Globex Corp").id == "company:Globex"
    assert bank.owner.belief("note:m").exists


async def test_only_owner_maps_or_declines_gap(bank, sales_hold):
    async with open_console(bank.as_person("h-sam"), (80, 24)) as sam:
        await sam.press_keys("5", "m")
        assert "it needs the owner role" in await sam.dismiss_refusal()
    async with open_console(bank.owner, (80, 24)) as root:
        await root.press_keys("5")
        await root.submit_dialog("m", "decision.singer")
        assert "did you mean decision.signer" in root.dialog
        await root.press_keys("escape", "m", "enter")
        assert "2 beliefs will take the term decision.signer" in root.dialog
        await root.press_keys("ctrl+s", "g")
        await root.submit_dialog("x", "too rare", "ctrl+s")
    assert [row.state for row in bank.owner.gaps().rows] == ["mapped", "declined"]


async def test_comparison_lists_promoted_term(bank, sales_hold):
    past_seq, slug = bank.owner.status().size - 1, bank.owner.gaps().rows[0].slug
    bank.owner.promote(bank.owner.promotion(slug, "new.term", "Decision"))
    async with open_console(bank.owner) as root:
        await root.submit_dialog("t", f"#{past_seq}")
        await root.press_keys("c")
        assert "term new.term in sales/topics did not exist → active" in root.dialog
        assert "→ version 2," in root.dialog and "schema sales" in root.dialog
        assert "decision.signer" not in root.dialog


async def test_supersede_is_held_after_concurrent_change(bank, scout, sales_hold, monkeypatch):
    monkeypatch.setenv("ATTESTORY_TOKEN", bank.tokens["scout"])
    owner_with_token = bank.owner.acting_as(key=bank.get_key("h-root"), token=bank.tokens["scout"])
    async with open_console(owner_with_token) as root:
        await root.press_keys("4")
        await root.submit_dialog("s", "cap_low")
        root.send_keys(*"No cap.", "tab", *"mail", "enter")
        await root.wait_and_pause()
        propose_notes(scout, make_note("cap_low", "The cap is 600 dollars.", supersede=True))
        await root.press_keys("ctrl+s")
        assert "waits in hold" in root.toast
    assert bank.owner.belief("note:cap_low").belief.claim == "The cap is 600 dollars."
    assert bank.owner.queue().holds[-1].proposer == "h-root"


async def test_history_opens_from_receipt_and_palette_with_as_of(bank, scout):
    bank.owner.submit(GrantAgent("spiffe://acme.example/agent/refund", "memory"))
    propose_notes(bank.as_agent(), make_note("n", "First.", companies=[]))
    permit = bank.request_refund(relies_on=["note:n"]).seq
    propose_notes(bank.as_agent(), make_note("n", "Second.", companies=[], supersede=True))
    async with open_console(bank.owner, (120, 44)) as root:
        await root.press_keys("2", "i")
        assert "REVISION 2 supersede current" in root.dialog and "First." in root.dialog
        await root.press_keys("escape", "k", "k")
        assert "note:n revision 1 ◆ since superseded First." in root.detail
        await root.submit_dialog("t", f"#{permit}")
        assert "note:n revision 1 First." in root.detail
        await root.submit_dialog(":", "find a belief")
        await root.type_text("second")
        await root.press_keys("enter")
        assert "no belief matches at the selected time" in root.dialog
        await root.press_keys("escape", "i")
        assert "REVISION 1 create current" in root.dialog and "Second" not in root.screen


async def test_memory_pane_is_refused_without_role(bank, sales_hold):
    async with open_console(bank.as_person("h-alex")) as alex:
        await alex.press_keys("4")
        assert "NOT ALLOWED" in alex.rows and "Contradictions 2" not in alex.header
