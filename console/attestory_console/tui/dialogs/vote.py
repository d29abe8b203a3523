"""Dialogs that approve, reject or alias holds, each bound to the row that was displayed."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from attestory import Workspace
from attestory.currency import format_amount
from attestory.errors import Conflict
from attestory.inputs import DEFAULT_TENANT
from attestory.results import HoldDetail, HoldRow, Voted
from attestory_console.render.details.quotes import add_quoted_fields
from attestory_console.render.escaping import stringify_value
from attestory_console.render.labels import format_count
from attestory_console.render.layout import Document
from attestory_console.tui.dialogs.signing import (
    PendingStatement,
    Preview,
    SigningDialog,
    SigningResult,
)
from attestory_console.tui.session import Session

_VOTE_EFFECTS = {
    ("action", True): "With enough approvals, exactly this is allowed, once.",
    ("action", False): "The agent is denied, and is told your reason.",
    ("memory", True): "It is applied at once, or with the held nodes that it depends on.",
    ("memory", False): "The item and its dependents are rejected. Its writer gets your reason.",
}
_TRUNCATION_MARK = re.compile(r"… \[[\d,]+ more\]")
_MAX_INLINE_CHARACTERS = 8000
"""A longer request is truncated in the dialog, which says so."""


def build_vote_dialog(
    session: Session,
    verb: str,
    rows: Sequence[HoldRow],
    on_result: Callable[[SigningResult], None],
    filter: str = "",
) -> SigningDialog:
    """Return the dialog to vote on `rows`. Those that the queue's `filter` hides come first."""
    workspace, approves = session.workspace, verb == "approve"
    summary = _summarize_totals(rows)
    for row in rows:
        _describe_row(summary, row)
    statements = [
        PendingStatement(f"hold {row.id}", partial(_cast_vote, workspace, row, approves))
        for row in rows
    ]
    return SigningDialog(
        session,
        verb,
        f"{len(rows):,} holds" if rows[1:] else statements[0].name,
        summary,
        statements,
        on_result,
        style="good" if approves else "bad",
        read_preview=partial(_read_preview, workspace, rows, approves, filter),
    )


def _summarize_totals(rows: Sequence[HoldRow]) -> Document:
    totals = Counter[str]()
    for row in rows:
        totals[(row.currency or "").upper()] += row.amount_cents or 0
    if not (rows[1:] and +totals):
        return Document()
    amounts = (format_amount(cents, currency) for currency, cents in (+totals).items())
    return Document().add_paragraph(("Total ", "muted"), (" and ".join(amounts), "bold"))


def _describe_row(
    document: Document, row: HoldRow, fields: dict[str, object] | None = None
) -> None:
    """`fields`, if given, replaces the row's one-line excerpt."""
    prefix = f"#{row.id} "
    facts = (
        row.agent_id or row.proposer,
        None if row.tenant == DEFAULT_TENANT else row.tenant,
        row.subject if row.kind == "action" else None,
        *row.rules,
        f"has {row.approvals} approvals",
    )
    document.add_prefixed(
        (prefix, "muted"), (row.summary, "bold"), (" STALE" * row.stale, "bad.strong")
    )
    if fields:
        add_quoted_fields(
            document, fields, untruncated=len(stringify_value(fields)) <= _MAX_INLINE_CHARACTERS
        )
    elif row.words:
        document.add_prefixed((f"{'':{len(prefix)}}┃ ", "warn"), row.words, repeat_prefix=True)
    document.add_prefixed(" " * len(prefix), (" · ".join(fact for fact in facts if fact), "muted"))


def _get_full_fields(row: HoldRow, hold: HoldDetail) -> dict[str, object] | None:
    """Return all fields of the request or item, if the row's excerpt is truncated."""
    fields = hold.memory.fields if hold.memory else hold.receipt.request
    is_truncated = _TRUNCATION_MARK.search(row.words or "")
    return fields if is_truncated and isinstance(fields, dict) else None


