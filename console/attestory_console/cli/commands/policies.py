"""The `policy` commands: check, set and show the policy."""

from typer import Typer

from attestory.admin import check_policy_file, format_policy_yaml
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command, read_command

policy = Typer()


@policy.command()
@command
def check(session: Session, file: options.File) -> None:
    """Check a policy file, and write nothing. It needs no workspace."""
    result = check_policy_file(file)
    session.print_result(
        result,
        output.format_state("passed", result.id),
        f"is a valid policy, digest {result.sha256}",
    )
    session.print_warnings(result.warnings)


@policy.command("set")
@command
def set_policy(session: Session, file: options.File) -> None:
    """Put a policy in force. Holds opened under another policy become stale."""
    session.print_recorded(session.workspace.set_policy(file))


@policy.command()
@read_command
def show(session: Session) -> None:
    """Print the policy in force, as a file that `policy set` takes."""
    row = session.workspace.policy(session.as_of)
    if session.json:
        return output.print_json_lines([row])
    return output.print_text(
        f"# Set in entry {row.seq}; digest {row.sha256}\n{format_policy_yaml(row.policy)}"
    )
