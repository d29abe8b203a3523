from tests.tui.driver import open_console


async def test_pane_and_header_show_anchor_status(bank, tmp_path):
    for name in ("vault", "share"):
        bank.owner.add_anchor(str(tmp_path / name), off_machine=True)
    bank.request_refund()
    (tmp_path / "share").rename(tmp_path / "unmounted")
    async with open_console(bank.owner) as console:
        await console.press_keys("3", "v")
        assert "anchored to #8, 1 not yet" in console.header
        await console.press_keys("p")
        assert "anchored to #9" in console.header and "not yet" not in console.header
        assert "✓ vault: to #9, seen" in console.detail
        assert "? share: to #8" in console.detail and "unreachable:" in console.detail
        assert "1 of 2 anchors" in console.toast


async def test_copy_key_copies_checkpoint_or_entry_by_pane(bank):
    async with open_console(bank.owner) as console:
        await console.press_keys("3", "y")
        assert console.app.clipboard == bank.owner.checkpoint()
        await console.press_keys("2", "g", "y")
        assert console.app.clipboard == bank.owner.explain("@0").line
