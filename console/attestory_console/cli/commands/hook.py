"""The `hook install` and `hook uninstall` commands. Hook events start in `cli/__init__.py`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from attestory.errors import AttestoryError, NotFound
from attestory.integrations import (
    DEFAULT_WAIT_SECONDS,
    add_hook_entries,
    build_hook_entries,
    check_hooks_enabled,
    delete_token_files,
    get_settings_path,
    get_token_path,
    install_hook,
    is_enrolled,
    load_coding_policy,
    read_token,
    unenroll_agent,
    uninstall_hook,
)
from attestory_console.cli import enrollment as enrolling
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command

hook = Typer(epilog="With no command, it handles one Claude Code event from standard input.")

AGENT_NAME = "claude-code"

Project = Annotated[
    bool, Option("--project", help="Use the project's local settings, not the user's.")
]


@hook.command()
@command
def install(
    session: Session,
    project: Project = False,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="Your name in a new ledger. Default: your login."),
    ] = None,
    token_file: Annotated[
        str | None,
        Option(
            metavar="FILE", help="Use this agent, which has a mandate; write only the settings."
        ),
    ] = None,
    wait: enrolling.Wait = DEFAULT_WAIT_SECONDS,
    no_passphrase: options.NoPassphrase = False,
    yes: enrolling.Yes = False,
    dry_run: enrolling.DryRun = False,
) -> None:
    """Put Claude Code behind the gate, creating whatever is missing.

    That is a workspace outside the repository, your key, an agent, the starter policy, a mandate
    and Claude Code's settings. It prints the plan first, and ends with a test call.
    """
    file = get_settings_path(project=project)
    check_hooks_enabled(file)
    setup = enrolling.plan_enrollment(
        session, load_coding_policy(), name, no_passphrase=no_passphrase
    )
    if token_file:
        read_token(token_file)
        token_path, plan = Path(token_file).expanduser().absolute(), [("workspace", setup.location)]
    else:
        token_path = get_token_path(setup.location, str(file))
        plan = list(setup.describe_steps(AGENT_NAME, token_path))
    hook_entries = build_hook_entries(setup.location, token_path, wait)
    enrolling.print_plan([*plan, ("settings", f"{file} is preserved, with these additions:")])
    for line in json.dumps(add_hook_entries({}, hook_entries), indent=2).splitlines():
        output.print_note(line)
    result = {"workspace": setup.location, "settings": str(file), "token_file": str(token_path)}
    if dry_run:
        return session.print_result(result | {"installed": False}, "Nothing was changed.")
    enrolling.require_confirmation(yes=yes)
    agent_id = None if token_file else setup.apply_steps(AGENT_NAME, token_path)
    install_hook(file, hook_entries)
    result |= {"test_call": "PERMIT"}
    session.print_result(
        result | {"installed": True, "agent_id": agent_id},
        output.format_state("permit", "The test call was permitted and logged."),
        "Claude Code is behind the gate from its next session.",
    )
    return output.print_note(f"Review held calls with: attestory -w {shlex.quote(setup.location)}")


@hook.command()
@command
def uninstall(session: Session, project: Project = False) -> None:
    """Remove the hook from the settings, revoke its mandate, and remove its agent and token.

    The ledger, its policy and your key stay.
    """
    file = get_settings_path(project=project)
    # Edit the settings first, so that a lost key or corrupt ledger cannot leave tools blocked.
    if not (installed_hooks := uninstall_hook(file)):
        verb = "omit" if project else "give"
        message = f"{file} has no Attestory hook. For the other settings, {verb} --project."
        return session.print_result({"settings": str(file), "removed": False}, message)
    session.print_result({"settings": str(file), "removed": True}, f"Removed the hook from {file}.")
    for hook_options in installed_hooks:
        token_path = Path(hook_options.get("--token-file", ""))
        if is_enrolled(token_path):
            _remove_enrolled_agent(session, hook_options.get("--workspace"), token_path)
    return None


def _remove_enrolled_agent(session: Session, location: str | None, token_path: Path) -> None:
    try:
        with Session(location, session.key_file, session.passphrase_file) as hook_session:
            hook_session.wait_for_verification()
            if agent_id := unenroll_agent(hook_session.workspace, token_path):
                output.print_note(f"Removed the agent {agent_id}. The ledger stays, in {location}.")
    except NotFound:
        output.print_note(f"There is no workspace at {location} any more.")
    except AttestoryError as error:
        raise type(error)(
            f"the token is deleted, but the agent remains; use `attestory agent remove`: {error}"
        ) from None
    finally:
        delete_token_files(token_path)
