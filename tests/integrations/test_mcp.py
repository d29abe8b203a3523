"""The wrapper, between the official SDK's client and a real server process."""

import asyncio
import json
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from msgspec.structs import replace

from attestory.authority.agents import GrantAgent
from attestory.policy.document import ActionSpec

SERVER = ["--name", "notes", "--", sys.executable, Path(__file__).with_name("notes_server.py")]
SCHEMA = Path(str(files("attestory.fixtures") / "sales/schema.yaml"))


def create_client(team, *extra_arguments, mode="auto"):
    program, *arguments = team.build_command("mcp", *extra_arguments)
    env = {
        **os.environ,
        "ATTESTORY_TOKEN": "att_other",
        "ATTESTORY_KEY": str(team.get_key("h-root").path),
    }
    return Client(StdioServerParameters(command=program, args=arguments, env=env), mode=mode)


async def call_tool(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return result.is_error, result.content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_tool_runs_only_with_permit(team, project, mode):
    async with create_client(team, "--wait", 0, *SERVER, mode=mode) as client:
        measured = await call_tool(client, "measure", text="é" * 500_000, ratio=0.5, action="x")
        assert measured == (False, "500000 0.5 None")
        assert await call_tool(client, "measure", text="", ratio=None) == (False, "0 None None")
        assert len((await client.list_tools()).tools) == 4
        assert (await client.read_resource("notes://first")).contents[0].text == "a resource"
        assert (await call_tool(client, "fail"))[0]
        assert (
            "GATE_PROTECTED" in (await call_tool(client, "measure", text=str(team.files["mcp"])))[1]
        )

        is_error, reason = await call_tool(client, "erase", name="a")
        hold = team.wait_for_hold()
        assert is_error
        assert f"attestory approve {hold.id} " in reason
        assert f"hold {hold.id})" in (await call_tool(client, "erase", name="a"))[1]
        assert not (project / "erased").exists()
        team.owner.approve(hold, "fine")
        assert await call_tool(client, "erase", name="a") == (False, "erased")

        team.owner.revoke_mandate("wrapper-mandate")
        assert "REVOKED_MANDATE" in (await call_tool(client, "measure", text=""))[1]
    assert (project / "erased").read_text() == "a"
    outcomes = [outcome["status"] for outcome in team.read_entries("outcome")]
    assert sorted(outcomes) == ["failed", "succeeded", "succeeded", "succeeded"]


async def test_held_call_is_concurrent_and_cancellable(team, project):
    policy = team.owner.policy().policy
    rule = """@id("TOO_CURIOUS") forbid (principal, action == Action::"mcp.notes.measure", resource)
              when { context.request.arg_text == "salary" };"""
    actions = {"mcp.notes.measure": ActionSpec(fields={"arg_text": "string"})}
    team.owner.set_policy(
        replace(policy, rules=policy.rules + rule, actions=policy.actions | actions)
    )
    async with create_client(team, *SERVER) as client:
        cancelled_task = asyncio.create_task(call_tool(client, "erase", name="abandoned"))
        hold = await asyncio.to_thread(team.wait_for_hold)
        cancelled_task.cancel()
        await asyncio.wait([cancelled_task])
        assert "TOO_CURIOUS" in (await call_tool(client, "measure", text="salary"))[1]
        team.owner.approve(hold, "too late")

        pending_task = asyncio.create_task(call_tool(client, "erase", name="b"))
        hold = await asyncio.to_thread(team.wait_for_hold)
        assert await call_tool(client, "recall") == (False, "the server's own")
        team.owner.approve(hold, "fine")
        assert await pending_task == (False, "erased")
    assert (project / "erased").read_text() == "b"


@pytest.mark.parametrize("server_arguments", [[], SERVER], ids=["alone", "beside a server"])
async def test_memory_tools_use_agent_identity(team, server_arguments):
    team.owner.set_schema(SCHEMA)
    team.owner.ingest(SCHEMA.with_name("notes.yaml"), apply=True, tenant="another")
    recall = "attestory_recall" if server_arguments else "recall"
    facts = {"source": "a call", "declare": {"company": [{"name": "Initech"}]}}
    async with create_client(team, *server_arguments) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools.keys() >= {"propose", recall, "explain", "known_gaps", "subgraph"}
        assert "decision.budget" in tools["propose"].description
        assert '"create"' not in (await call_tool(client, "propose", **facts))[1]
        team.owner.submit(GrantAgent("wrapper", "memory"))
        assert json.loads((await call_tool(client, "propose", **facts))[1])["counts"]["create"] == 1
        assert json.loads((await call_tool(client, recall, kind="company"))[1])["total"] == 1
        assert "a call" in (await call_tool(client, "explain", id="company:Initech"))[1]
        assert (
            "company:Initech"
            in (await call_tool(client, "subgraph", question="Who is Initech?"))[1]
        )
        assert json.loads((await call_tool(client, "known_gaps"))[1])["rows"] == []
        assert (await call_tool(client, recall, tenant="another"))[0]


def test_malformed_messages_reach_no_tool_and_crash_is_logged(team, project):
    def make_message(id, method, **params):
        return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}

    erase = make_message(2, "tools/call", name="erase", arguments={"name": "a"})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        team.build_command("mcp", "--wait", 0, *SERVER), text=True, **pipes
    ) as wrapper:

        def send_request(payload):
            print(
                payload if isinstance(payload, str) else json.dumps(payload),
                file=wrapper.stdin,
                flush=True,
            )
            return json.loads(wrapper.stdout.readline())

        client_info = {"protocolVersion": "2025-06-18", "clientInfo": {"name": "a", "version": "1"}}
        assert "result" in send_request(
            make_message(1, "initialize", capabilities={}, **client_info)
        )
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=wrapper.stdin)
        for malformed in (
            [erase],
            erase | {"id": None},
            erase | {"Method": "ping"},
            "{",
            erase | {"params": [1]},
        ):
            assert "error" in send_request(malformed)
        assert send_request(json.dumps(erase)[:-1] + ', "method": "ping"}')["result"] == {}
        crash = make_message(3, "tools/call", name="fail", arguments={"crash": True})
        assert "ended" in send_request(crash)["error"]["message"]
        assert wrapper.wait(30) == 1
    assert not (project / "erased").exists()
    assert [outcome["status"] for outcome in team.read_entries("outcome")] == ["unknown"]
