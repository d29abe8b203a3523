"""Options and prompts shared by `hook install` and `mcp install`."""

from typing import Annotated

from typer import Option

from attestory import Workspace
from attestory.errors import NotAllowed
from attestory.inputs import Policy
from attestory.integrations import (
    MAX_WAIT_SECONDS,
    EnrollmentPlan,
    choose_workspace_location,
)
from attestory_console.cli import output
from attestory_console.cli.commands.keys import load_or_create_key
from attestory_console.cli.session import Session

Wait = Annotated[
    int,
    Option(min=0, max=MAX_WAIT_SECONDS, metavar="SECONDS", help="How long a held call waits."),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Skip the confirmation prompt.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the plan and change nothing.")]


def plan_enrollment(
    session: Session, starter: Policy | None, owner: str | None, *, no_passphrase: bool
) -> EnrollmentPlan:
    location = session.location = choose_workspace_location(session.location)
    key_path = session.get_key_path()

    def open_workspace() -> Workspace:
        session.wait_for_verification()
        return session.workspace

    def get_public_key() -> str:
        return load_or_create_key(session, key_path, no_passphrase=no_passphrase).public

    return EnrollmentPlan(location, starter, owner, key_path, get_public_key, open_workspace)


def print_plan(steps: list[tuple[str, str]]) -> None:
    for label, text in steps:
        output.print_note(output.Styled(label.ljust(9), "dim"), text)


def require_confirmation(*, yes: bool) -> None:
    if not (yes or output.prompt_confirmation("Continue?")):
        raise NotAllowed("nothing was changed")
