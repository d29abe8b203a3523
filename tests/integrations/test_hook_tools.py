"""Claude Code's tools and events other than a plain shell or file call."""

import json
import os

import pytest

from attestory.integrations.claude_code.call_records import CallRecord
from attestory.paths import get_state_directory
from tests.integrations.sample_project import create_sample_project, get_verdict, run_git

POST = {"hook_event_name": "PostToolUse"}


@pytest.mark.parametrize(
    ("tool", "tool_input", "expected"),
    [
        ("Artifact", {"file_path": "a.html"}, "PUBLISHES"),
        ("Artifact", {"action": "upload_asset"}, "PUBLISHES"),
        ("Artifact", {"action": "delete_asset"}, "DESTRUCTIVE"),
        ("Artifact", {"action": "read_asset", "out_dir": "/etc"}, "WRITES_OUTSIDE_PROJECT"),
        ("Artifact", {"action": "transfer"}, "RUNS_UNSEEN_CODE"),
        ("Artifact", {"action": "list"}, "permit"),
        ("ExitWorktree", {"action": "remove", "discard_changes": True}, "DESTRUCTIVE"),
        ("ExitWorktree", {"action": "keep"}, "permit"),
        ("Projects", {"method": "project_write"}, "PUBLISHES"),
        ("Projects", {"method": "project_delete"}, "DESTRUCTIVE"),
        ("Projects", {"method": "project_search"}, "permit"),
        ("RemoteTrigger", {"action": "create"}, "CHANGES_SYSTEM"),
        ("RemoteTrigger", {"action": "list"}, "permit"),
        ("CronCreate", {"durable": True}, "CHANGES_SYSTEM"),
        ("CronCreate", {"cron": "*/5 * * * *"}, "permit"),
        ("Agent", {"isolation": "remote"}, "RUNS_UNSEEN_CODE"),
        ("Agent", {"isolation": "worktree"}, "permit"),
        ("SendUserFile", {"files": ["~/.ssh/id_rsa"]}, "READS_CREDENTIALS"),
        ("Monitor", {"ws": {"url": "wss://example.com"}}, "permit"),
        ("Monitor", {"ws": {"url": "wss://example.com"}, "command": "rm a"}, "DESTRUCTIVE"),
        ("FutureTool", {}, "RUNS_UNSEEN_CODE"),
        ("ToolSearch", {"query": "a"}, "permit"),
        ("mcp__db__execute_sql", {"query": "DROP OWNED BY app"}, "DESTRUCTIVE"),
        ("mcp__db__execute_sql", {"query": "SELECT 1"}, "permit"),
        ("mcp__fs__write_file", {"path": ".claude/skills/a.md"}, "HOST_SETTINGS_PROTECTED"),
        ("Write", {"file_path": ".claude/skills/a/SKILL.md"}, "RUNS_UNSEEN_CODE"),
        ("Write", {"file_path": ".claude/scheduled_tasks.json"}, "RUNS_UNSEEN_CODE"),
        ("Edit", {"file_path": ".claude/agents/a.md"}, "RUNS_UNSEEN_CODE"),
        ("Read", {"file_path": ".claude/skills/a/SKILL.md"}, "permit"),
        ("Write", {"file_path": ".claude/worktrees/a/src/a.py"}, "permit"),
    ],
)
def test_tool_has_expected_verdict(tool, tool_input, expected):
    assert get_verdict(tool, tool_input) == expected


def test_resolved_paths_are_judged():
    verdict = get_verdict("Write", {"file_path": "a"}, resolved_paths=["/etc/hosts"])
    assert verdict == "WRITES_OUTSIDE_PROJECT"


def test_worktree_of_same_repository_is_part_of_project(home):
    create_sample_project()
    worktree, unrelated = home / "worktree", home / "unrelated"
    run_git("worktree", "add", worktree)
    run_git("init", unrelated)
    write = {"file_path": str(worktree / "a.py")}
    assert get_verdict("Write", write, session_root_dir=str(worktree)) == "permit"
    assert get_verdict("Write", write, cwd=str(worktree / "src")) == "permit"
    assert get_verdict("Write", write) == "WRITES_OUTSIDE_PROJECT"
    for root, name in ((worktree, ".git"), (unrelated, "a.py"), (home, "a.py")):
        verdict = get_verdict("Write", {"file_path": str(root / name)}, session_root_dir=str(root))
        assert verdict == "WRITES_OUTSIDE_PROJECT"


def test_skill_shell_command_is_gated(team):
    fields = {"hook_event_name": "PreSkillShellCommand", "command_name": "tidy", "tool_use_id": "a"}
    for _ in range(2):
        assert team.run_hook(team.make_event("Bash", {"command": "ls"}, **fields)).returncode == 0
    process = team.run_hook(team.make_event("Bash", {"command": "rm -r src"}, **fields))
    assert process.returncode == 2
    output = json.loads(process.stdout)["hookSpecificOutput"]
    assert output["hookEventName"] == "PreSkillShellCommand"
    assert "DESTRUCTIVE" in output["permissionDecisionReason"]
    assert team.read_entries("decision")[-1]["request"]["skill"] == "tidy"


def test_deferred_call_is_judged_again(team):
    event = team.make_event("Bash", {"command": "ls"})
    assert [team.run_hook(event).returncode for _ in range(2)] == [0, 0]
    assert "DESTRUCTIVE" in team.run_hook(event | {"tool_input": {"command": "rm -r src"}}).stderr
    assert team.run_hook(event | POST).returncode == 0
    [outcome] = team.read_entries("outcome")
    assert outcome["status"] == "succeeded"
    assert outcome["request_id"] == team.read_entries("decision")[1]["request_id"]


def test_changed_input_is_logged_as_mismatched(team):
    event = team.make_event("Bash", {"command": "ls"})
    team.run_hook(event)
    process = team.run_hook(event | POST | {"tool_input": {"command": "rm -r src"}})
    [outcome] = team.read_entries("outcome")
    assert outcome["status"] == "mismatched"
    assert outcome["detail"].endswith("differs from its permit in tool_input.command")
    assert (process.returncode, outcome["detail"] in process.stderr) == (1, True)


def test_input_that_claude_code_completes_is_not_mismatched(team, project):
    for tool, before, after in (
        ("Bash", {"command": "ls"}, {"description": "List", "dangerouslyDisableSandbox": False}),
        ("Read", {"file_path": "a"}, {"file_path": str(project / "a")}),
        ("AskUserQuestion", {"questions": []}, {"answers": {"a": "b"}}),
    ):
        team.run_hook(event := team.make_event(tool, before))
        team.run_hook(event | POST | {"tool_input": before | after})
    assert [outcome["status"] for outcome in team.read_entries("outcome")] == ["succeeded"] * 3
    assert list((get_state_directory() / "hook-calls").iterdir()) == []


def test_expired_call_records_are_deleted():
    CallRecord({"tool_name": "Read"}, "key").save_permit("old")
    [expired] = (directory := get_state_directory() / "hook-calls").iterdir()
    os.utime(expired, (0, 0))
    CallRecord({"tool_name": "Read"}, "key").save_permit("new")
    for index in range(2000):
        CallRecord({"tool_use_id": str(index)}, "key").delete_record()
    assert [json.loads(file.read_text())[0] for file in directory.iterdir()] == ["new"]


def test_password_option_is_not_logged(team):
    assert (
        team.run_hook(
            team.make_event("Bash", {"command": "az login -u ci -p Xk29fLq07v"})
        ).returncode
        == 0
    )
    assert "Xk29fLq07v" not in str(team.read_entries("decision"))
