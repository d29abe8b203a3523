"""The action gate: (state, request, now) → entries. No I/O, and no clock."""

from datetime import datetime
from functools import partial

from msgspec import Raw

from attestory.authority.names import normalize_nfc
from attestory.authority.state import Agent
from attestory.gate.checks import run_checks
from attestory.gate.decision import GATE_VERSION, Decision, UnmaskedVerdict
from attestory.gate.holds import resolve_hold
from attestory.gate.reasons import PERMITTED, Denial
from attestory.gate.request import (
    IDENTIFIER_FIELDS,
    MAX_VALUE_BYTES,
    Request,
    RequestParser,
    is_plain_request,
)
from attestory.gate.state import GateState
from attestory.ledger.entry import Body

GateResult = tuple[Body | None, Decision]
"""A mandate signed offline that must be logged first, if any, and the receipt."""

_REQUEST_ID_FIELD = frozenset(("request_id",))
_UNMATCHED_REASONS = frozenset(
    (
        "CLOCK_BEHIND",
        "MALFORMED_REQUEST",
        "REPLAYED_REQUEST",
        "UNKNOWN_MANDATE",
        "INVALID_MANDATE_SIGNATURE",
        "WRONG_AGENT_OR_TENANT",
        "ACTION_NOT_IN_SCOPE",
        "CURRENCY_MISMATCH",
    )
)


def evaluate_request(
    state: GateState,
    agent: Agent | None,
    request: Request,
    now: datetime,
    *,
    is_clock_behind: bool = False,
    gate_version: int = GATE_VERSION,
    unmasked: UnmaskedVerdict | None = None,
) -> GateResult:
    """Evaluate `request` in its logged form.

    `is_clock_behind` means that the clock is more than a minute behind the ledger. `unmasked` is
    the verdict on the request before masking, which can only make this one stricter.
    """
    config, unlogged = state.config, None
    receipt = Decision(
        agent_id=agent.id if agent else None,
        revocation_revision=config.revocation_revision,
        gate=gate_version,
        request=Raw(request.logged),
    )
    if policy := config.policy:
        receipt.policy_id, receipt.policy_sha256 = policy.document.id, policy.sha256
    try:
        # 1, 2. The clock can be trusted, and the caller is a current agent.
        if is_clock_behind:
            raise Denial("CLOCK_BEHIND", "fix the clock, or have an owner run `clock correct`")
        if agent is None:
            raise Denial(
                "UNKNOWN_WORKLOAD", "no current agent has this credential (ATTESTORY_TOKEN)"
            )
        unlogged = run_checks(state, agent, request, now, receipt)
        if unmasked:
            _apply_unmasked_verdict(receipt, unmasked)
        # 18. People have approved it, where a rule asks for that.
        if receipt.needs:
            resolve_hold(state, request, now, receipt, state.size + (unlogged is not None))
        else:
            receipt.decision, receipt.reason = "PERMIT", PERMITTED
    except Denial as denial:
        receipt.decision, receipt.reason, receipt.detail = "DENY", denial.reason, denial.detail
    return unlogged, receipt


def _apply_unmasked_verdict(receipt: Decision, unmasked: UnmaskedVerdict) -> None:
    """Record in `receipt` what only the unmasked request matched, since replay cannot derive it."""
    if unmasked.denial:
        receipt.unmasked, receipt.needs = UnmaskedVerdict(unmasked.denial), ()
        raise Denial(unmasked.denial, "denied for a value that is masked in this receipt")
    if needs := tuple(need for need in unmasked.needs if need not in receipt.needs):
        receipt.unmasked = UnmaskedVerdict(needs=needs)
        receipt.needs += needs


def decide_request(
    state: GateState,
    agent: Agent | None,
    text: str,
    now: datetime,
    parser: RequestParser,
    *,
    is_clock_behind: bool = False,
) -> GateResult:
    """Evaluate the request `text`, logging no secret and only what replay and review need.

    A request with a secret is evaluated twice, as sent and as logged; the stricter verdict wins.
    """
    policy = state.config.policy
    secrets = policy.document.secrets if policy else ()
    if agent is None:
        request = parser.build_malformed(text, "the caller is unknown")
    else:
        request = parser.parse(text, secrets)
    unlogged, receipt = evaluate_request(
        state, agent, request, now, is_clock_behind=is_clock_behind
    )
    if is_plain_request(request, _get_matched_identifiers(receipt)):
        return unlogged, receipt
    evaluate = partial(evaluate_request, state, agent, now=now, is_clock_behind=is_clock_behind)
    loggable = request
    if len(request.logged) > MAX_VALUE_BYTES and receipt.hold is None:
        abridged = parser.digest_long_values(request, _list_read_fields(state, receipt))
        # A hold on the whole request may have chosen the mandate, and replay must find that hold.
        is_mandate_chosen = receipt.mandate_id and "mandate_id" not in request.fields
        if not is_mandate_chosen or evaluate(abridged)[1].mandate_id == receipt.mandate_id:
            loggable = abridged
    retained_names = _get_matched_identifiers(receipt) | _list_matched_keys(state, receipt, request)
    masked = parser.mask_by_shape(loggable, secrets, retained_names)
    if masked is loggable:
        receipt.request = Raw(loggable.logged)
        return unlogged, receipt
    unmasked = UnmaskedVerdict(
        receipt.reason if receipt.decision == "DENY" else None, receipt.needs
    )
    unlogged, receipt = evaluate(masked, unmasked=unmasked)
    if loggable is not request and receipt.hold is not None:  # only the masked request is held
        return evaluate(parser.mask_by_shape(request, secrets, retained_names), unmasked=unmasked)
    return unlogged, receipt


def _get_matched_identifiers(receipt: Decision) -> frozenset[str]:
    """Return the fields that match signed entries, in which their values are already logged."""
    return _REQUEST_ID_FIELD if receipt.reason in _UNMATCHED_REASONS else IDENTIFIER_FIELDS


def _list_matched_keys(state: GateState, receipt: Decision, request: Request) -> set[str]:
    """Return the fields that hold the key of an existing record.

    Masking a record's key would separate the record from its total, and so disable a limit on it.
    """
    policy = state.config.policy
    if receipt.reason in _UNMATCHED_REASONS or not (policy and receipt.action):
        return set()
    records = (receipt.record, *receipt.inherited_records)
    keys = {record.key for record in records if record and record.version is not None}
    return {
        lookup.key
        for lookup in policy.get_spec(receipt.action).lookups
        if normalize_nfc(str(request.fields.get(lookup.key))) in keys
    }


def _list_read_fields(state: GateState, receipt: Decision) -> set[str]:
    policy = state.config.policy
    read_fields = policy.get_spec(receipt.action).read_fields if policy and receipt.action else ()
    return {"mandate", "relies_on", *read_fields}
