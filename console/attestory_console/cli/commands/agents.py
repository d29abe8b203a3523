"""The `agent` commands: manage agents, their tokens and their grants."""

from typing import Annotated

from typer import Argument, Option, Typer

from attestory.inputs import DEFAULT_TENANT, Grant, GrantAgent, RevokeGrant
from attestory.results import AgentRow
from attestory_console.cli import output
from attestory_console.cli.session import Session, command, read_command

agent = Typer()

AgentId = Annotated[str, Argument(metavar="ID")]
GrantArgument = Annotated[Grant, Argument(metavar="GRANT", help="memory or derived.")]


@agent.command()
@command
def add(
    session: Session,
    agent_id: AgentId,
    tenant: Annotated[str, Option(metavar="TENANT", help="The agent's tenant.")] = DEFAULT_TENANT,
) -> None:
    """Add an agent and print its token, which is shown only once."""
    _print_token(session, agent_id, session.workspace.add_agent(agent_id, tenant))


@agent.command()
@command
def rotate(session: Session, agent_id: AgentId) -> None:
    """Replace an agent's token and print the new one. The old one stops working immediately."""
    _print_token(session, agent_id, session.workspace.rotate_token(agent_id))


def _print_token(session: Session, agent_id: str, token: str) -> None:
    """Print only `token` on standard output, so that `$(...)` can capture it."""
    session.print_result({"id": agent_id, "token": token}, token)
    if not session.json:
        output.print_note(f"The token of {agent_id} is shown only once. Set ATTESTORY_TOKEN to it.")


@agent.command()
@command
def grant(session: Session, agent_id: AgentId, granted: GrantArgument) -> None:
    """`memory` lets an agent write to memory, and `derived` lets it mark items as DERIVED."""
    session.print_recorded(session.workspace.submit(GrantAgent(agent_id, granted)))


@agent.command()
@command
def revoke(session: Session, agent_id: AgentId, granted: GrantArgument) -> None:
    """Revoke a grant: `agent revoke ID memory`."""
    session.print_recorded(session.workspace.submit(RevokeGrant(agent_id, granted)))


@agent.command()
@command
def remove(session: Session, agent_id: AgentId) -> None:
    """Remove an agent permanently. Its token stops working immediately."""
    session.print_recorded(session.workspace.remove_agent(agent_id))


@agent.command("list")
@read_command
def list_agents(session: Session) -> None:
    """List all agents, including removed ones."""
    agents = session.workspace.agents(session.as_of)
    rows = ((a.id, _format_agent_state(a), a.tenant, ", ".join(a.grants)) for a in agents)
    empty = "There are no agents. Add one with `attestory agent add ID`."
    session.print_table(agents, ("id", "state", "tenant", "grants"), rows, empty)


def _format_agent_state(row: AgentRow) -> output.Styled:
    if row.removed or row.has_token:
        return output.format_state("removed" if row.removed else "active")
    return output.format_state("revoked", "token revoked; run `agent rotate`")
