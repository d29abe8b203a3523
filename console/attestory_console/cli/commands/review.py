"""The `queue`, `approve` and `reject` commands."""

import re
import shlex
from collections.abc import Callable
from datetime import datetime
from typing import Annotated

from msgspec.structs import asdict
from typer import Argument

from attestory.errors import BadInput, NotAllowed, NotFound
from attestory.inputs import MAX_PAGE_SIZE, join_arguments
from attestory.results import HoldDetail, HoldRow, Voted
from attestory.timestamps import format_duration, format_timestamp
from attestory_console.cli import options, output
from attestory_console.cli.commands.timeline import print_entries
from attestory_console.cli.session import Session, command, parse_entry_number, read_command
lazy from attestory_console.render.details.hold import describe_hold
lazy from attestory_console.render.layout import PrintedDocument

HoldIds = Annotated[list[str], Argument(metavar="ID", help="Hold ids from `queue`.")]
_APPROVAL_EFFECTS = {
    None: "it is permitted once, if the other checks still pass when the agent asks again",
    "held": "held: it is applied with the held node that it refers to",
}


@read_command
def queue(
    session: Session,
    words: Annotated[list[str] | None, Argument(metavar="ID|FILTER")] = None,
) -> None:
    """List the open holds, soonest expiry first. Given a hold id, show that hold in full."""
    text, workspace = join_arguments(words or []), session.workspace
    if re.fullmatch(r"[@#]?\d+", text):
        detail = workspace.hold(parse_entry_number(text), session.as_of)
        return (
            output.print_json_lines([_flatten_hold(detail)])
            if session.json
            else _print_hold(detail)
        )
    first_page = workspace.queue(text, session.as_of, limit=MAX_PAGE_SIZE)
    holds, as_of = first_page.holds, session.as_of or format_timestamp(first_page.moment.time)
    for offset in range(MAX_PAGE_SIZE, first_page.total, MAX_PAGE_SIZE):
        holds += workspace.queue(text, as_of, offset, limit=MAX_PAGE_SIZE).holds
    headings = (
        *("id", "expires", "votes", "state", "tenant"),
        *("subject", "request", "rules", "by", "agent text (unverified)"),
    )
    has_tenants = len({hold.tenant for hold in holds}) > 1
    rows = (
        (
            hold.id,
            _format_expiry(hold.expires_at, first_page.moment.time),
            hold.approvals,
            output.format_state("stale") if hold.stale else None,
            hold.tenant if has_tenants else None,
            hold.subject,
            hold.summary.removesuffix(f" {hold.subject}"),
            ", ".join(hold.rules),
            hold.agent_id or hold.proposer,
            output.format_agent_text(hold.gist),
        )
        for hold in holds
    )
    return session.print_table(
        holds, headings, rows, "No open hold matches." if text else "No hold is open."
    )


def _flatten_hold(detail: HoldDetail) -> dict[str, object]:
    """Merge the fields of `detail.row` and the other fields of `detail` into one object."""
    fields = asdict(detail)
    return asdict(fields.pop("row")) | fields


def _format_expiry(expires_at: datetime | None, now: datetime) -> str:
    return "no expiry" if expires_at is None else f"in {format_duration(expires_at - now)}"


def _print_hold(detail: HoldDetail) -> None:
    output.print_document(describe_hold(detail, PrintedDocument()))
    if detail.memory:
        print_entries(detail.earlier, "Other entries on the same node")
    else:
        print_entries(detail.recent, "Recent activity of this agent")
        print_entries(detail.earlier, "Other verdicts on the same record")


@command
def approve(session: Session, ids: HoldIds, reason: options.Reason) -> int:
    """Approve holds. A memory item is applied immediately; an action is permitted on retry."""
    return _submit_votes(session, session.workspace.approve, ids, reason)


@command
def reject(session: Session, ids: HoldIds, reason: options.Reason) -> int:
    """Reject holds. An agent that retries receives the reason."""
    return _submit_votes(session, session.workspace.reject, ids, reason)


def _parse_hold_id(text: str) -> int:
    try:
        return parse_entry_number(text)
    except BadInput:
        remediation = f"`attestory queue {shlex.quote(text)}` gives it, under ID"
        raise BadInput(f"name a hold by its number; {remediation}") from None


def _submit_votes(
    session: Session,
    submit_vote: Callable[[int | HoldRow, str], Voted],
    ids: list[str],
    reason: str,
) -> int:
    """Vote on each hold and return the highest exit code. A failed vote does not stop the rest."""
    exit_code = 0
    for hold in dict.fromkeys(map(_parse_hold_id, ids)):
        try:
            voted = submit_vote(hold, reason)
        except (NotFound, NotAllowed) as error:
            output.print_error(error if isinstance(error, NotFound) else f"hold {hold}: {error}")
            exit_code = max(exit_code, error.exit_code)
            continue
        effect = {
            "open": f"{voted.approvals} approvals so far",
            "approved": _APPROVAL_EFFECTS.get(voted.action, voted.action),
        }.get(voted.state, voted.detail)
        entry = output.format_seq(voted.seq)
        session.print_result(
            voted, entry, f"hold {hold}", output.format_state(voted.state), f"- {effect}"
        )
        if voted.state == "closed":
            exit_code = max(exit_code, NotAllowed.exit_code)
    return exit_code
