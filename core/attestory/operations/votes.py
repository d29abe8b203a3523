"""The operation that approves or rejects a hold."""

from datetime import datetime

from msgspec import Struct

from attestory.authority.free_text import check_free_text
from attestory.authority.statement import Envelope, SignedStatement
from attestory.errors import AttestoryError, BadInput, Conflict, NotAllowed
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import operation
from attestory.operations.statements import append_statement, find_duplicate_seq, verify_envelope
from attestory.queries.review_queue import get_hold_status
from attestory.review.holds import Hold, HoldState
from attestory.review.votes import (
    Vote,
    describe_resolution,
    find_hold,
    find_vote_error,
    format_tally,
)
from attestory.state.fold import GATE_BY_HOLD_KIND
lazy from attestory.engine.writer import Writer


class Voted(Struct, frozen=True):
    id: int
    state: HoldState
    """`open` if more votes are needed; `closed` if it was stale and re-evaluation closed it."""
    seq: int
    approvals: str
    detail: str | None = None
    action: str | None = None
    """For a memory hold, the outcome of the item."""


@operation("vote", Access.SIGNATURE)
def cast_vote(call: CallContext, envelope: Envelope) -> Voted:
    """Log the approval or rejection in `envelope`. A stale hold is first re-evaluated."""
    signed = verify_envelope(call, envelope)
    act = signed.parsed.act
    if not isinstance(act, Vote):
        raise BadInput("not a vote")

    def run_job(writer: Writer) -> Voted | AttestoryError:
        seq = find_duplicate_seq(writer, signed) or _append_vote(writer, signed, act)
        return seq if isinstance(seq, AttestoryError) else _build_vote_result(writer, act.hold, seq)

    if isinstance(result := call.engine.submit_write(run_job).result(), AttestoryError):
        raise result
    return result


def _append_vote(writer: Writer, signed: SignedStatement, act: Vote) -> int | AttestoryError:
    state, now = writer.state, writer.now
    signer = signed.validate_signer(state, now)
    hold = find_hold(state, act.hold, signer)
    if not hold.may_decide(signer):
        raise NotAllowed(find_vote_error(state, hold, signer))
    check_free_text(act)
    act.check_preconditions(state, signer)
    basis = _require_open_hold(writer, hold, now)
    if act.binding != hold.compute_binding(basis):
        raise Conflict(f"hold {hold.id} changed after you looked at it; nothing written")
    gate = GATE_BY_HOLD_KIND[hold.kind]
    reevaluation = gate.reevaluate_hold(state, hold, now) if basis != hold.basis else None
    if reevaluation:
        seq = writer.add_entry(hold.tenant, reevaluation)
    if not (reevaluation and reevaluation.closed):
        try:
            act.authorize_signer(state, signer)
            act.check_preconditions(state, signer)
        except AttestoryError as error:
            # Raising would roll back the re-evaluation, which lets the hold's new role decide it.
            return error
        seq = append_statement(writer, signed)
    writer.add_entries(gate.resolve_hold(state, find_hold(state, hold.id, signer), now))
    return seq


def _require_open_hold(writer: Writer, hold: Hold, now: datetime) -> str:
    hold_state, basis = get_hold_status(writer.state, hold, now)
    if resolution := describe_resolution(hold, hold_state):
        raise Conflict(f"{resolution}; nothing written")
    return basis


def _build_vote_result(writer: Writer, hold_id: int, seq: int) -> Voted:
    state = writer.state
    hold = state.holds.get(hold_id)
    assert hold is not None
    hold_state = get_hold_status(state, hold, writer.now)[0]
    effect = GATE_BY_HOLD_KIND[hold.kind].describe_effect(state, hold, writer.now)
    reported_state = "approved" if hold_state == "used" else hold_state
    return Voted(
        hold.id,
        reported_state,
        seq,
        format_tally(state, hold),
        describe_resolution(hold, hold_state),
        effect,
    )
