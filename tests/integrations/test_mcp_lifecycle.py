"""The wrapper's tool cache, multi round-trip calls and the server's process group."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from attestory.authority.mandates import RevokeMandate
from attestory.integrations.mcp import continuations
from attestory.integrations.mcp.continuations import Continuations, Permit
from tests.integrations.test_mcp_protocol import SERVER, Wrapper, wrapper

__all__ = ["wrapper"]

ACCEPTED = {"action": "accept", "content": {"choice": "blue"}}
QUESTION = {"method": "elicitation/create", "params": {"message": "Which?"}}
ROUNDS = [
    {"inputRequests": {"1": QUESTION}, "requestState": "state-1"},
    {"inputRequests": {"2": QUESTION}},
]
FIRST_RETRY = {"inputResponses": {"1": ACCEPTED}, "requestState": "state-1"}


@pytest.mark.parametrize("hints", [{"ttlMs": 0}, {"ttlMs": 20}, {"ttlMs": -1}, {"ttlMs": "9"}, {}])
def test_stale_read_only_mark_is_not_used(wrapper, hints):
    wrapper.send_request("set_cache_hints", **hints)
    assert wrapper.call_echo(text="before") == "before"
    wrapper.send_request("change_silently")
    time.sleep(0.02)
    assert "holding" in wrapper.call_echo(text="after")


@pytest.mark.parametrize(("hints", "announces"), [({"ttlMs": 600_000}, False), ({}, True)])
def test_fresh_tool_list_is_fetched_once(wrapper, hints, announces):
    wrapper.send_request("initialize", tools={"listChanged": announces})
    wrapper.send_request("set_cache_hints", **hints)
    assert [wrapper.call_echo(text=text) for text in "ab"] == ["a", "b"]
    assert wrapper.send_request("get_list_count")["result"]["count"] == 1


def call_tool(wrapper, text="done", **params):
    arguments = {"rounds": ROUNDS, "text": text}
    result = wrapper.send_request("tools/call", name="echo", arguments=arguments, **params)[
        "result"
    ]
    return result["content"][0]["text"] if "content" in result else result["resultType"]


@pytest.fixture
def suspended_wrapper(team, wrapper):
    """A wrapper whose approved call of a destructive tool waits for its first answer."""
    wrapper.send_request("change_silently")
    assert "holding" in call_tool(wrapper)
    team.owner.approve(team.wait_for_hold(), "expected")
    assert call_tool(wrapper) == "input_required"
    return wrapper


def test_all_rounds_use_one_approval_once(team, suspended_wrapper):
    assert call_tool(suspended_wrapper, **FIRST_RETRY) == "input_required"
    assert call_tool(suspended_wrapper, inputResponses={"2": ACCEPTED}) == "done"
    assert [receipt["decision"] for receipt in team.read_entries("decision")] == ["HOLD", "PERMIT"]
    assert "holding" in call_tool(suspended_wrapper, **FIRST_RETRY)
    assert "holding" in call_tool(suspended_wrapper, inputResponses={"2": ACCEPTED})
    suspended_wrapper.close_and_wait()
    outcomes = team.read_entries("outcome")
    assert [o["status"] for o in outcomes] == [*["needs_input", "started"] * 2, "succeeded"]
    assert outcomes[1]["detail"] == "round 2, answers: 1"


async def test_sdk_client_and_server_need_one_approval_for_two_questions(team):
    async def answer_question(_, params):
        return ElicitResult(action="accept", content={"choice": params.message.upper()})

    server = [*SERVER[:-1], Path(__file__).with_name("booking_server.py")]
    program, *arguments = team.build_command("mcp", "--wait", 0, "--no-memory", *server)
    parameters = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
    async with Client(parameters, elicitation_callback=answer_question) as client:
        assert (await client.call_tool("book", {"flight": "X1"})).is_error
        team.owner.approve(team.wait_for_hold(), "expected")
        result = await client.call_tool("book", {"flight": "X1"})
        assert result.content[0].text == "X1: SEAT ON DATE"
        assert (await client.call_tool("book", {"flight": "X1"})).is_error
    assert [r["decision"] for r in team.read_entries("decision")] == ["HOLD", "PERMIT", "HOLD"]
    assert [o["status"] for o in team.read_entries("outcome")].count("needs_input") == 2


def test_other_calls_cannot_use_permit(team, suspended_wrapper):
    assert "holding" in call_tool(suspended_wrapper)
    assert "holding" in call_tool(suspended_wrapper, "other arguments", **FIRST_RETRY)
    for change in (
        {"requestState": "other"},
        {"requestState": None},
        {"inputResponses": {}},
        {"inputResponses": {"1": ACCEPTED, "2": ACCEPTED}},
    ):
        assert "holding" in call_tool(suspended_wrapper, **FIRST_RETRY | change)
    answer = {"action": "accept", "content": {"path": str(team.files["mcp"])}}
    retry = FIRST_RETRY | {"inputResponses": {"1": answer}}
    assert "GATE_PROTECTED" in call_tool(suspended_wrapper, **retry)
    assert call_tool(suspended_wrapper, **FIRST_RETRY) == "input_required"


def test_revocation_stops_suspended_call(team, suspended_wrapper):
    team.owner.submit(RevokeMandate(team.read_entries("decision")[-1]["mandate_id"], "incident"))
    assert "REVOKED_MANDATE" in call_tool(suspended_wrapper, **FIRST_RETRY)


def test_continuation_has_round_limit_and_timeout(monkeypatch):
    pending, request, state = Continuations(), {"tool": "poll"}, {"requestState": "s"}
    pending.add_continuation(request, Permit("id"), state)
    assert pending.take_permit(request, state) == Permit("id", 2)
    pending.add_continuation(request, Permit("id", continuations.MAX_ROUND_COUNT), state)
    assert pending.take_permit(request, state) is None
    monkeypatch.setattr(continuations, "TIMEOUT_SECONDS", 0)
    pending.add_continuation(request, Permit("id"), state)
    assert pending.take_permit(request, state) is None


@pytest.mark.parametrize(
    "signal_number", [None, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL]
)
def test_server_process_group_exits_with_wrapper(team, signal_number):
    server = (
        "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN);"
        "print('{}', flush=True); time.sleep(90)"
    )
    script = f"{shlex.join([sys.executable, '-c', server])}; true"
    command = team.build_command("mcp", "--no-memory", *SERVER[:3], "sh", "-c", script)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with Wrapper(command, text=True, **pipes) as process:
        assert json.loads(process.stdout.readline()) == {}
        if signal_number:
            process.send_signal(signal_number)
        # The server inherits stderr, so this times out if it outlives the wrapper.
        process.communicate(timeout=45)
