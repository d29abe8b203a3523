import json
import subprocess
import sys
from datetime import UTC, datetime
from itertools import count

import pytest

from attestory.fixtures.scenario import Scenario
from attestory.integrations import enrollment
from attestory.integrations.starter_policy import (
    build_mcp_policy,
    load_coding_policy,
    merge_starter_policy,
)


@pytest.fixture(autouse=True)
def project(tmp_path, home, monkeypatch):
    directory = tmp_path / "project"
    (directory / ".git").mkdir(parents=True)
    (directory / "src").mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(directory))
    return directory


class Team(Scenario):
    """One workspace with a coding agent and a wrapped server, `notes`."""

    def enrol_agents(self):
        self.owner.set_policy(
            merge_starter_policy(load_coding_policy(), build_mcp_policy("notes", ["fail"]))
        )
        self.files = {name: self.key_directory / f"{name}.token" for name in ("code", "mcp")}
        enrollment.enroll_agent(self.owner, self.files["code"], "coder", "code.*")
        enrollment.enroll_agent(self.owner, self.files["mcp"], "wrapper", "mcp.notes.*")
        self._calls = count()

    def make_event(self, tool, arguments, **changes):
        return {
            "hook_event_name": "PreToolUse",
            "session_id": f"session-{next(self._calls)}",
            "tool_use_id": f"toolu_{next(self._calls)}",
            "tool_name": tool,
            "tool_input": arguments,
        } | changes

    def build_command(self, name, *extra_arguments):
        token = self.files["code" if name == "hook" else name]
        arguments = [name, "-w", self.directory, "--token-file", token, *extra_arguments]
        return [sys.executable, "-m", "attestory_console.cli", *map(str, arguments)]

    def run_hook(self, event, *extra_arguments):
        text = event if isinstance(event, str) else json.dumps(event)
        command = self.build_command("hook", "--wait", "0", *extra_arguments)
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)

    def read_entries(self, entry_type):
        self.owner.export(directory := self.key_directory / f"export-{next(self._calls)}")
        lines = map(json.loads, (directory / "entries.jsonl").read_text().splitlines())
        return [entry["body"] for entry in lines if entry["type"] == entry_type]

    def wait_for_hold(self):
        status = self.owner.status()
        for _ in range(60):
            if rows := self.owner.queue().holds:
                return rows[0]
            self.owner.await_change(status.version, 1)
            status = self.owner.status()
        raise AssertionError("nothing was held")


@pytest.fixture
def team(tmp_path, project):
    with Team(tmp_path / "team", tmp_path / "keys", datetime.now(UTC)) as scenario:
        scenario.enrol_agents()
        yield scenario
