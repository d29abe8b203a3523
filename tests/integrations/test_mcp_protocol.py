"""Test the wrapper with JSON-RPC messages that the SDK's client and server never send."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SERVER = ["--name", "notes", "--", sys.executable, Path(__file__).with_name("raw_server.py")]


class Wrapper(subprocess.Popen):
    request_count = 0

    def send_message(self, method, id, **params):
        message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        print(json.dumps(message), file=self.stdin, flush=True)

    def send_request(self, method, id=None, **params):
        self.request_count += 1
        self.send_message(method, id or self.request_count, **params)
        return next(reply for reply in map(json.loads, self.stdout) if "id" in reply)

    def call_echo(self, **arguments):
        reply = self.send_request("tools/call", name="echo", arguments=arguments)
        return (
            reply["error"]["message"] if "error" in reply else reply["result"]["content"][0]["text"]
        )

    def close_and_wait(self):
        self.stdin.close()
        self.wait(30)


@pytest.fixture
def wrapper(team):
    command = team.build_command("mcp", "--wait", 0, "--no-memory", *SERVER)
    with Wrapper(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


def test_tool_changed_during_listing_loses_read_only_hint(wrapper):
    wrapper.send_request("change_once_listed")
    wrapper.call_echo(text="while it changes")
    assert "holding" in wrapper.call_echo(text="after")


def test_client_tool_listing_updates_cache(wrapper):
    assert wrapper.call_echo(text="before") == "before"
    wrapper.send_request("change_silently")
    wrapper.send_request("tools/list")
    assert "holding" in wrapper.call_echo(text="after")


def test_lone_surrogate_is_forwarded_and_outcome_is_logged(team, wrapper):
    assert wrapper.call_echo(text="cut \ud83d") == "cut \ud83d"
    wrapper.close_and_wait()
    assert [outcome["status"] for outcome in team.read_entries("outcome")] == ["succeeded"]


def test_duplicate_pending_request_id_is_rejected(wrapper):
    wrapper.send_message("slow", "twice")
    assert "error" in wrapper.send_request("tools/call", "twice", name="echo", arguments={})
    for _ in range(2):
        assert "result" in wrapper.send_request("ping", "again")
        assert "result" in wrapper.send_request("tools/call", "again", name="echo", arguments={})


def test_arguments_differing_only_in_case_are_rejected(wrapper):
    assert "only in case" in wrapper.call_echo(text="judged", Text="used")
    assert (
        wrapper.call_echo(text="both are the tool's", **{"-a": 1, "-A": 2}) == "both are the tool's"
    )


def test_secret_in_error_is_not_logged(team, wrapper):
    wrapper.call_echo(
        login={"password": "hunter2 and more"}, error="no login with hunter2 and more"
    )
    wrapper.call_echo(text="API_KEY=hunter3", error="hunter3 is unknown")
    wrapper.call_echo(argv=["--password", "hunter4"])
    wrapper.close_and_wait()
    assert "hunter" not in str(team.read_entries("outcome"))
    assert "no login with" in str(team.read_entries("outcome"))
    assert "hunter4" not in str(team.read_entries("decision"))


def test_interrupted_call_is_logged_as_unknown(team, wrapper):
    wrapper.send_message("tools/call", 1, name="echo", arguments={"delegate": True})
    assert json.loads(wrapper.stdout.readline())["method"] == "working"
    wrapper.terminate()
    wrapper.wait(30)
    assert [outcome["status"] for outcome in team.read_entries("outcome")] == ["unknown"]
