"""Install and run `attestory mcp`: the gated proxy, or only the memory tools."""

import json
import os
import signal
import sys
from pathlib import Path
lazy import asyncio

from attestory.authority.agents import GrantAgent
from attestory.errors import BadInput
from attestory.integrations import enrollment
from attestory.integrations.gate_client import (
    GateClient,
    create_workspace_caller,
    open_as_agent,
    read_token,
)
from attestory.integrations.mcp.memory_tools import MemoryTools
from attestory.integrations.mcp.proxy import McpProxy
from attestory.integrations.mcp.stdio import MessageStream, ServerProcess
from attestory.integrations.path_classifier import PathClassifier
from attestory.operations.permits import is_permit_current
from attestory.workspace import Workspace
lazy from attestory.integrations.mcp.memory_server import serve_memory_tools


def serve_mcp(
    requested_location: str | None,
    server: list[str],
    name: str,
    token_file: str | None,
    wait: int,
    *,
    no_memory: bool,
) -> int:
    location, token = enrollment.resolve_location(requested_location), read_token(token_file)
    with open_as_agent(location, token) as workspace:
        if not server:
            asyncio.run(serve_memory_tools(MemoryTools(workspace)))
            return 0
        for signal_number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
        # Duplicate the descriptors, because Python cannot exit while a thread is reading sys.stdin.
        client = MessageStream(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
        gate_client = GateClient(create_workspace_caller(workspace), location, token, wait)
        path_classifier = PathClassifier(str(Path.cwd()), [location, token_file])
        memory = None if no_memory else MemoryTools(workspace)

        def check_permit(request_id: str) -> bool:
            return workspace.call(is_permit_current, request_id)

        relay = McpProxy(
            client, ServerProcess(server), name, gate_client, path_classifier, memory, check_permit
        )
        return int(relay.run_until_closed() != 0)


def check_allow_applied(workspace: Workspace, name: str, allowed: list[str]) -> None:
    rules = workspace.policy().policy.rules if allowed else ""
    if allowed and json.dumps(allowed) not in rules:
        raise BadInput(
            f"the policy already has rules for mcp.{name}.*, so --allow changed nothing; edit "
            f"MAY_BE_DESTRUCTIVE:{name} with `attestory policy show` and `policy set`"
        )


def grant_memory(workspace: Workspace, agent_id: str) -> None:
    [agent] = (agent for agent in workspace.agents() if agent.id == agent_id)
    if "memory" not in agent.grants:
        workspace.submit(GrantAgent(agent_id, "memory"))


def build_client_entry(cli_arguments: list[str]) -> dict[str, object]:
    """Return the entry for an MCP client's settings that runs `attestory mcp`."""
    program, *arguments = enrollment.get_cli_command()
    arguments += ["mcp", *cli_arguments]
    return {"command": program, "args": arguments, "env": enrollment.get_xdg_environment()}
