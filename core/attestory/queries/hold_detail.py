"""Collect the information that an approver needs to decide one hold."""

from typing import Any

from msgspec import Struct

from attestory.queries.approval_preview import ApprovalPreview, preview_action, preview_memory
from attestory.queries.checklist import format_quorum
from attestory.queries.context import ReadContext, Row
from attestory.queries.explanation import Explanation, explain_entry
from attestory.queries.proposals import MemoryHold, build_memory_hold, describe_staleness
from attestory.queries.review_queue import HoldRow, build_hold_row, get_readable_hold
from attestory.review.holds import Ballot, Hold
from attestory.review.votes import describe_resolution
from attestory.timestamps import format_display_time

_MAX_CONTEXT_ROWS = 5


class HoldDetail(Struct, frozen=True):
    row: HoldRow
    if_approved: str
    otherwise: str
    why: str
    staleness: str | None
    """What changed since it was judged."""
    ending: str | None
    ballots: tuple[Ballot, ...]
    receipt: Explanation
    """The entry that opened it."""
    recent: list[Row]
    """The same agent's latest verdicts."""
    earlier: list[Row]
    """Other verdicts on the same record, or other entries on the same node."""
    memory: MemoryHold | None = None
    has_obstacle: bool = False
    """An approval would not permit the action or write the item. `if_approved` says why."""


def _can_preview(context: ReadContext, row: HoldRow) -> bool:
    return row.state == "open" and context.head.trust != "invalidated"


def get_hold_detail(context: ReadContext, hold_id: int) -> HoldDetail:
    hold = get_readable_hold(context, hold_id)
    build_detail = _build_memory_detail if hold.kind == "memory" else _build_action_detail
    return build_detail(
        context, hold, build_hold_row(context, hold), explain_entry(context, hold.id)
    )


def _build_memory_detail(
    context: ReadContext, hold: Hold, row: HoldRow, receipt: Explanation
) -> HoldDetail:
    item = build_memory_hold(context, hold)
    reasons = [
        finding.message for finding in item.findings if finding.check in row.rules or not row.rules
    ]
    preview = preview_memory(context, hold) if _can_preview(context, row) else ApprovalPreview()
    return HoldDetail(
        row=row,
        if_approved=preview.obstacle or item.effect,
        has_obstacle=bool(preview.obstacle),
        otherwise="the hold stays open, and memory is unchanged.",
        why="; ".join(reasons or row.rules),
        staleness=describe_staleness(context.state, hold) if row.stale else None,
        ending=describe_resolution(hold, row.state),
        ballots=() if row.stale else hold.ballots,
        receipt=receipt,
        recent=[],
        earlier=_list_recent_rows(context, hold, "node = ?", [hold.subject]),
        memory=item,
    )


def _build_action_detail(
    context: ReadContext, hold: Hold, row: HoldRow, receipt: Explanation
) -> HoldDetail:
    record = receipt.record
    type_prefix = f"{record.type} " if record and not record.key.startswith(record.type) else ""
    target = f", on {type_prefix}{record.key}" if record else ""
    policy = context.state.config.policy
    cosmetic = policy.get_spec(receipt.action or "").cosmetic if policy else ()
    cosmetic_note = f" ({', '.join(cosmetic)} may change)" if cosmetic else ""
    effect = (
        f"{hold.agent_id} may run {row.summary} once{target}, exactly as requested{cosmetic_note}."
    )
    is_ledger_valid = context.head.trust != "invalidated"
    preview = ApprovalPreview()
    if _can_preview(context, row):
        preview = preview_action(context, hold, receipt)
    if preview.missing_approval_count > 1:
        effect = f"after {preview.missing_approval_count - 1} more besides yours, {effect}"
    fallback_reason = (
        "its rules were changed" if is_ledger_valid else "entries that it depends on may be corrupt"
    )
    expires_at = hold.expires_at
    changed = [
        f"{fact.name}: {fact.now} (was {fact.then})"
        for fact in receipt.circumstances
        if fact.now != fact.then
    ]
    return HoldDetail(
        row=row,
        if_approved=preview.obstacle or effect,
        has_obstacle=bool(preview.obstacle),
        otherwise=f"it expires as a denial at {format_display_time(expires_at)}."
        if expires_at
        else "the hold stays open.",
        why="; ".join(f"{need.rule} needs {format_quorum(need)}" for need in hold.needs),
        staleness=("; ".join(changed) or fallback_reason) if row.stale else None,
        ending=describe_resolution(hold, row.state),
        ballots=() if row.stale else hold.ballots,
        receipt=receipt,
        recent=_list_recent_verdicts(context, hold, "agent = ?", [hold.agent_id]),
        earlier=_list_recent_verdicts(
            context, hold, "record_type = ? AND record = ?", [record.type, record.key]
        )
        if record
        else [],
    )


def _list_recent_verdicts(
    context: ReadContext, hold: Hold, where: str, values: list[Any]
) -> list[Row]:
    return _list_recent_rows(context, hold, f"{where} AND type = 'decision'", values)


def _list_recent_rows(context: ReadContext, hold: Hold, where: str, values: list[Any]) -> list[Row]:
    sql = f"""SELECT seq FROM timeline
              WHERE {where} AND tenant = ? AND seq < ? AND seq <> ?
              ORDER BY seq DESC LIMIT {_MAX_CONTEXT_ROWS}"""
    rows = context.query_views(sql, [*values, hold.tenant, context.size, hold.id])
    return context.get_rows(sorted(seq for (seq,) in rows))
