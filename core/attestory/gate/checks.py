"""The checks before a hold, numbered in the order of `reasons.CHECKS`. Each raises Denial."""

from datetime import datetime
from operator import itemgetter

from attestory.authority.mandates import MAX_AMOUNT, IssuedMandate, Mandate
from attestory.authority.names import (
    MAX_NAME_LENGTH,
    is_valid_name,
    matches_any_pattern,
    normalize_nfc,
)
from attestory.authority.state import Agent
from attestory.authority.statement import SignedStatement
from attestory.currency import format_amount
from attestory.gate.binding import check_rejections, find_live_holds
from attestory.gate.decision import Decision
from attestory.gate.offline_mandates import verify_embedded_mandate
from attestory.gate.policy_evaluation import Fields, evaluate_policy
from attestory.gate.reasons import CHECKS, Denial
from attestory.gate.request import Request
from attestory.gate.state import GateState, MandateUsage
from attestory.policy.document import ActionSpec, ResolvedSpec
from attestory.timestamps import format_display_time

_STRING_FIELDS = ("mandate_id", "agent_id", "tenant", "purpose", "currency")
_PYTHON_TYPES = {"string": str, "integer": int, "boolean": bool, "strings": list}
_CHECK_INDEXES = frozendict({check.reason: index for index, check in enumerate(CHECKS)})
_MOVES_MONEY_HINT = " (if the action moves no money, the policy can set `moves_money: false` on it)"
_EMPTY_SPEC = ResolvedSpec()
_NO_USAGE = MandateUsage()


def run_checks(
    state: GateState, agent: Agent, request: Request, now: datetime, receipt: Decision
) -> SignedStatement | None:
    """Fill in `receipt` up to the first failing check. Its `needs` are the matching hold rules.

    Return the statement of a mandate that was signed offline and must now be logged, if any.
    """
    fields, policy = request.fields, state.config.policy
    # 3. The request is well formed.
    if request.error:
        raise Denial("MALFORMED_REQUEST", request.error)
    request_id, action = _parse_standard_fields(fields, receipt)
    spec = policy.get_spec(action, receipt.gate) if policy else _EMPTY_SPEC
    receipt.risk, receipt.controls = spec.risk, spec.controls
    if not request.logged.isascii():
        _check_nfc_names(fields, spec)
    visible_fields = _parse_declared_fields(fields, spec)
    # 4. Its id is unused.
    if (first_permit := state.permits.find_seq(agent.id, request_id)) is not None:
        receipt.first_receipt = first_permit
        raise Denial("REPLAYED_REQUEST", f"entry {first_permit} already permitted this request id")
    # 5, 6. There is a mandate, which its issuer signed.
    mandates, unlogged = _find_mandates(state, agent, fields, now)
    issued = mandates[0]
    if has_several := len(mandates) > 1:
        issued = _choose_mandate(state, agent, mandates, spec, fields, now, receipt)
    mandate = issued.mandate
    receipt.mandate_id, receipt.mandate_sha256 = mandate.id, issued.sha256
    receipt.human_id = issued.issuer
    # 7 to 9. It is authorized, unrevoked and within its validity period.
    check_mandate_active(state, issued, now)
    # 10 to 15. It covers this request.
    _check_coverage(state, agent, mandate, spec, fields)
    # 16, 17. The policy allows it.
    visible_fields["agent_id"], visible_fields["tenant"], visible_fields["action"] = (
        agent.id,
        agent.tenant,
        action,
    )
    if "mandate_id" in spec.fields:  # otherwise omitting it would bypass a rule on it
        visible_fields["mandate_id"] = mandate.id
    evaluate_policy(state, mandate, spec, request, visible_fields, receipt)
    if has_several and not receipt.needs:  # a hold rule may have matched under another mandate
        check_rejections(state, mandates, fields, now, receipt)
    return unlogged


def _build_malformed_denial(field: str, expected: str) -> Denial:
    return Denial("MALFORMED_REQUEST", f"{field} must be {expected}")


