"""The `status` and `whoami` commands."""

from typing import Annotated

import msgspec
from typer import Option

from attestory.errors import NotAllowed, NotFound
from attestory.timestamps import format_display_time
from attestory_console.cli import output
from attestory_console.cli.session import Session, get_trust_reason, has_token, read_command
lazy from attestory.admin import list_policy_warnings


@read_command
def status(session: Session) -> None:
    """Show the ledger's size and trust state, its policy, and the number of open holds."""
    workspace = session.workspace
    current = session.apply_checkpoint_report(workspace.status())
    open_holds = workspace.queue(as_of=session.as_of, limit=0)
    try:
        row = workspace.policy(session.as_of)
    except NotFound:
        row = None
    policy, warnings = row and row.id, current.policy_warnings
    if session.as_of is not None:
        warnings = list_policy_warnings(row.policy) if row else ()
    snapshot = open_holds.moment
    if session.json:
        as_of_fields: dict[str, object] = {
            "size": snapshot.seq + 1,
            "open_holds": open_holds.total,
            "policy_id": policy,
        }
        as_of_fields["policy_warnings"] = warnings
        context = {"workspace": session.display_location, "moment": snapshot}
        return output.print_json_lines([msgspec.to_builtins(current) | as_of_fields | context])
    return output.print_fields(
        [
            ("ledger", f"{current.name}, in {session.display_location}"),
            (
                "as of",
                None if snapshot.live else f"{format_display_time(snapshot.time)} #{snapshot.seq}",
            ),
            ("entries", f"{snapshot.seq + 1:,}"),
            (
                "trust",
                [
                    output.format_state(current.trust),
                    current.report and get_trust_reason(current.report),
                ],
            ),
            ("unanchored", f"{current.unanchored:,} entries, which no external checkpoint covers"),
            ("policy", policy or "none yet; set one with `attestory policy set FILE`"),
            *(("dead rule" if w.is_dead_rule else "warning", w.message) for w in warnings),
            ("open holds", f"{open_holds.total:,}"),
            (
                "you",
                current.me and f"{current.me.name} ({', '.join(current.me.roles) or 'no roles'})",
            ),
            ("read-only", current.cannot_write),
            ("ledger key", current.log_key),
        ]
    )


@read_command
def whoami(
    session: Session,
    bearer: Annotated[
        bool, Option("--bearer", help="Print a 15-minute token, for curl or a SPARQL tool.")
    ] = False,
) -> None:
    """Show the person identified by your key, and the agent identified by ATTESTORY_TOKEN."""
    workspace = session.workspace
    identity = workspace.whoami()
    me, agent = identity.person, identity.agent
    if bearer:
        bearer_token = workspace.sign_in()
        return session.print_result({"bearer": bearer_token}, bearer_token)
    if has_token() and agent is None:
        output.print_note("No current agent has the credential in ATTESTORY_TOKEN.")
    agent_fields = [("agent", agent and f"{agent.id}, of the tenant {agent.tenant}")]
    common_fields = {"agent": agent, "workspace": session.display_location}
    if agent and me is None and session.key_file is None:
        if session.json:
            return output.print_json_lines([common_fields])
        return output.print_fields([*agent_fields, ("workspace", session.display_location)])
    if workspace.key is None:
        raise NotAllowed("you have no key; give --key, or make one with `attestory key new FILE`")
    if me is None:
        raise NotAllowed(
            "this ledger does not know your key; an owner can add it with `attestory person add "
            f"NAME --role ROLE --public-key '{workspace.key.public}'`"
        )
    if session.as_of is not None:
        matches = [person for person in workspace.people(session.as_of) if person.name == me.name]
        if not matches:
            raise NotFound(f"{me.name} had not been added by then")
        [me] = matches
    if session.json:
        return output.print_json_lines([msgspec.to_builtins(me) | common_fields])
    return output.print_fields(
        [
            ("name", me.name),
            ("roles", ", ".join(me.roles) or "none"),
            ("tenants", ", ".join(me.tenants or ["all"])),
            ("key", me.key),
            *agent_fields,
            ("workspace", session.display_location),
        ]
    )
