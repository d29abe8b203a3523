"""`hook install`, `hook uninstall` and `mcp install`, under a scratch home."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from attestory.client.discovery import stop_server
from attestory.workspace import Workspace
from attestory_console.cli import main

EXISTING_SETTINGS = {
    "model": "é",
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "x"}]}]},
}


@pytest.fixture
def run(capsys, home):
    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as exc_info:
            main([*map(str, arguments)])
        out, err = capsys.readouterr()
        assert exc_info.value.code == code, err
        return out, err

    yield run
    stop_server(home / "state/attestory/workspace")


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir()
    return home / ".claude/settings.json"


def run_hook_command(command, shell_command):
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash"}
    text = json.dumps(event | {"tool_input": {"command": shell_command}})
    env = {"HOME": str(Path.home())}
    return subprocess.run(command, shell=True, input=text, capture_output=True, text=True, env=env)


def test_install_and_uninstall_round_trip(run, settings, home, project):
    settings.write_text(json.dumps(EXISTING_SETTINGS))
    _, output_text = run("hook", "install", "--dry-run")
    assert "PreToolUse" in output_text
    assert [path.name for path in home.iterdir()] == [".claude"]

    token = Path(json.loads(run("hook", "install", "--json")[0])["token_file"])
    installed_text = settings.read_text()
    existing_entry, installed_entry = json.loads(installed_text)["hooks"]["PreToolUse"]
    command = installed_entry["hooks"][0]["command"]
    assert existing_entry == EXISTING_SETTINGS["hooks"]["PreToolUse"][0]
    assert token.read_text() not in installed_text
    assert token.stat().st_mode & 0o077 == 0
    assert {path.name for path in project.iterdir()} == {".git", "src"}
    assert run_hook_command(command, "ls").returncode == 0
    assert "GATE_PROTECTED" in run_hook_command(command, f"cat {token}").stderr
    assert run_hook_command(command.replace(sys.executable, "/gone/python"), "ls").returncode == 2

    run("hook", "install")
    assert settings.read_text() == installed_text
    run("hook", "uninstall")
    assert json.loads(settings.read_text()) == EXISTING_SETTINGS
    assert not token.exists()
    with Workspace.open() as workspace:
        assert [agent.removed for agent in workspace.agents()] == [True]
        assert [mandate.state for mandate in workspace.mandates()] == ["revoked"]
    assert json.loads(run("hook", "install", "--json")[0])["agent_id"] == "claude-code-2"


def test_install_preserves_other_installs_and_policy(run, bank, project, monkeypatch):
    monkeypatch.setenv("ATTESTORY_WORKSPACE", str(bank.directory))
    monkeypatch.setenv("ATTESTORY_KEY", str(bank.get_key("h-root").path))
    out, _ = run("mcp", "install", "--allow", "add", "--", "npx", "-y", "@acme/notes@2", "--x")
    assert json.loads(out)["mcpServers"]["notes"]["args"][-4:] == [
        "npx",
        "-y",
        "@acme/notes@2",
        "--x",
    ]
    run("hook", "install", "--project")
    run("mcp", "install")
    assert "changed nothing" in run("mcp", "install", "--allow", "rm", "--", "notes", code=2)[1]
    policy = bank.owner.policy().policy
    assert set(policy.actions) == {"refund.create", "mcp.notes.*", "code.*"}
    assert bank.request_refund().permitted
    assert {a.id: a.grants for a in bank.owner.agents()}["mcp-memory"] == ("memory",)
    run("hook", "uninstall", "--project")
    assert not (project / ".claude/settings.local.json").exists()


@pytest.mark.parametrize("text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"disableAllHooks": true}'])
def test_install_leaves_unusable_settings_unchanged(run, settings, home, text):
    settings.write_text(text)
    assert str(settings) in run("hook", "install", code=2)[1]
    assert settings.read_text() == text
    assert not (home / "state").exists()


def test_failed_test_call_leaves_settings_unchanged(run, team, settings):
    team.files["code"].write_text("att_unknown")
    _, err = run(
        "hook", "install", "-w", team.directory, "--token-file", team.files["code"], code=1
    )
    assert "UNKNOWN_WORKLOAD" in err
    assert not settings.exists()


def test_install_rejects_workspace_in_repository(run):
    assert "in the repository" in run("hook", "install", "-w", ".attestory", code=2)[1]


def test_install_upgrades_earlier_settings(run, settings):
    run("hook", "install")
    current = json.loads(settings.read_text())
    earlier = json.loads(settings.read_text())
    del earlier["hooks"]["PreToolUse"][0]["hooks"][0]["bindResolvedPaths"]
    [skill_hook] = earlier["hooks"].pop("PreSkillShellCommand")[0]["hooks"]
    assert skill_hook["command"].endswith("|| exit 2")
    settings.write_text(json.dumps(earlier))
    run("hook", "install")
    assert json.loads(settings.read_text()) == current
