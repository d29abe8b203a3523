"""Escaping, truncation, stray input and concurrent changes on the console's screens."""

from attestory import Workspace
from attestory.paths import LEDGER_FILE
from tests.memory.helpers import make_batch, make_note, propose_notes
from tests.tui.driver import open_console

CONTROL_TEXT = "a\u200bb\u202ec\x1b[31md"
ESCAPED = "a<U+200B>b<U+202E>c<U+001B>[31md"


async def test_hidden_characters_are_escaped_and_copied_unchanged(bank, open_hold):
    held = open_hold(
        note=CONTROL_TEXT, **{f"k{CONTROL_TEXT}": "line\nIF YOU APPROVE nothing happens"}
    )
    stored = bank.owner.explain(f"@{held}").line
    async with open_console(bank.owner) as console:
        assert f"note: {ESCAPED}" in console.detail and "6 hidden characters" in console.detail
        assert "┃ IF YOU APPROVE nothing happens" in console.screen
        await console.press_keys("r", "G")
        assert "a<U+200B>b<U+202E>c\\u001b" in console.dialog
        await console.press_keys("y", "escape")
        assert console.app.clipboard == stored and "\u202e" in stored
        bank.as_person("h-lee").reject(held, CONTROL_TEXT)
        await console.wait_for_latest_status()
        await console.press_keys("2")
        assert ESCAPED in console.detail
        assert not set("\u200b\u202e\x1b") & set(console.screen)


async def test_markup_is_literal_in_lists_details_titles_and_toasts(bank, open_hold):
    held = open_hold(request_id="[/", note="x [b + [@click=app.quit]y[/]")
    async with open_console(bank.owner) as console:
        assert f"Hold {held} [/," in console.screen
        assert "x [b + [@click=app.quit]y[/]" in console.detail
        await console.submit_dialog("a", "[/ x [b +", "ctrl+s")
        await console.wait_for_latest_status()
        await console.press_keys("2", "z")
        await console.submit_dialog("/", '"[/ x [b +"')
        assert f"approved hold {held}: [/ x [b +" in console.rows
        assert '/ "[/ x [b +"' in console.screen
        console.app.notify(f"[/ x [b + {CONTROL_TEXT}")
        await console.wait_and_pause()
        assert console.read_widget(console.app.screen.query_one("Toast")) == f"[/ x [b + {ESCAPED}"


async def test_truncation_is_marked_and_full_text_is_available(bank, open_hold):
    open_hold(note="fine " * 180 + "WIRE-IT-ALL")
    async with open_console(bank.owner) as console:
        assert "… [511 more]" in console.detail and "Press r for the full text" in console.detail
        await console.press_keys("r", "G")
        assert "WIRE-IT-ALL" in console.dialog


async def test_key_repeat_or_stray_typing_records_no_vote(bank, open_hold):
    open_hold()
    size = bank.owner.status().size
    async with open_console(bank.owner) as console:
        for keys in (["enter"] * 8, ["a"] * 8, ["ctrl+s"] * 8, "a fix is out", "x marks it"):
            console.send_keys(*keys, *["enter"] * 4)
            await console.wait_and_pause()
            assert bank.owner.status().size == size
            await console.press_keys("escape")
        await console.press_keys("a", "ctrl+s")
        assert "Give a reason first" in console.dialog and bank.owner.status().size == size
        console.send_keys(*"ok", *["ctrl+s"] * 8)
        await console.wait_and_pause()
        assert bank.owner.status().size == size + 1


