"""The `init`, `demo` and `adopt` commands, and opening the console."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from attestory import Workspace
from attestory.admin import (
    has_ledger,
    load_or_create_recovery_key,
    require_outside_workspace,
    reset_demo_directory,
    resolve_directory,
)
from attestory.errors import BadInput, Invalidated
from attestory.inputs import check_names
from attestory_console.cli import options, output
from attestory_console.cli.commands.keys import load_or_create_key
from attestory_console.cli.session import Session, command, is_interactive
lazy from attestory.fixtures.demo import build_demo
lazy from attestory_console.tui.app import run_console


@command
def init(
    session: Session,
    name: Annotated[str, Option("--name", metavar="NAME", help="Your name in the ledger.")],
    ledger_name: Annotated[
        str | None,
        Option(metavar="NAME", help="Shown in the console. Default: the directory name."),
    ] = None,
    recovery_key: Annotated[
        str | None,
        Option(metavar="FILE", help="A recovery key's .pub file, or where to write a new key."),
    ] = None,
    no_recovery_key: Annotated[
        bool, Option("--no-recovery-key", help="Do not offer a recovery key.")
    ] = False,
    no_passphrase: options.NoPassphrase = False,
) -> None:
    """Create a workspace. You get every built-in role, and a key if you have none.

    For a workspace that belongs to one project, give `-w .attestory`.
    """
    directory = resolve_directory(session.location)
    check_names("name", name, ledger_name)
    if has_ledger(directory):
        raise BadInput(f"{directory} already holds a workspace; for another, give -w DIR")
    path = require_outside_workspace(directory, session.get_key_path())
    is_new = not path.exists()
    key = load_or_create_key(session, path, no_passphrase=no_passphrase)
    if recovery_key is None and not no_recovery_key and is_interactive():
        output.print_note(
            "A recovery key, kept offline, can appoint an owner if you lose your key."
        )
        recovery_key = output.prompt_text("File to write one to (empty for none):")
    recovery = None
    if recovery_key:
        recovery, created_path = load_or_create_recovery_key(directory, recovery_key)
        if created_path:
            output.print_note(
                f"Wrote the recovery key to {created_path}. It has no passphrase: move it offline."
            )
    Workspace.init(directory, name, key.public, name=ledger_name, recovery_key=recovery)
    result = {"workspace": str(directory), "name": name, "key": str(path), "public_key": key.public}
    session.print_result(result, f"Started {directory}, owned by {name}.")
    output.print_note(f"Your {'new ' * is_new}key is {path}.")
    _print_workspace_hint(directory)
    output.print_note("Next: `attestory policy set FILE`, `agent add ID` and `mandate issue FILE`.")


def _print_workspace_hint(directory: Path) -> None:
    if resolve_directory(None) != directory:
        output.print_note(
            f"To use it by default: export ATTESTORY_WORKSPACE={shlex.quote(str(directory))}"
        )


@command
def demo(
    session: Session,
    directory_name: Annotated[
        str | None,
        Argument(metavar="DIR", help="A new directory. Default: one replaced each run."),
    ] = None,
    entries: Annotated[
        int | None, Option(min=1, metavar="N", help="Fill the ledger to about this size.")
    ] = None,
    no_console: Annotated[bool, Option("--no-console", help="Only build it.")] = False,
) -> None:
    """Build a few days at an example bank, through the real gate, and open the console on it."""

    os.environ.pop("ATTESTORY_TOKEN", None)  # it names an agent of another workspace
    location = directory_name or session.location
    target = resolve_directory(location) if location else reset_demo_directory()
    if has_ledger(target):
        raise BadInput(f"{target} already holds a workspace; open it with -w, or use another DIR")
    with output.show_progress("Building the demo", entries) as advance:
        key = build_demo(target, entries=entries, progress=advance)
    session.print_result(
        {"workspace": str(target), "key": str(key)}, f"Built the demo in {target}."
    )
    _print_workspace_hint(target)
    if _has_terminal() and not no_console and not session.json:
        with Session(str(target), str(key)) as demo_session:
            open_console(demo_session)


@command
def adopt(session: Session) -> None:
    """Accept, as an owner, the current state of a moved or copied workspace, and enable writes.

    A copy that this machine's pins or anchors show to be truncated is refused. On a new machine,
    check it first with `attestory verify --checkpoint FILE`.
    """
    session.wait_for_verification()
    session.print_recorded(session.workspace.adopt())


def _has_terminal() -> bool:
    return is_interactive() and sys.stdout.isatty()


def open_console(session: Session, *, read_only: bool = False) -> None:
    if not _has_terminal():
        raise BadInput("the console needs a terminal; `attestory --help` lists the commands")
    workspace = session.workspace
    if session.evidence and session.report_trust_state() == "invalidated":
        raise Invalidated("the ledger is invalidated; omit --checkpoint to open it anyway")
    if session.passphrase_file or session.is_remote:
        session.unlock_key()

    run_console(workspace, as_of=session.as_of, read_only=read_only)
