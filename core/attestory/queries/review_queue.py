"""The review queue: the open holds that a reader may see."""

from collections.abc import Callable
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from attestory.authority.state import READER_ROLES
from attestory.currency import format_amount
from attestory.errors import NotAllowed
from attestory.memory.entries import Proposal
from attestory.queries.context import Moment, ReadContext, compute_page_offset
from attestory.queries.filter import matches_term, parse_filter
from attestory.queries.request_summary import summarize_fields, truncate_text
from attestory.queries.timeline import Selection, require_one_currency
from attestory.review.holds import Hold, HoldKind, HoldState
from attestory.review.votes import describe_resolution, find_hold, find_vote_error, format_tally
from attestory.state.fold import GATE_BY_HOLD_KIND, State


class HoldRow(Struct, frozen=True):
    id: int
    kind: HoldKind
    subject: str
    stale: bool
    state: HoldState
    tenant: str
    summary: str
    agent_id: str | None
    rules: tuple[str, ...]
    approvals: str
    """Such as `1 of 2`."""
    opened_at: datetime
    expires_at: datetime | None
    binding: str
    """The digest that a vote on this version of the hold must sign."""
    own: bool
    """The reader proposed it."""
    cannot_approve: str | None
    cannot_reject: str | None
    proposer: str | None = None
    """The person who proposed it, if no agent did."""
    gist: str | None = None
    """Agent-supplied text that summarizes a request with no amount."""
    words: str | None = None
    """Proposer-supplied text: a request's fields besides the amount, or an item's claim."""
    amount_cents: int | None = None
    currency: str | None = None


class Queue(Struct, frozen=True):
    moment: Moment
    total: int
    offset: int
    holds: list[HoldRow]
    """Soonest expiry first."""


def get_hold_status(state: State, hold: Hold, now: datetime) -> tuple[HoldState, str]:
    """Return the state of `hold`, and the basis that it would be evaluated against at `now`."""
    basis = GATE_BY_HOLD_KIND[hold.kind].compute_basis(state, hold, now)
    return hold.get_state(state, now, is_stale=basis != hold.basis), basis


def list_open_holds(state: State, now: datetime) -> list[Hold]:
    """List the holds that are open at `now`. Only those with votes need a full status check."""
    return [
        hold
        for hold in state.holds.values()
        if hold.used_by is None
        and hold.needs
        and not hold.closed
        and (hold.expires_at is None or now < hold.expires_at)
        and (not hold.ballots or get_hold_status(state, hold, now)[0] == "open")
    ]


def _can_read_hold(context: ReadContext, hold: Hold) -> bool:
    reader = context.reader
    return reader.can_access(hold.tenant) and (
        reader.has_role(*READER_ROLES) or reader.name == hold.proposer or hold.may_decide(reader)
    )


def list_queue(
    context: ReadContext, text: str, offset: int, around: int | None, limit: int
) -> Queue:
    holds, reader = list_open_holds(context.state, context.moment.time), context.reader
    if reader.tenants is not None or not reader.has_role(*READER_ROLES):
        holds = [hold for hold in holds if _can_read_hold(context, hold)]
    if text.strip():
        holds = _filter_holds(context, holds, text)
    if limit > 0:
        expiring = sorted((hold for hold in holds if hold.expires_at), key=attrgetter("expires_at"))
        holds = expiring + [hold for hold in holds if not hold.expires_at]
    offset = compute_page_offset([hold.id for hold in holds], offset, around, limit)
    rows = [build_hold_row(context, hold) for hold in holds[offset : offset + max(limit, 0)]]
    return Queue(context.moment, len(holds), offset, rows)


class _RequestHeader(Struct):
    action: str
    amount_cents: Any = None
    currency: Any = None


_decode_header = msgspec.json.Decoder(_RequestHeader).decode


