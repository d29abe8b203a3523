"""The `mcp` command: proxy an MCP server through the gate, and expose memory as MCP tools."""

import json
import shlex
from typing import Annotated

from typer import Argument, Option

from attestory.errors import BadInput
from attestory.integrations import (
    DEFAULT_WAIT_SECONDS,
    build_client_entry,
    build_mcp_policy,
    check_allow_applied,
    derive_server_name,
    get_token_path,
    grant_memory,
    serve_mcp,
)
from attestory_console.cli import enrollment as enrolling
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command


@command
def mcp(
    session: Session,
    words: Annotated[list[str] | None, Argument(metavar="[install] [-- COMMAND...]")] = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="Actions are mcp.NAME.TOOL. Default: from COMMAND."),
    ] = None,
    token_file: Annotated[
        str | None, Option(metavar="FILE", help="The agent's token. Default: $ATTESTORY_TOKEN.")
    ] = None,
    wait: enrolling.Wait = DEFAULT_WAIT_SECONDS,
    no_memory: Annotated[
        bool, Option("--no-memory", help="Expose only the server's own tools.")
    ] = False,
    allow: Annotated[
        list[str] | None,
        Option(metavar="TOOL", help="With install: a tool that needs no approval. Repeatable."),
    ] = None,
    no_passphrase: options.NoPassphrase = False,
    yes: enrolling.Yes = False,
    dry_run: enrolling.DryRun = False,
) -> int:
    """Run the MCP server COMMAND behind the gate, and add the memory tools.

    With no COMMAND, serve only the memory tools. `mcp install -- COMMAND...` creates any missing
    workspace, key, agent, policy and mandate, and prints the configuration for your MCP client.
    """
    is_install = (words or [])[:1] == ["install"]
    server = (words or [])[is_install:]
    if no_memory and not server:
        raise BadInput("--no-memory leaves no tools; give a server's command after --")
    name = derive_server_name(server or ["memory"], name)
    if is_install:
        if token_file:
            raise BadInput("install creates an agent and its token; omit --token-file")
        starter = build_mcp_policy(name, allow or ()) if server else None
        setup = enrolling.plan_enrollment(session, starter, None, no_passphrase=no_passphrase)
        token = get_token_path(setup.location, f"mcp {name}")
        enrolling.print_plan(list(setup.describe_steps(f"mcp-{name}", token)))
        if not dry_run:
            enrolling.require_confirmation(yes=yes)
            agent_id = setup.apply_steps(f"mcp-{name}", token)
            check_allow_applied(session.workspace, name, allow or [])
            if not server:
                grant_memory(session.workspace, agent_id)
                if not session.workspace.schemas():
                    output.print_note("Memory needs a schema: attestory schema set FILE")
        cli_arguments = [
            "-w",
            setup.location,
            "--token-file",
            str(token),
            "--name",
            name,
            "--wait",
            str(wait),
        ]
        cli_arguments += ["--no-memory"] * no_memory + (["--", *server] if server else [])
        _print_client_config(session, name, cli_arguments)
        return 0
    if allow or dry_run:
        raise BadInput("--allow and --dry-run require `mcp install`")
    return serve_mcp(session.location, server, name, token_file, wait, no_memory=no_memory)


def _print_client_config(session: Session, name: str, cli_arguments: list[str]) -> None:
    entry = build_client_entry(cli_arguments)
    if session.json:
        return output.print_json_lines([{"mcpServers": {name: entry}}])
    output.print_note("Put this in your MCP client's settings, in place of the server's own entry:")
    output.write_bytes(f"{json.dumps({'mcpServers': {name: entry}}, indent=2)}\n".encode())
    quoted = f"{name} {shlex.quote(json.dumps(entry))}"
    output.print_note(f"For Claude Code: claude mcp add-json {quoted}")
    return output.print_note(f"For OpenClaw: openclaw mcp set {quoted}")
