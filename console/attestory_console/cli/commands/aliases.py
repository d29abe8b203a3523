"""The `alias` commands: record, list and undo alternative names of memory nodes."""

from typing import Annotated

from typer import Argument, Option, Typer

from attestory.errors import BadInput, NotAllowed
from attestory_console.cli import options, output
from attestory_console.cli.commands.beliefs import Scope, Tenant
from attestory_console.cli.groups import DefaultListGroup
from attestory_console.cli.session import Session, command, parse_entry_number, read_command

alias = Typer(cls=DefaultListGroup)


@alias.command()
@command
def record(
    session: Session,
    hold: Annotated[str, Argument(metavar="HOLD", help="A hold id from `queue`.")],
    reason: options.Reason,
    target: Annotated[
        str | None, Option("--of", metavar="KEY", help="Default: the only similar node.")
    ] = None,
) -> int:
    """Resolve a held name as an alias of a node. References to the name then resolve to
    that node.
    """
    detail = session.workspace.hold(parse_entry_number(hold))
    similar = [candidate.id for candidate in detail.memory.similar] if detail.memory else []
    if target is None and len(similar) != 1:
        raise BadInput(f"specify the node with --of; similar nodes: {', '.join(similar) or 'none'}")
    voted = session.workspace.alias(detail.row, target or similar[0], reason)
    is_closed = voted.state == "closed"
    message = (
        voted.detail if is_closed else f"{detail.row.subject} is an alias of {target or similar[0]}"
    )
    session.print_result(voted, output.format_seq(voted.seq), message)
    return NotAllowed.exit_code * is_closed


@alias.command("list")
@read_command
def list_aliases(session: Session) -> None:
    """List the aliases. This is the default."""
    rows = [
        {
            "id": a.node.id,
            "target": a.target.id,
            "tenant": a.node.tenant,
            "scope": a.node.scope,
            "by": a.by,
            "seq": a.seq,
        }
        for a in session.workspace.aliases(session.as_of)
    ]
    headings = ("alias", "of", "tenant", "scope", "by", "entry")
    session.print_table(
        rows, headings, (list(row.values()) for row in rows), "There are no aliases."
    )


@alias.command()
@command
def undo(
    session: Session,
    name: Annotated[str, Argument(metavar="KIND:KEY")],
    reason: options.Reason,
    tenant: Tenant = None,
    scope: Scope = None,
) -> None:
    """Turn an alias into a separate node, as originally proposed."""
    session.print_recorded(session.workspace.undo_alias(name, reason, tenant, scope))
