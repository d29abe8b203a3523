"""The `storage` commands: move the log between the workspace's file and PostgreSQL."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from attestory.admin import resolve_directory
from attestory.errors import Invalidated, Unavailable
from attestory_console.cli import output
from attestory_console.cli.session import Session, command
lazy from attestory.admin import (
    StorageStatus,
    change_database_address,
    detach_replica,
    get_storage_status,
    join_shared_log,
    move_to_embedded,
    move_to_postgres,
    read_invitation,
    write_invitation,
)

storage = Typer()

Address = Annotated[
    str,
    Argument(
        metavar="ADDRESS",
        envvar="ATTESTORY_DATABASE",
        help="postgresql://USER:PASSWORD@HOST/DATABASE. The variable keeps it out of `ps`.",
    ),
]
InvitationFile = Annotated[str, Argument(metavar="FILE")]


@storage.command()
@command
def show(session: Session) -> int:
    """Show where the log is stored, and how many entries this workspace has replicated."""
    status = session.workspace.status()
    storage_status = get_storage_status(session.directory, status.ledger, status.size)
    _print_storage(session, storage_status)
    if status.trust == "invalidated":
        raise Invalidated(status.cannot_write or "the ledger is invalidated")
    return Unavailable.exit_code if storage_status.problem else 0


@storage.command()
@command
def move(session: Session, address: Address) -> None:
    """Move the log to an empty PostgreSQL database. This workspace becomes its first node."""
    with output.show_progress("Moving the log") as advance:
        moved = move_to_postgres(session.directory, address, advance)
    _print_storage(session, moved, "Add a node with `attestory storage invite FILE`.")


@storage.command()
@command
def invite(session: Session, file: InvitationFile) -> None:
    """Write the file, with the ledger's key, that a new node needs."""
    session.workspace.checkpoint()  # raises if the ledger is invalidated
    status = session.workspace.status()
    write_invitation(
        session.directory, status.ledger, status.log_key or "", Path(file).expanduser()
    )
    session.print_result(
        {"invitation": file},
        f"Wrote {file}. It holds the ledger's private key: copy it to the new node securely,",
        "run `attestory storage join FILE ADDRESS` there, and delete it.",
    )


@storage.command()
@command
def join(session: Session, file: InvitationFile, address: Address) -> None:
    """Create a workspace as another node of a log in PostgreSQL."""
    invitation, directory = read_invitation(file), resolve_directory(session.location)
    with output.show_progress("Copying and checking the log") as advance:
        joined = join_shared_log(directory, invitation, address, advance)
    _print_storage(session, joined, f"{directory} is a node. Delete {file}.")


@storage.command()
@command
def repoint(session: Session, address: Address) -> None:
    """Change the database address or password that this node uses for the same log."""
    with output.show_progress("Checking the ledger") as advance:
        repointed = change_database_address(session.directory, address, advance)
    _print_storage(session, repointed)


@storage.command()
@command
def embed(session: Session) -> None:
    """Move the log back into this workspace. Every other node stops writing."""
    with output.show_progress("Moving the log") as advance:
        embedded = move_to_embedded(session.directory, advance)
    _print_storage(
        session, embedded, "The database keeps a closed copy, to which no node can append."
    )


@storage.command()
@command
def detach(session: Session) -> None:
    """Convert this replica to a standalone copy, after the database is lost."""
    with output.show_progress("Checking the ledger") as advance:
        detached = detach_replica(session.directory, advance)
    next_step = (
        "It is read-only. Stop every other node, give each one's checkpoint to "
        "`attestory verify --checkpoint`, and only if none is ahead run `attestory adopt`."
    )
    _print_storage(session, detached, next_step)


def _print_storage(
    session: Session, storage_status: StorageStatus, next_step: str | None = None
) -> None:
    if session.json:
        return output.print_json_lines([storage_status])
    shared_count = storage_status.shared_entries
    output.print_fields(
        [
            ("Log", "in this workspace" if storage_status.kind == "embedded" else "in PostgreSQL"),
            ("Database", storage_status.database),
            ("Entries in database", None if shared_count is None else f"{shared_count:,}"),
            ("Local entries", f"{storage_status.entries:,}"),
            ("Problem", storage_status.problem),
        ]
    )
    return output.print_note(next_step) if next_step else None