async def test_marks_and_cursor_follow_holds_when_rows_change(bank, open_hold):
    rejected, first_marked, skipped, second_marked, last = (open_hold(46000 + n) for n in range(5))
    async with open_console(bank.as_person("h-sam")) as console:
        await console.press_keys("j", "space", "j", "space")
        bank.as_person("h-lee").reject(rejected, "no")
        new_hold = open_hold(49000)
        await console.wait_for_latest_status()
        assert "USD 490.00" in console.rows and "▸ refund.create USD 460.04" in console.rows
        assert [line.count("■ refund") for line in console.lines].count(1) == 2
        await console.press_keys("x")
        assert f"#{first_marked} refund.create USD 460.01" in console.dialog
        assert f"#{second_marked} refund.create USD 460.03" in console.dialog
        assert "Total USD 920.04" in console.dialog and "case_id=case-77" in console.dialog
        await console.submit_dialog("n", "o", "ctrl+s")
    assert [row.id for row in bank.owner.queue().holds] == [skipped, last, new_hold]


async def test_hidden_characters_are_escaped_in_input_fields(bank, scout):
    propose_notes(
        scout,
        make_note("yes", f"It is approved. {CONTROL_TEXT}"),
        make_note("no", f"It is not approved. {CONTROL_TEXT}"),
    )
    async with open_console(bank.owner) as console:
        await console.press_keys("4")
        await console.submit_dialog("s", "note:yes")
        assert "New claim" in console.dialog and ESCAPED in console.dialog
        assert not set("\u200b\u202e\x1b") & set(console.screen)


async def test_signed_entry_shows_statement(bank, tmp_path):
    (tmp_path / "cases.csv").write_text("case_id,state\nc1,disputed\n")
    bank.owner.set_records(tmp_path / "cases.csv")
    async with open_console(bank.owner) as console:
        await console.press_keys("2")
        assert "WHAT WAS SIGNED" in console.detail and '"state":"disputed"' in console.detail


async def test_held_item_shows_tenant(bank, scout):
    for claim in ("Old.", "New."):
        bank.owner.ingest(
            make_batch(make_note("n", claim), companies=["Globex"]), apply=True, tenant="bank-a"
        )
    async with open_console(bank.as_person("h-lee")) as console:
        assert console.detail.count("tenant bank-a") == 2
        await console.press_keys("a")
        assert "A near-duplicate" not in console.dialog


async def test_forbidden_pane_hides_bindings(bank):
    async with open_console(bank.as_person("h-lee")) as console:
        await console.press_keys("2")
        assert "NOT ALLOWED" in console.screen and "next denial" not in console.screen


async def test_unreadable_ledger_reports_unknown_verdict_count(bank, tmp_path):
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy" / LEDGER_FILE).write_bytes(b"not a database" * 1000)
    with Workspace.open(tmp_path / "copy", embed=True) as copy:
        async with open_console(copy) as console:
            await console.press_keys("3")
            assert "Unknown, since no entry can be read" in console.detail


async def test_unreadable_ledger_header_omits_key_status(bank, tmp_path):
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy" / LEDGER_FILE).write_bytes(b"not a database" * 1000)
    with Workspace.open(tmp_path / "copy", key=bank.get_key("h-sam"), embed=True) as copy:
        async with open_console(copy) as console:
            assert "read-only" in console.header
            assert "key" not in console.header and "anchored" not in console.header


async def test_header_distinguishes_unknown_key_from_no_key(bank):
    async with open_console(bank.as_person("stranger")) as console:
        assert "unknown key  read-only" in console.header


async def test_small_screen_shows_evidence_is_local(bank):
    async with open_console(bank.owner, (80, 24)) as console:
        await console.press_keys("3")
        assert "machine only)" in console.screen


async def test_memory_hold_changed_during_dialog_is_not_signed(bank, scout):
    propose_notes(scout, make_note("n", "First."))
    propose_notes(scout, make_note("n", "Second."))
    async with open_console(bank.as_person("h-sam")) as console:
        await console.press_keys("a")
        propose_notes(scout, make_note("n", "Third.", supersede=True))
        await console.wait_for_latest_status()
        await console.submit_dialog("o", "k", "ctrl+s")
        assert "changed after you looked at it; nothing written" in console.dialog
    assert scout.belief("note:n").belief.claim == "Third."
