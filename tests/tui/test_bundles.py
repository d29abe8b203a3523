import json
import shlex

from attestory.bundles.verification import verify_bundle
from attestory.workspace import Workspace
from tests.tui.driver import open_console


async def test_bundle_uses_current_view_and_copies_verify_command(
    bank, revocation_scenario, tmp_path
):
    permit, revocation, _ = revocation_scenario
    bank.owner.export(tmp_path / "export")
    directory = tmp_path / "for the regulator"
    with Workspace.open(tmp_path / "export", clock=bank.clock) as export:
        async with open_console(export, (80, 24)) as kim:
            await kim.press_keys("2")
            await kim.submit_dialog("/", "case_id:case-77")
            kim.session.go_to_entry(revocation)
            await kim.press_keys("ctrl+p")
            await kim.type_text("bundle")
            await kim.press_keys("enter")
            assert "case_id:case-77" in kim.dialog and f"entry #{revocation}" in kim.dialog
            kim.send_keys(*str(tmp_path), "ctrl+s")
            await kim.wait_and_pause()
            assert "not an empty directory" in kim.dialog
            kim.send_keys(*f"/{directory.name}", "ctrl+s")
            await kim.wait_and_pause()
            assert "1 matching entry" in kim.dialog and "attestory verify" in kim.dialog
            await kim.press_keys("y")
            command = shlex.split(kim.app.clipboard)
    assert command[:4] == ["attestory", "verify", str(directory), "--log-key"]
    assert json.loads((directory / "bundle.json").read_text())["matches"] == [permit]
    assert verify_bundle(directory, log_keys=[bank.owner.status().log_key]).state == "verified"
