"""The `contradictions` commands: list and dismiss conflicting claims."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from attestory.inputs import MAX_PAGE_SIZE
from attestory_console.cli import options, output
from attestory_console.cli.groups import DefaultListGroup
from attestory_console.cli.session import Session, command, parse_entry_number, read_command
lazy from attestory_console.render.details.contradiction import describe_contradiction
lazy from attestory_console.render.layout import PrintedDocument

contradictions = Typer(cls=DefaultListGroup)


@contradictions.command("list")
@read_command
def list_pairs(
    session: Session,
    words: options.SearchWords = None,
    state: Annotated[Literal["active", "resolved", "all"], Option()] = "active",
) -> None:
    """List pairs of conflicting claims, newest first. Neither takes precedence. The default."""
    workspace, text = session.workspace, " ".join(words or ())
    first_page = workspace.contradictions(state, text, session.as_of, limit=MAX_PAGE_SIZE)
    rows, snapshot = first_page.rows, f"@{first_page.moment.seq}"
    for offset in range(MAX_PAGE_SIZE, first_page.total, MAX_PAGE_SIZE):
        rows += workspace.contradictions(state, text, snapshot, offset, limit=MAX_PAGE_SIZE).rows
    if session.json:
        return output.print_json_lines(rows)
    for index, row in enumerate(rows):
        if index:
            output.print_line()
        output.print_document(describe_contradiction(row, PrintedDocument()))
    return None if rows else output.print_note(f"No contradiction matches (--state {state}).")


@contradictions.command()
@command
def dismiss(
    session: Session,
    number: Annotated[str, Argument(metavar="ID", help="An id from `contradictions`.")],
    reason: options.Reason,
) -> None:
    """Mark a pair as not conflicting. It stays logged, and is raised again if a claim changes."""
    session.print_recorded(session.workspace.dismiss(parse_entry_number(number), reason))