def _parse_standard_fields(fields: Fields, receipt: Decision) -> tuple[str, str]:
    request_id, action = fields.get("request_id"), fields.get("action")
    receipt.request_id = request_id if is_valid_name(request_id) else None
    receipt.action = action if is_valid_name(action) else None
    name_format = f"text of 1 to {MAX_NAME_LENGTH} visible characters"
    if receipt.request_id is None:
        raise _build_malformed_denial("request_id", name_format)
    if receipt.action is None:
        raise _build_malformed_denial("action", name_format)
    for field in _STRING_FIELDS:
        value = fields.get(field, "")
        if type(value) is not str or len(value) > MAX_NAME_LENGTH:
            raise _build_malformed_denial(field, f"text of at most {MAX_NAME_LENGTH} characters")
    receipt.currency = fields.get("currency")
    if "amount_cents" in fields:
        amount = fields["amount_cents"]
        if type(amount) is not int or not 1 <= amount <= MAX_AMOUNT:
            raise _build_malformed_denial("amount_cents", f"a whole number from 1 to {MAX_AMOUNT}")
        receipt.amount_cents = amount
    if "mandate" in fields and type(fields["mandate"]) is not dict:
        raise _build_malformed_denial(
            "mandate", "the object that `mandate sign` prints; for an id, use mandate_id"
        )
    if "relies_on" in fields and not _is_string_list(fields["relies_on"]):
        raise _build_malformed_denial("relies_on", "a list of beliefs, each written kind:key")
    return receipt.request_id, receipt.action


def _check_nfc_names(fields: Fields, spec: ActionSpec) -> None:
    """Deny an action or field name that is not in NFC, since the policy would not match it."""
    read_fields = spec.read_fields
    for name in (
        fields["action"],
        *(name for name in fields if normalize_nfc(name) in read_fields),
    ):
        if name != normalize_nfc(name):
            raise _build_malformed_denial(
                name, "written in NFC, with each accent part of its letter"
            )


def _is_string_list(value: object) -> bool:
    return type(value) is list and all(type(item) is str for item in value)


def _parse_declared_fields(fields: Fields, spec: ActionSpec) -> Fields:
    visible_fields = {}
    for name, field_type in spec.fields.items():
        if name in fields:
            value = visible_fields[name] = fields[name]
            if (
                type(value) is not _PYTHON_TYPES[field_type]
                or (type(value) is int and abs(value) > MAX_AMOUNT)
                or (field_type == "strings" and not _is_string_list(value))
            ):
                raise _build_malformed_denial(
                    name, f"of the type {field_type}, as the policy lists it"
                )
    for lookup in spec.lookups:
        key = fields.get(lookup.key, "")
        if type(key) not in (str, int):
            raise _build_malformed_denial(lookup.key, "text or a whole number")
        if type(key) is str and len(key) > MAX_NAME_LENGTH:
            raise _build_malformed_denial(
                lookup.key, f"text of at most {MAX_NAME_LENGTH} characters"
            )
    return visible_fields


def _find_mandates(
    state: GateState, agent: Agent, fields: Fields, now: datetime
) -> tuple[list[IssuedMandate], SignedStatement | None]:
    """Return the candidate mandates, and the statement of one that is not yet logged."""
    mandate_id, action = fields.get("mandate_id"), fields["action"]
    if "mandate" in fields:
        issued, unlogged = verify_embedded_mandate(state, agent.tenant, fields["mandate"], now)
        if mandate_id not in (None, issued.mandate.id):
            raise Denial("UNKNOWN_MANDATE", "mandate_id is not the id of the mandate carried")
        return [issued], unlogged
    if mandate_id is None:
        covering = list_covering_mandates(state, agent.id, action)
        if not covering:
            raise Denial("UNKNOWN_MANDATE", f"{agent.id} has no mandate for {action}")
        # If none is active, the newest one supplies the denial reason.
        return [issued for issued in covering if is_mandate_active(state, issued, now)] or covering[
            -1:
        ], None
    referenced = state.mandates.get(mandate_id)
    if referenced is None or referenced.mandate.tenant != agent.tenant:
        raise Denial("UNKNOWN_MANDATE", f"there is no mandate {mandate_id}")
    return [referenced], None


def list_covering_mandates(state: GateState, agent_id: str, action: str) -> list[IssuedMandate]:
    """Return the agent's logged mandates that cover `action`, oldest first."""
    mandates = map(state.mandates.get, state.agent_mandates.iter_versions(agent_id))
    covering = [
        issued
        for issued in mandates
        if issued and matches_any_pattern(issued.mandate.actions, action)
    ]
    return covering[::-1]