def _read_preview(
    workspace: Workspace, rows: Sequence[HoldRow], approves: bool, filter: str
) -> Preview:
    """Preview each vote's effect, and list first the rows that `filter` hides. Blocking."""
    holds = {row.id: workspace.hold(row.id) for row in rows}
    hidden_ids = {
        row.id
        for row in rows
        if filter
        and not holds[row.id].ending
        and not workspace.queue(f"{filter} seq:{row.id}", limit=0).total
    }
    document, warnings = Document(), []
    if hidden_ids:
        warning = f"The filter hides {format_count(len(hidden_ids), 'marked hold')}, listed first."
        document.add_paragraph((warning, "warn.strong"))
        warnings.append(warning)
    document.add_document(_summarize_totals(rows))
    unobstructed = []
    for row in sorted(rows, key=lambda row: row.id not in hidden_ids):
        hold, indent = holds[row.id], " " * len(f"#{row.id} ")
        _describe_row(document, row, fields := _get_full_fields(row, hold))
        if fields:
            warnings.append(f"{row.id}: full text")
        if row.id in hidden_ids:
            document.add_prefixed(indent, ("hidden by the filter", "warn.strong"))
        if approves and hold.has_obstacle:
            document.add_prefixed(indent, (f"If you approve, {hold.if_approved}", "bad.strong"))
            warnings.append(f"{row.id}: {hold.if_approved}")
        else:
            unobstructed.append(row)
    document.add_blank_line()
    others = "For the others: " if len(unobstructed) < len(rows) else ""
    for kind in dict.fromkeys(row.kind for row in unobstructed):
        document.add_paragraph(others, _VOTE_EFFECTS[kind, approves])
    if approves and any("near_duplicate_key" in row.rules for row in unobstructed):
        document.add_paragraph("A near-duplicate stays a separate node.")
    return Preview(document, tuple(warnings))


def _cast_vote(workspace: Workspace, row: HoldRow, approves: bool, reason: str) -> str:
    try:
        vote = (workspace.approve if approves else workspace.reject)(row, reason)
    except Conflict as conflict:
        hold = workspace.hold(row.id)
        if hold.ending and hold.ballots:
            raise Conflict(f"{conflict} (their receipt is #{hold.ballots[-1].seq})") from None
        raise
    _check_vote_cast(vote)
    state = f"you approved, {vote.approvals}" if vote.state == "open" else vote.state
    return f"{state}{f' ({vote.action})' if vote.action else ''}, receipt #{vote.seq}"


def build_alias_dialog(
    session: Session, row: HoldRow, target: str, on_result: Callable[[SigningResult], None]
) -> SigningDialog:
    def sign_alias(reason: str) -> str:
        vote = session.workspace.alias(row, target, reason)
        _check_vote_cast(vote)
        return f"an alias of {target}, receipt #{vote.seq}"

    summary = Document().add_paragraph(
        (row.subject, "bold"), " becomes another name for ", (target, "bold"), "."
    )
    summary.add_blank_line().add_paragraph(
        "Nothing is merged, and `attestory alias undo` reverses it."
    )

    def read_preview() -> Preview:
        hold = session.workspace.hold(row.id)
        if not (hold.row.stale and hold.has_obstacle):
            return Preview(summary)
        warning = f"If you sign, {hold.if_approved}"
        return Preview(Document().add_paragraph((warning, "bad.strong")), (warning,))

    name = f"hold {row.id}"
    statements = [PendingStatement(name, sign_alias)]
    return SigningDialog(
        session,
        "alias",
        name,
        summary,
        statements,
        on_result,
        style="good",
        read_preview=read_preview,
    )


def _check_vote_cast(vote: Voted) -> None:
    if vote.state == "closed":
        outcome = "it needs a new vote" if vote.action == "held" else "your vote was not cast"
        raise Conflict(f"{vote.detail}; {outcome} (receipt #{vote.seq})")