def _get_action(hold: Hold) -> str:
    if hold.kind == "action":
        return _decode_header(hold.payload).action
    return "forget" if Proposal.from_hold(hold).content.retracted else "remember"


_HOLD_FIELDS: dict[str, Callable[[Hold], list[str]]] = {
    "verdict": lambda _: ["hold"],
    "reason": lambda hold: [need.rule for need in hold.needs],
    "action": lambda hold: [_get_action(hold)],
}
"""Filter fields that are read from the hold, since its opening entry lacks or predates them."""


def _filter_holds(context: ReadContext, holds: list[Hold], text: str) -> list[Hold]:
    filter = parse_filter(text, context.moment.time)
    for term in filter.terms:
        if get_values := _HOLD_FIELDS.get(term.field):
            holds = [hold for hold in holds if matches_term(term, get_values(hold))]
    filter = filter.drop_fields(*_HOLD_FIELDS)
    if filter.compares_amounts:
        candidates = Selection.from_filter(context, filter.drop_fields("amount"))
        actions = (hold for hold in holds if hold.kind == "action" and hold.id in candidates)
        headers = (_decode_header(hold.payload) for hold in actions)
        require_one_currency(
            str(header.currency).upper()
            for header in headers
            if header.currency and header.amount_cents is not None
        )
    selection = Selection.from_filter(context, filter)
    return [hold for hold in holds if hold.id in selection]


def build_hold_row(context: ReadContext, hold: Hold) -> HoldRow:
    state, reader, now = context.state, context.reader, context.moment.time
    hold_state, basis = get_hold_status(state, hold, now)
    stale = basis != hold.basis and hold_state == "open"
    current = hold.with_basis(basis, hold.needs, now) if stale else hold
    end_reason, details = describe_resolution(hold, hold_state), _summarize_hold(state, hold)
    return HoldRow(
        id=hold.id,
        kind=hold.kind,
        subject=hold.subject,
        stale=stale,
        state=hold_state,
        tenant=hold.tenant,
        summary=details.summary,
        agent_id=hold.agent_id,
        rules=tuple(need.rule for need in hold.needs),
        approvals=format_tally(state, current),
        opened_at=hold.opened_at,
        expires_at=hold.expires_at,
        binding=hold.compute_binding(basis),
        own=reader.name == hold.proposer,
        cannot_approve=end_reason or find_vote_error(state, current, reader),
        cannot_reject=end_reason or find_vote_error(state, current, reader, approves=False),
        proposer=hold.proposer,
        gist=details.supplied_text
        if hold.kind == "action" and details.amount_cents is None
        else None,
        words=details.supplied_text,
        amount_cents=details.amount_cents,
        currency=details.currency,
    )


class _HoldSummary(NamedTuple):
    summary: str
    supplied_text: str | None
    amount_cents: int | None = None
    currency: str | None = None


def _summarize_hold(state: State, hold: Hold) -> _HoldSummary:
    if hold.kind == "memory":
        proposal = Proposal.from_hold(hold)
        claim = state.get_claim_text(proposal.node, proposal.content).strip()
        return _HoldSummary(f"{_get_action(hold)} {hold.subject}", truncate_text(claim) or None)
    request: dict[str, Any] = msgspec.json.decode(hold.payload)
    action, supplied_text = request["action"], summarize_fields(state.config.policy, request)
    if (cents := request.get("amount_cents")) is None:
        return _HoldSummary(action, supplied_text)
    currency = request.get("currency")
    return _HoldSummary(
        f"{action} {format_amount(cents, currency)}", supplied_text, cents, currency
    )


def get_readable_hold(context: ReadContext, hold_id: int) -> Hold:
    """Return the hold, or raise NotAllowed. Anyone who may decide a hold may read it."""
    hold = find_hold(context.state, hold_id, context.reader)
    if not _can_read_hold(context, hold):
        raise NotAllowed(find_vote_error(context.state, hold, context.reader, approves=False))
    return hold