def _choose_mandate(
    state: GateState,
    agent: Agent,
    mandates: list[IssuedMandate],
    spec: ActionSpec,
    fields: Fields,
    now: datetime,
    receipt: Decision,
) -> IssuedMandate:
    """Choose among live `mandates`, without the rules, so that no choice can avoid a forbid.

    Of those that cover the request: one with an approved hold on it, then one with an open hold,
    then the oldest. If none covers it, the oldest of those that pass the most checks.
    """
    if receipt.gate < 2:
        names = ", ".join(issued.mandate.id for issued in mandates[::-1][:5])
        raise Denial("UNKNOWN_MANDATE", f"several mandates cover this ({names}); give mandate_id")
    passing, failures = [], []
    for issued in mandates:
        try:
            _check_coverage(state, agent, issued.mandate, spec, fields)
        except Denial as denial:
            failures.append((_CHECK_INDEXES[denial.reason], issued))
        else:
            passing.append(issued)
    if not passing:
        return max(failures, key=itemgetter(0))[1]
    holds = list(find_live_holds(state, passing, fields, now, receipt.gate))
    return max(holds, key=lambda pair: pair[1].has_quorum(state))[0] if holds else passing[0]


def check_mandate_active(state: GateState, issued: IssuedMandate, now: datetime) -> None:
    mandate = issued.mandate
    if error := issued.find_issuer_error(state):
        raise Denial("ISSUER_NOT_AUTHORIZED", error)
    if revocation := issued.find_revocation(state):
        raise Denial(
            "REVOKED_MANDATE",
            f"{revocation.by} revoked {mandate.id} at {format_display_time(revocation.at)}",
        )
    if now >= mandate.expires_at:
        raise Denial(
            "MANDATE_OUTSIDE_VALIDITY", f"it expired at {format_display_time(mandate.expires_at)}"
        )
    if mandate.not_before and now < mandate.not_before:
        raise Denial(
            "MANDATE_OUTSIDE_VALIDITY", f"it begins at {format_display_time(mandate.not_before)}"
        )


def is_mandate_active(state: GateState, issued: IssuedMandate, now: datetime) -> bool:
    return issued.get_state(state, now) == "active" and not issued.find_issuer_error(state)


def _check_coverage(
    state: GateState, agent: Agent, mandate: Mandate, spec: ActionSpec, fields: Fields
) -> None:
    _check_scope(agent, mandate, fields)
    remaining_cents, remaining_uses = state.usage.get(mandate.id, _NO_USAGE).compute_remaining(
        mandate
    )
    if spec.moves_money is not False or "amount_cents" in fields:
        _check_money(mandate, fields, remaining_cents)
    if remaining_uses is not None and remaining_uses <= 0:
        raise Denial("BUDGET_EXHAUSTED", f"all {mandate.max_uses:,} uses are spent")


def _check_scope(agent: Agent, mandate: Mandate, fields: Fields) -> None:
    if mandate.agent_id != agent.id:
        raise Denial("WRONG_AGENT_OR_TENANT", f"{mandate.id} was issued to another agent")
    if fields.get("agent_id", agent.id) != agent.id:
        raise Denial("WRONG_AGENT_OR_TENANT", f"the credential is that of {agent.id}")
    if fields.get("tenant", agent.tenant) != agent.tenant:
        raise Denial("WRONG_AGENT_OR_TENANT", f"the credential is for the tenant {agent.tenant}")
    if not matches_any_pattern(mandate.actions, fields["action"]):
        raise Denial("ACTION_NOT_IN_SCOPE", f"{mandate.id} covers {', '.join(mandate.actions)}")
    if mandate.purpose is not None and fields.get("purpose") != mandate.purpose:
        raise Denial("PURPOSE_MISMATCH", f"{mandate.id} needs the purpose {mandate.purpose}")


def _check_money(mandate: Mandate, fields: Fields, remaining: int | None) -> None:
    amount, max_amount = fields.get("amount_cents"), mandate.max_amount_cents
    if mandate.currency is not None and fields.get("currency") != mandate.currency:
        hint = _MOVES_MONEY_HINT if amount is None else ""
        detail = f"{mandate.id} needs the currency {mandate.currency}{hint}"
        raise Denial("CURRENCY_MISMATCH", detail)
    if amount is None:
        if mandate.limits_money:
            detail = f"{mandate.id} limits money; give amount_cents{_MOVES_MONEY_HINT}"
            raise Denial("AMOUNT_OUT_OF_SCOPE", detail)
    elif max_amount is not None and amount > max_amount:
        raise Denial(
            "AMOUNT_OUT_OF_SCOPE", f"the limit is {format_amount(max_amount, mandate.currency)}"
        )
    elif remaining is not None and amount > remaining:
        raise Denial("BUDGET_EXHAUSTED", f"{format_amount(remaining, mandate.currency)} is left")
