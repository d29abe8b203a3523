"""The `mandate` commands: issue, sign, revoke and list mandates."""

from typing import Annotated

from typer import Argument, Option, Typer

from attestory.currency import format_amount
from attestory.results import MandateRow, MandateState
from attestory.timestamps import format_display_time
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command, read_command

mandate = Typer()


@mandate.command()
@command
def issue(session: Session, file: options.File) -> None:
    """Sign a mandate and log it."""
    session.print_recorded(session.workspace.issue_mandate(file))


@mandate.command()
@command
def sign(session: Session, file: options.File) -> None:
    """Sign a mandate and print it, for a request to carry as `mandate`.

    It is logged at its first valid use, and can be revoked before that.
    """
    output.print_json_lines([session.workspace.sign_mandate(file)])


@mandate.command()
@command
def revoke(
    session: Session,
    mandate_id: Annotated[str, Argument(metavar="ID")],
    reason: Annotated[str | None, Option(metavar="TEXT", help="The reason to log.")] = None,
    unlogged: Annotated[
        bool, Option("--unlogged", help="It was signed on another machine and is not yet used.")
    ] = False,
    tenant: Annotated[
        str | None, Option(metavar="TENANT", help="With --unlogged, its tenant.")
    ] = None,
) -> None:
    """Revoke a mandate. It authorizes no further requests."""
    workspace = session.workspace
    session.print_recorded(
        workspace.revoke_mandate(mandate_id, reason, unlogged=unlogged, tenant=tenant)
    )


@mandate.command("list")
@read_command
def list_mandates(
    session: Session,
    state: Annotated[MandateState | None, Option(help="Filter by state.")] = None,
) -> None:
    """List the logged mandates, with what each has spent."""
    mandates = [
        row for row in session.workspace.mandates(session.as_of) if state in (None, row.state)
    ]
    headings = ("id", "state", "by", "agent", "actions", "max amount", "used", "expires", "problem")
    empty_message = "There are no such mandates. Issue one with `attestory mandate issue FILE`."
    session.print_table(mandates, headings, map(_format_row, mandates), empty_message)


def _format_row(row: MandateRow) -> tuple[object, ...]:
    used = f"{row.uses:,}" + (f" of {row.max_uses:,}" if row.max_uses else "")
    if row.spent_cents or row.max_total_cents:
        used += f", {format_amount(row.spent_cents or 0, row.spent_in)}"
    if row.max_total_cents:
        used += f" of {format_amount(row.max_total_cents, row.currency)}"
    return (
        row.id,
        output.format_state(row.state),
        row.human_id,
        row.agent_id,
        ", ".join(row.actions),
        row.max_amount_cents and format_amount(row.max_amount_cents, row.currency),
        used,
        format_display_time(row.expires_at),
        row.problem if row.state in ("active", "pending") else None,
    )
