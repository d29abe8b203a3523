"""The `connect` command: register a team's server and pin its ledger."""

import shlex
from typing import Annotated

from typer import Argument, Option

from attestory.admin import find_workspace_directory, open_server_pins, pin_server
from attestory.errors import Unauthenticated
from attestory.inputs import check_names
from attestory_console.cli import options, output
from attestory_console.cli.commands.keys import load_or_create_key
from attestory_console.cli.session import Session, command, has_token


@command
def connect(
    session: Session,
    url: Annotated[str, Argument(metavar="URL")],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Your name, for `person add`.")
    ] = None,
    ca: Annotated[
        str | None, Option("--ca", metavar="FILE", help="Trust only this CA for this server.")
    ] = None,
    ledger: Annotated[
        str | None, Option(metavar="ID", help="The expected ledger id, from an owner.")
    ] = None,
    forget: Annotated[
        bool, Option("--forget", help="Remove this server, its pin and any alarm.")
    ] = False,
    no_passphrase: options.NoPassphrase = False,
) -> None:
    """Register a server, pin its ledger, and print the command that an owner runs to add you."""
    check_names("name", name)
    pins = open_server_pins(url)
    if forget:
        evidence_path = pins.remove_pins()
        evidence = f"The evidence of its alarm is in {evidence_path}." if evidence_path else None
        return session.print_result(
            {"url": pins.url, "forgotten": True}, f"Forgot {pins.url}.", evidence
        )
    pin_server(pins, ca, ledger)
    session.location, key = pins.url, None
    if session.key_file or not has_token():
        path = session.get_key_path()
        key = load_or_create_key(session, path, no_passphrase=no_passphrase)
        output.print_note(f"Your key is {path}. It never leaves this machine.")
    pins.set_default_server()
    caller_name, owner_command = _get_caller_name(session), None
    if key and not caller_name:
        owner_command = (
            f"attestory person add {shlex.quote(name or 'NAME')} --role approver --role auditor "
            f"--public-key {shlex.quote(key.public)}"
        )
    result = {
        "url": pins.url,
        "ledger": pins.ledger_id,
        "name": caller_name,
        "owner_command": owner_command,
    }
    result["public_key"] = key.public if key else None
    session.print_result(
        result,
        f"Pinned the ledger {pins.ledger_id} at {pins.url}.",
        caller_name and f"You are {caller_name}.",
    )
    if owner_command and not session.json:
        output.print_note("Send this command to an owner, who chooses your roles:")
        output.print_line(owner_command)
    if find_workspace_directory(None) != pins.directory:
        output.print_note(
            f"To use it by default: export ATTESTORY_WORKSPACE={shlex.quote(pins.url)}"
        )
    return None


def _get_caller_name(session: Session) -> str | None:
    try:
        me = session.workspace.whoami()
    except Unauthenticated:
        if has_token() and session.key_file is None:
            raise
        return None
    return me.person.name if me.person else me.agent.id if me.agent else None
