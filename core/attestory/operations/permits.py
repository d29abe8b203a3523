"""Queries by an agent about a permit that it already has."""

from attestory.errors import NotFound
from attestory.gate.checks import is_mandate_active
from attestory.gate.decision import Decision
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import operation
from attestory.state.fold import decode_entry


@operation("is_permit_current", Access.AGENT)
def is_permit_current(call: CallContext, request_id: str) -> bool:
    """Return whether the mandate and policy that permitted `request_id` are still active.

    The result is false unless the ledger is verified.
    """
    engine = call.engine
    head = engine.snapshot
    agent = call.require_agent(head.state)
    seq = head.state.permits.find_seq(agent.id, request_id)
    if seq is None:
        raise NotFound(f"{agent.id} has no permit with the request id {request_id[:256]}")
    receipt = decode_entry(engine.read_lines([seq])[seq]).body
    assert isinstance(receipt, Decision)
    issued, policy = head.state.mandates.get(receipt.mandate_id or ""), head.state.config.policy
    if head.trust != "verified" or issued is None or policy is None:
        return False
    return policy.sha256 == receipt.policy_sha256 and is_mandate_active(
        head.state, issued, engine.get_current_time()
    )
