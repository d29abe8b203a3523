"""The `decide`, `outcome` and `release` commands."""

from typing import Annotated

from typer import Argument, Option

from attestory.errors import BadInput
from attestory.inputs import iter_request_batches
from attestory.results import Verdict
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command, parse_entry_number

EXIT_DENIED, EXIT_HELD = 3, 6


@command
def decide(
    session: Session,
    file: Annotated[
        str, Argument(metavar="FILE", help="A JSON object or JSON Lines; - for standard input.")
    ],
) -> int:
    """Evaluate requests as the agent whose token is in ATTESTORY_TOKEN. Act only on PERMIT.

    Each verdict is printed once it is durable, so an agent can keep a pipe open. The exit code is
    3 if any was denied, else 6 if any was held, else 0.
    """
    workspace, print_verdicts = (
        session.workspace,
        output.print_json_lines if session.json else _print_verdicts,
    )
    decisions: set[str] = set()
    verdict_count = 0
    with output.show_progress("Deciding", streaming=True) as advance:
        for requests in iter_request_batches(file):
            verdicts: list[Verdict] = []
            try:
                verdicts.extend(workspace.decide_all(requests))
            finally:  # print the verdicts committed before a failure
                print_verdicts(verdicts)
            decisions.update(verdict.decision for verdict in verdicts)
            advance(verdict_count := verdict_count + len(verdicts))
    if not decisions:
        raise BadInput(f"{file}: the input contains no request")
    return (
        0
        if decisions == {"PERMIT"}
        else EXIT_HELD
        if decisions <= {"PERMIT", "HOLD"}
        else EXIT_DENIED
    )


def _print_verdicts(verdicts: list[Verdict]) -> None:
    output.print_rows(
        (
            output.format_state(v.decision),
            "" if v.seq is None else f"#{v.seq}",
            v.request_id,
            [v.reason, v.hold and f"(hold {v.hold})", v.detail and f"- {v.detail}"],
        )
        for v in verdicts
    )


@command
def outcome(
    session: Session,
    request_id: Annotated[str, Argument(metavar="REQUEST_ID")],
    status: Annotated[str, Option("--status", metavar="WORD", help="Such as succeeded or failed.")],
    detail: Annotated[
        str | None, Option(metavar="TEXT", help="The tool's result or error.")
    ] = None,
) -> None:
    """Record the outcome of a permitted action, as the agent. A failure refunds no budget."""
    session.print_recorded(session.workspace.outcome(request_id, status, detail))


@command
def release(
    session: Session,
    permit: Annotated[str, Argument(metavar="SEQ", help="The permit's entry number.")],
    reason: options.Reason,
) -> None:
    """Refund a permit's amount and use count to its mandate and record. Its request id
    stays used.
    """
    session.print_recorded(session.workspace.release(parse_entry_number(permit), reason))
