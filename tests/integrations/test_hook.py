"""Run the hook as a subprocess against a real server."""

import json
import os
import signal
import subprocess
import sys

import pytest

from attestory.client import launch
from attestory.client.discovery import stop_server
from attestory.storage.workspace_lock import WorkspaceLock

READ = ("Read", {"file_path": "README.md"})


def get_denial_message(process):
    hook_output = json.loads(process.stdout)["hookSpecificOutput"]
    assert (process.returncode, hook_output["permissionDecision"]) == (2, "deny")
    assert hook_output["permissionDecisionReason"] in process.stderr
    return process.stderr


def is_silent_permit(process):
    return (process.returncode, process.stdout, process.stderr) == (0, "", "")


def start_hook(command, event):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command, text=True, **pipes)
    process.stdin.write(json.dumps(event))
    process.stdin.close()
    return process


def wait_for_hook(process):
    with process:
        out, err = process.stdout.read(), process.stderr.read()
    return subprocess.CompletedProcess([], process.returncode, out, err)


def test_permit_is_silent_and_outcome_is_logged(team):
    event = team.make_event("Bash", {"command": "curl -H 'Authorization: Bearer abc123def' x"})
    assert is_silent_permit(team.run_hook(event))
    failed = {"hook_event_name": "PostToolUseFailure", "error": "Exit code 6\nprivate output"}
    assert is_silent_permit(team.run_hook(event | failed))
    [outcome] = team.read_entries("outcome")
    assert (outcome["status"], outcome["detail"]) == ("failed", "Exit code 6")
    assert "abc123def" not in str(team.read_entries("decision"))
    unknown = team.run_hook(team.make_event(*READ, hook_event_name="PostToolUse"))
    assert (unknown.returncode, unknown.stdout) == (1, "")


def test_secret_in_error_is_not_logged(team):
    event = team.make_event("mcp__db__connect", {"password": "hunter2"})
    assert is_silent_permit(team.run_hook(event))
    team.run_hook(event | {"hook_event_name": "PostToolUseFailure", "error": "wrong: hunter2"})
    assert [outcome["detail"] for outcome in team.read_entries("outcome")] == ["wrong: [secret]"]


def test_repeated_call_reuses_hold_and_redeems_approval_once(team):
    def run_hook(description, command="rm -rf src"):
        return team.run_hook(
            team.make_event("Bash", {"command": command, "description": description})
        )

    message, hold = get_denial_message(run_hook("Tidy")), team.wait_for_hold()
    assert f"attestory approve {hold.id} " in message
    assert f"hold {hold.id})" in get_denial_message(run_hook("Tidy again"))
    team.owner.approve(hold, "fine")
    assert "holding" in get_denial_message(run_hook("Tidy", "rm -rf src docs"))
    assert is_silent_permit(run_hook("At last"))
    assert "holding" in get_denial_message(run_hook("Once more"))


@pytest.mark.parametrize("resolution", ["approve", "reject", "signal"])
def test_held_call_waits_for_resolution(team, resolution):
    process = start_hook(
        team.build_command("hook"), team.make_event("Bash", {"command": "git push -f"})
    )
    hold = team.wait_for_hold()
    if resolution == "signal":
        process.send_signal(signal.SIGTERM)
        assert "SIGTERM" in get_denial_message(wait_for_hook(process))
    elif resolution == "reject":
        team.owner.reject(hold, "not on main")
        assert "not on main" in get_denial_message(wait_for_hook(process))
    else:
        team.owner.approve(hold, "fine")
        assert is_silent_permit(wait_for_hook(process))


def test_hold_wait_timeout_denies(team):
    process = team.run_hook(team.make_event("Bash", {"command": "rm -r src"}), "--wait", "0.2")
    assert "retry exactly the same call" in get_denial_message(process)


def test_large_and_unusual_arguments_set_no_gate_field(team):
    unusual_arguments = {"ratio": 0.5, "none": None, "cut": "\ud83d", "__entity": {}, "effects": []}
    gate_fields = {"mandate_id": "other", "tenant": "other", "action": "x", "amount_cents": -1}
    write = {"file_path": "a.txt", "content": "é line\n" * 70_000} | unusual_arguments | gate_fields
    assert is_silent_permit(team.run_hook(team.make_event("Write", write)))
    assert len(str(team.read_entries("decision"))) < 4000
    assert "holding" in get_denial_message(
        team.run_hook(team.make_event("Write", write | {"file_path": "/etc/a"}))
    )


@pytest.mark.parametrize("text", ["", '{"tool_name":', "[]", '{"hook_event_name": "PreToolUse"}'])
def test_bad_input_is_denied(team, text):
    assert "the hook's input" in get_denial_message(team.run_hook(text))


def test_invalid_settings_are_denied(team):
    assert "--typo" in get_denial_message(team.run_hook(team.make_event(*READ), "--typo"))
    assert "no workspace" in get_denial_message(
        team.run_hook(team.make_event(*READ), "-w", team.directory / "no")
    )
    team.files["code"].write_text("att_unknown\n")
    assert "UNKNOWN_WORKLOAD" in get_denial_message(team.run_hook(team.make_event(*READ)))
    team.files["code"].unlink()
    assert "No such file" in get_denial_message(team.run_hook(team.make_event(*READ)))


def test_broken_installation_denies(team, tmp_path, monkeypatch):
    (tmp_path / "hmac.py").write_text("raise ImportError('half upgraded')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    process = team.run_hook(team.make_event(*READ))
    assert (process.returncode, "half upgraded" in process.stderr) == (2, True)


def test_server_hang_or_exit_denies(team):
    team.close()
    short_timeout_program = (
        "import sys; from attestory.integrations.claude_code import hook; "
        "hook.TIMEOUT_SECONDS = 0.5; hook.main(sys.argv[1:])"
    )
    with (
        WorkspaceLock.acquire_blocking(team.directory),
        launch.create_listener(team.directory) as listener,
    ):
        hook_process = start_hook(team.build_command("hook"), team.make_event(*READ))
        listener.accept()[0].close()
        assert "could not decide" in get_denial_message(wait_for_hook(hook_process))
        command = [sys.executable, "-c", short_timeout_program, *team.build_command("hook")[4:]]
        assert "no answer came in time" in get_denial_message(
            wait_for_hook(start_hook(command, team.make_event(*READ)))
        )


def test_stopped_server_is_started_and_corrupt_ledger_denies(team):
    team.close()
    try:
        assert is_silent_permit(team.run_hook(team.make_event(*READ)))
        stop_server(team.directory)
        os.truncate(team.directory / "ledger.duckdb", 100)
        assert "could not decide" in get_denial_message(team.run_hook(team.make_event(*READ)))
    finally:
        stop_server(team.directory)


def test_hook_imports_no_slow_module(team, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = team.run_hook(team.make_event("Bash", {"command": "ls"}))
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "json" in imported
    assert not imported & {"typer", "msgspec", "duckdb", "cryptography", "http.client", "ssl"}


def test_parser_is_loaded_only_for_shell_commands(team, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    assert "tree_sitter" not in team.run_hook(team.make_event(*READ)).stderr
    import_log = team.run_hook(team.make_event("Bash", {"command": "ls"})).stderr
    assert "tree_sitter_bash" in import_log
    assert "importlib.resources" not in import_log
