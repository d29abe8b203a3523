"""The last step of the gate: opening a hold, joining one, or using its approval."""

from datetime import datetime
from functools import partial

from attestory.gate.binding import (
    check_rejections,
    compute_basis,
    compute_content_digest,
    encode_sorted,
    format_basis,
    select_bound_fields,
)
from attestory.gate.checks import is_mandate_active, list_covering_mandates, run_checks
from attestory.gate.decision import GATE_VERSION, Decision
from attestory.gate.reasons import APPROVED, Denial
from attestory.gate.request import Request
from attestory.gate.state import GateState
from attestory.policy.document import ActionSpec
from attestory.review.holds import Hold, InvalidBasis
from attestory.review.votes import GateCallbacks, HoldReevaluation, format_tally


def resolve_hold(
    state: GateState, request: Request, now: datetime, receipt: Decision, seq: int
) -> None:
    """Set the verdict in `receipt` for a request that passed every check and matched a
    hold rule.
    """
    policy = state.config.policy
    assert policy is not None
    action, agent_id = receipt.action or "", receipt.agent_id or ""
    spec, records = (
        policy.get_spec(action, receipt.gate),
        (receipt.record, *receipt.inherited_records),
    )
    receipt.content = compute_content_digest(spec, request.fields, agent_id, receipt.mandate_sha256)
    receipt.basis = format_basis(policy, (record.version if record else None for record in records))
    if receipt.gate >= 2:
        other_mandates = (
            issued
            for issued in list_covering_mandates(state, agent_id, action)
            if issued.mandate.id != receipt.mandate_id and is_mandate_active(state, issued, now)
        )
        check_rejections(state, other_mandates, request.fields, now, receipt)
    count_votes(state, now, receipt, seq)
    if receipt.hold == seq:
        receipt.detail = _describe_changed_fields(state, spec, request, receipt)


def count_votes(state: GateState, now: datetime, receipt: Decision, seq: int) -> None:
    """Set the verdict from the votes on the receipt's content and basis, or open hold `seq`."""
    hold = state.find_hold_by_content(receipt.content or "")
    if hold and hold.rejection and hold.basis != receipt.basis:
        hold = None
    if hold is None or not hold.is_live(now):
        receipt.decision, receipt.reason, receipt.hold = "HOLD", receipt.needs[0].rule, seq
        return
    receipt.hold = hold.id
    if rejection := hold.rejection:
        raise Denial("REJECTED", f"{rejection.person} rejected this: {rejection.reason}")
    hold = hold.with_basis(receipt.basis or "", receipt.needs, now)
    if hold.has_quorum(state):
        counted = {
            ballot.seq for need in hold.needs for ballot in hold.list_valid_approvals(need, state)
        }
        receipt.decision, receipt.reason = "PERMIT", APPROVED
        receipt.approvals = tuple(sorted(counted))
    else:
        receipt.decision, receipt.reason = "HOLD", receipt.needs[0].rule
        receipt.detail = f"hold {hold.id} has {format_tally(state, hold)} approvals"


def _describe_changed_fields(
    state: GateState, spec: ActionSpec, request: Request, receipt: Decision
) -> str | None:
    """If this request id was held before with other content, name the fields that differ."""
    previous_hold_id = state.request_holds.get((receipt.agent_id or "", receipt.request_id or ""))
    hold = None if previous_hold_id is None else state.holds.get(previous_hold_id)
    if hold is None:
        return None
    old = select_bound_fields(spec, Request.from_log(hold.payload).fields)
    new = select_bound_fields(spec, request.fields)
    changed = [
        name[:60]
        for name in old | new
        if name not in old
        or name not in new
        or encode_sorted(old[name]) != encode_sorted(new[name])
    ]
    changed += ["mandate_id"] * (hold.mandate_id != receipt.mandate_id)
    return f"it differs from hold {hold.id} in: {', '.join(changed[:10])}" if changed else None


def compute_current_basis(
    state: GateState, hold: Hold, now: datetime, gate_version: int = GATE_VERSION
) -> str:
    issued, policy = state.mandates.get(hold.mandate_id or ""), state.config.policy
    if not (
        policy
        and issued
        and is_mandate_active(state, issued, now)
        and state.find_active_agent(hold.agent_id or "")
    ):
        return InvalidBasis.VOID
    return compute_basis(state, issued, Request.from_log(hold.payload).fields, gate_version)


def reevaluate_hold(
    state: GateState, hold: Hold, now: datetime, gate_version: int = GATE_VERSION
) -> HoldReevaluation:
    basis = compute_current_basis(state, hold, now, gate_version)
    build_entry = partial(HoldReevaluation, hold.id, basis, gate=gate_version)
    agent, request = state.find_active_agent(hold.agent_id or ""), Request.from_log(hold.payload)
    receipt = Decision(agent_id=hold.agent_id, gate=gate_version)
    request.fields["mandate_id"] = hold.mandate_id
    try:
        if agent is None:
            raise Denial("UNKNOWN_WORKLOAD", "the agent was removed")
        run_checks(state, agent, request, now, receipt)
    except Denial as denial:
        return build_entry(closed=f"now denied, {denial.reason}: {denial.detail}")
    if not receipt.needs:
        return build_entry(closed="it needs no approval now; the agent may ask again")
    assert state.config.policy is not None
    spec = state.config.policy.get_spec(receipt.action or "", gate_version)
    if (
        compute_content_digest(spec, request.fields, agent.id, receipt.mandate_sha256)
        != hold.content
    ):
        return build_entry(closed="the policy binds other fields; the agent must ask again")
    return build_entry(receipt.needs)


ACTION_GATE = GateCallbacks(compute_current_basis, reevaluate_hold)
