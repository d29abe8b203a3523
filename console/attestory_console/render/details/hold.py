"""Render a hold for the approver who decides it."""

from attestory.inputs import DEFAULT_TENANT
from attestory.results import Explanation, HoldDetail, HoldRow
from attestory.timestamps import format_display_time
from attestory_console.render.details.belief import add_citations
from attestory_console.render.details.memory_hold import add_memory_details
from attestory_console.render.details.quotes import add_untrusted_text
from attestory_console.render.details.receipt import (
    add_authority_chain,
    add_checks,
    add_entry_list,
    add_trusted_records,
)
from attestory_console.render.labels import format_clock_time
from attestory_console.render.layout import Document, TextPart
from attestory_console.render.states import format_state_label

_APPROVE_LABEL = "IF YOU APPROVE"


def describe_hold(hold: HoldDetail, document: Document | None = None) -> Document:
    document = document or Document()
    if document.is_printed:
        _add_title(document, hold.row)
    rows: list[tuple[TextPart, TextPart]] = []
    if hold.ending:
        rows.append((("ENDED", "bad.strong"), hold.ending))
    if hold.staleness:
        stale = f"{hold.staleness}. Earlier votes no longer count; the next re-evaluates it."
        rows.append((("STALE", "bad.strong"), stale))
    votes = f"; it has {hold.row.approvals}" if hold.row.kind == "action" else ""
    has_options = hold.row.state == "open" or not document.is_printed
    if has_options:
        rows.append(((_APPROVE_LABEL, "good.strong"), (hold.if_approved, "bold")))
    document.add_grid(rows)
    if hold.row.gist:
        document.add_prefixed(("┃ ", "warn"), hold.row.gist, repeat_prefix=True)
    otherwise = (("IF YOU DO NOT".ljust(len(_APPROVE_LABEL)), "muted.strong"), hold.otherwise)
    reason = (("HELD BECAUSE", "warn.strong"), f"{hold.why}{votes}.")
    document.add_grid([otherwise, reason] if has_options else [reason])
    if hold.ballots:
        document.add_heading("votes")
    for ballot in hold.ballots:
        prefix = ("✓ ", "good.strong") if ballot.approves else ("✗ ", "bad.strong")
        time_label = (f" #{ballot.seq} {format_clock_time(ballot.at)} ", "muted")
        document.add_prefixed(prefix, (ballot.person, "bold"), time_label, ballot.reason)
    if hold.memory:
        add_memory_details(document, hold.memory, hold.row.rules)
    else:
        _add_action_details(document, hold.receipt)
    add_entry_list(document, "earlier on the same subject", hold.earlier, hold.receipt.moment.time)
    add_entry_list(document, "recent activity", hold.recent, hold.receipt.moment.time)
    return document


def _add_title(document: Document, row: HoldRow) -> None:
    is_open = row.state == "open"
    held = f" ({row.approvals}), held {format_display_time(row.opened_at)}"
    document.add_paragraph((f"Hold {row.id} ", "bold"), format_state_label(row.state), held)
    document.add_fields(
        ("tenant", None if row.tenant == DEFAULT_TENANT else row.tenant),
        ("request", None if is_open else row.summary),
        ("cannot approve", row.cannot_approve if is_open else None),
    )


def _add_action_details(document: Document, receipt: Explanation) -> None:
    omitted_fields = ["request_id", "mandate_id", "agent_id", "tenant", "action"]
    omitted_fields += ["amount_cents", "currency"] if receipt.amount_cents else []
    add_untrusted_text(document, receipt.request, omitted_fields)
    add_checks(document, receipt.checks, "checks, when it was held")
    document.add_heading("who delegated")
    add_authority_chain(document, receipt)
    add_citations(document, receipt.relies_on)
    add_trusted_records(document, receipt)
