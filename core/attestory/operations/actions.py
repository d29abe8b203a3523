"""Operations for agents: request verdicts, report outcomes and wait for holds."""

from collections.abc import Callable
from concurrent.futures import Future

from msgspec import Struct

from attestory.cancellation import is_caller_gone
from attestory.errors import BadInput, NotFound, Unavailable
from attestory.gate.decision import Verdict
from attestory.gate.evaluation import decide_request as run_gate
from attestory.gate.outcomes import MAX_DETAIL_LENGTH, Outcome, check_status
from attestory.gate.reasons import CHECKS
from attestory.masking.text import mask_text
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import queued
from attestory.operations.statements import Recorded
from attestory.queries.review_queue import get_hold_status
from attestory.review.holds import HoldState
from attestory.review.votes import describe_resolution
lazy from attestory.engine.writer import Writer

MAX_BATCH_SIZE = 4096
_MASKED_CHARACTERS = 4 * MAX_DETAIL_LENGTH

_UNKNOWN_AGENT_CHECK = next(check for check in CHECKS if check.name == "agent")
_UNLOGGED_DENIAL = Verdict(
    None, "DENY", _UNKNOWN_AGENT_CHECK.reason, detail=_UNKNOWN_AGENT_CHECK.meaning
)


class HoldStatus(Struct, frozen=True):
    id: int
    state: HoldState
    """On `approved`, send the same request again to get the permit."""
    detail: str | None


@queued("decide", Access.AGENT)
def decide_requests(call: CallContext, requests: list[str]) -> Future[list[Verdict]]:
    """Return a verdict for each of `requests`, in order. Each request is a JSON object as text.

    The receipts are durable before the response is sent.
    """
    if len(requests) > MAX_BATCH_SIZE:
        raise BadInput(f"send at most {MAX_BATCH_SIZE:,} requests per batch")
    engine = call.engine
    is_unknown_caller = engine.is_open and call.find_agent(engine.snapshot.state) is None
    if is_unknown_caller and engine.denial_limiter.count_if_limited(len(requests)):
        future = Future[list[Verdict]]()
        future.set_result([_UNLOGGED_DENIAL] * len(requests))
        return future
    return engine.submit_write(build_decision_job(call, requests))


def build_decision_job(call: CallContext, requests: list[str]) -> Callable[[Writer], list[Verdict]]:
    is_abandoned = is_caller_gone.get()

    def run_job(writer: Writer) -> list[Verdict]:
        if is_abandoned():  # a permit would consume an approval and budget, unused
            raise Unavailable("the call was cancelled before it was judged")
        state, now, parser, is_clock_behind = (
            writer.state,
            writer.now,
            writer.request_parser,
            writer.is_clock_behind,
        )
        agent = call.find_agent(state)
        tenant = agent.tenant if agent else None
        verdicts = []
        for text in requests:
            unlogged = None if agent else call.engine.denial_limiter.acquire_token()
            if agent is None and unlogged is None:
                verdicts.append(_UNLOGGED_DENIAL)
                continue
            mandate, receipt = run_gate(
                state, agent, text, now, parser, is_clock_behind=is_clock_behind
            )
            receipt.unlogged = unlogged or None
            if mandate:
                writer.add_entry(tenant, mandate)
            verdicts.append(Verdict.from_receipt(writer.add_entry(tenant, receipt), receipt))
        return verdicts

    return run_job


@queued("outcome", Access.AGENT)
def record_outcome(
    call: CallContext, request_id: str, status: str, detail: str | None = None
) -> Future[Recorded]:
    """Record the `status` of the permitted action `request_id`, such as `succeeded` or `failed`.

    Repeating the permit's latest outcome returns the existing entry, and writes nothing.
    """
    check_status(status)
    detail = detail and _mask_and_truncate(detail)

    def run_job(writer: Writer) -> Recorded:
        agent = call.require_agent(writer.state)
        permit = writer.state.permits.find_seq(agent.id, request_id)
        if permit is None:
            raise NotFound(f"{agent.id} has no permit with the request id {request_id[:256]}")
        body = Outcome(permit, request_id, agent.id, status, detail)
        seq = writer.state.latest_outcomes.get(permit)
        if seq is None or writer.read_body(seq) != body:
            seq = writer.add_entry(agent.tenant, body)
        return Recorded(seq, body.TYPE, body.format_summary())

    return call.engine.submit_write(run_job)


def _mask_and_truncate(detail: str) -> str:
    """Mask first, since a secret that truncation has split is no longer recognised."""
    masked = mask_text(detail[:_MASKED_CHARACTERS])
    if len(masked) <= MAX_DETAIL_LENGTH and len(detail) <= _MASKED_CHARACTERS:
        return masked
    return f"{masked[:MAX_DETAIL_LENGTH]}… ({len(detail):,} characters in all)"


@queued("await_hold", Access.AGENT)
def await_hold(call: CallContext, hold: int, seconds: float = 0) -> Future[HoldStatus]:
    """Return the state of the agent's `hold`.

    Waits up to `seconds` (at most 60) while the hold is open.
    """
    engine = call.engine

    def poll_hold(timed_out: bool) -> HoldStatus | None:
        state = engine.snapshot.state
        agent, current_hold = call.require_agent(state), state.holds.get(hold)
        if current_hold is None or current_hold.agent_id != agent.id:
            raise NotFound(f"{agent.id} has no hold {hold}")
        hold_state = get_hold_status(state, current_hold, engine.get_current_time())[0]
        if hold_state == "open" and not timed_out:
            return None
        reason_suffix = f": {current_hold.rejection.reason}" if current_hold.rejection else ""
        return HoldStatus(
            hold,
            hold_state,
            (resolution := describe_resolution(current_hold, hold_state))
            and resolution + reason_suffix,
        )

    return engine.waiters.add_waiter(poll_hold, seconds, poll_now=engine.is_open)
