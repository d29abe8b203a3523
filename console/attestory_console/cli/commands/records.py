"""The `records` commands: manage the trusted records that policy rules read."""

import json
from typing import Annotated

from typer import Argument, Option, Typer

from attestory.inputs import DEFAULT_TENANT
from attestory_console.cli import output
from attestory_console.cli.session import Session, command, read_command

records = Typer()


@records.command("set")
@command
def set_records(
    session: Session,
    file: Annotated[str, Argument(metavar="FILE", help="YAML, JSON or CSV; - for standard input.")],
    record_type: Annotated[
        str | None, Option("--type", metavar="TYPE", help="Read FILE as CSV records of this type.")
    ] = None,
) -> None:
    """Add records, or replace them by key. If any is refused, none is written."""
    session.unlock_key()
    with output.show_progress("Setting records"):
        entries = session.workspace.set_records(file, record_type)
    session.print_recorded(*entries)


@records.command()
@command
def remove(
    session: Session,
    record_type: Annotated[str, Argument(metavar="TYPE")],
    keys: Annotated[list[str], Argument(metavar="KEY")],
    tenant: Annotated[str, Option(metavar="TENANT", help="The records' tenant.")] = DEFAULT_TENANT,
) -> None:
    """Remove records. Their earlier versions stay in the ledger."""
    session.print_recorded(session.workspace.remove_records(record_type, keys, tenant))


@records.command("list")
@read_command
def list_records(
    session: Session, record_type: Annotated[str | None, Argument(metavar="TYPE")] = None
) -> None:
    """List the records of one type, or of all."""
    matches = session.workspace.records(record_type, session.as_of)
    rows = (
        (r.type, r.key, r.tenant, f"#{r.version}", _format_record_fields(r.fields)) for r in matches
    )
    empty_message = "There are no such records. Add some with `attestory records set FILE`."
    session.print_table(
        matches, ("type", "key", "tenant", "version", "fields"), rows, empty_message
    )


def _format_record_fields(fields: dict[str, object]) -> str:
    """Format `fields` as NAME=VALUE, with JSON values because rules distinguish "7" from 7."""
    visible = ((name, value) for name, value in fields.items() if name != "tenant")
    return " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in visible)
