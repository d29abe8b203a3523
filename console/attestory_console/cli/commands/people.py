"""The `person` commands: manage people, their roles and their keys."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option, Typer

from attestory.errors import NotFound
from attestory.inputs import BUILT_IN_ROLES, format_suggestion, parse_public_key, read_public_key
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command, read_command

person = Typer()

Role = Annotated[str, Argument(metavar="ROLE")]
PublicKey = Annotated[
    str, Option("--public-key", metavar="FILE", help="Their .pub file, or the line in it.")
]


@person.command()
@command
def add(
    session: Session,
    name: options.Name,
    public_key: PublicKey,
    roles: Annotated[
        list[str],
        Option(
            "--role",
            metavar="ROLE",
            help=f"{', '.join(BUILT_IN_ROLES)} or one of the policy's. Repeatable.",
        ),
    ],
    tenants: Annotated[
        list[str] | None,
        Option(
            "--tenant", metavar="TENANT", help="Restrict to a tenant. Repeatable. Default: all."
        ),
    ] = None,
) -> None:
    """Add a person. Names and keys are never reused."""
    key = _load_public_key(public_key)
    session.print_recorded(session.workspace.add_person(name, key, roles, tenants or None))
    _warn_unused_roles(session, roles)


@person.command()
@command
def grant(session: Session, name: options.Name, role: Role) -> None:
    """Give a person a role."""
    session.print_recorded(session.workspace.grant(name, role))
    _warn_unused_roles(session, [role])


@person.command()
@command
def revoke(session: Session, name: options.Name, role: Role) -> None:
    """Revoke a role. Mandates and unused votes that depend on it become invalid."""
    session.print_recorded(session.workspace.revoke(name, role))


@person.command()
@command
def rekey(session: Session, name: options.Name, public_key: PublicKey) -> None:
    """Replace a person's key. Mandates and unused votes signed with the old key become invalid."""
    session.print_recorded(session.workspace.replace_key(name, _load_public_key(public_key)))


@person.command()
@command
def remove(session: Session, name: options.Name) -> None:
    """Remove a person permanently. Their mandates stop working."""
    session.print_recorded(session.workspace.remove_person(name))


@person.command("list")
@read_command
def list_people(session: Session) -> None:
    """List everyone who ever had a role."""
    people = session.workspace.people(session.as_of)
    rows = (
        (
            p.name,
            output.format_state("removed" if p.removed else "active"),
            ", ".join(p.tenants or ["all"]),
            ", ".join(p.roles),
        )
        for p in people
    )
    session.print_table(
        people, ("name", "state", "tenants", "roles"), rows, "No person existed yet."
    )


def _load_public_key(key_or_path: str) -> str:
    return (
        parse_public_key(key_or_path)
        if key_or_path.startswith("ssh-") and " " in key_or_path
        else read_public_key(key_or_path)
    )


def _warn_unused_roles(session: Session, roles: Iterable[str]) -> None:
    """Warn of roles that no policy names. This is not an error: a role may precede its policy."""
    known = set(BUILT_IN_ROLES)
    with suppress(NotFound):
        policy = session.workspace.policy().policy
        known |= {*policy.delegation, *(hold.role for hold in policy.holds.values())}
    for role in roles:
        if role not in known:
            output.print_note(
                f"No policy in force names the role {role}{format_suggestion(role, known) or '.'}"
            )
