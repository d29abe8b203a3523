"""The `explain` command: one entry with its chain of authority, or one belief with its history."""

from typing import Annotated

from msgspec.structs import replace
from typer import Argument

from attestory.errors import BadInput, Invalidated, NotAllowed, NotFound, Unverified
from attestory.results import BeliefDetail, Explanation
from attestory_console.cli import output
from attestory_console.cli.commands.beliefs import Scope, Tenant, ValidAt
from attestory_console.cli.commands.timeline import print_entries
from attestory_console.cli.session import Session, read_command
lazy from attestory_console.render.details.history import describe_history
lazy from attestory_console.render.details.receipt import explain_entry
lazy from attestory_console.render.layout import PrintedDocument


@read_command
def explain(
    session: Session,
    name: Annotated[
        str, Argument(metavar="ID", help="A request's id, an entry such as @1027, or kind:key.")
    ],
    valid_at: ValidAt = None,
    tenant: Tenant = None,
    scope: Scope = None,
) -> int:
    """Show an entry, a verdict with its basis, or a belief with its history.

    The exit code is its trust state: 0 verified, 4 unverified, 5 invalidated. A belief that does
    not exist, or was retracted, is invalidated.
    """
    session.wait_for_verification()
    result: Explanation | BeliefDetail
    if (valid_at, tenant, scope) == (None, None, None):
        result = (
            _find_request_or_belief(session, name)
            if ":" in name
            else session.workspace.explain(name, session.as_of)
        )
    elif ":" in name:
        result = session.workspace.belief(name, session.as_of, valid_at, tenant, scope)
    else:
        raise BadInput("--valid-at, --tenant and --scope are for a belief, written kind:key")
    if session.checkpoint_report and result.integrity != "invalidated":
        is_verified = session.checkpoint_report.ledger_state == "verified"
        result = replace(result, integrity="verified" if is_verified else "unverified")
    if session.json:
        output.print_json_lines([result])
    elif isinstance(result, BeliefDetail):
        output.print_document(describe_history(result, PrintedDocument()))
        print_entries(result.cited_by, "Actions that relied on it")
    else:
        is_verified = result.integrity == "verified"
        output.print_document(explain_entry(result, PrintedDocument(), trusted=is_verified))
        print_entries(result.related, "Related entries")
    if isinstance(result, BeliefDetail) and result.integrity == "invalidated":
        return Invalidated.exit_code
    return 0 if result.integrity == "verified" else Unverified.exit_code


def _find_request_or_belief(session: Session, name: str) -> Explanation | BeliefDetail:
    """Look up `name` as a request id and as a belief key, and raise BadInput if it is both.

    Agents choose both, so neither may shadow the other.
    """
    try:
        request = session.workspace.explain(name, session.as_of)
    except NotFound, NotAllowed:
        belief = session.workspace.belief(name, session.as_of)
        if belief.known_kind or belief.history:
            return belief
        raise
    if history := session.workspace.belief(name, session.as_of).history:
        raise BadInput(
            f"{name} is both a request and a belief; write @{request.seq} for the request, "
            f"or add --tenant {history[0].node.tenant} for the belief"
        )
    return request
