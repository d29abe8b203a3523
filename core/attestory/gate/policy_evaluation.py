"""Checks 16 and 17: look up the trusted records, and evaluate the policy."""

from collections.abc import Callable
from functools import Placeholder, partial
from typing import Any

from attestory.authority.mandates import Mandate
from attestory.authority.names import normalize_nfc
from attestory.gate.decision import Consulted, Decision, format_forbid_detail
from attestory.gate.reasons import Denial
from attestory.gate.request import Request
from attestory.gate.state import GateState
from attestory.policy.document import RecordLookup, ResolvedSpec
from attestory.policy.policy import CompiledPolicy
from attestory.review.holds import ApprovalRequirement
from attestory.timestamps import parse_duration
lazy from attestory.policy.overrides import LookupResult
lazy from attestory.policy.rules import PolicyResult

Fields = dict[str, Any]
type RequestEvaluator = Callable[[Fields, int | None], PolicyResult]
"""Evaluates the visible fields, given the cents already permitted against the record."""

_MANDATE_ATTRIBUTES = {"agent_id": "agent_id", "tenant": "tenant", "mandate_id": "id"}


def find_record(
    state: GateState, mandate: Mandate, lookup: RecordLookup | None, fields: Fields
) -> Consulted | None:
    """Return None if there is no `lookup`, or the request lacks its key."""
    if lookup is None:
        return None
    if lookup.key in _MANDATE_ATTRIBUTES:  # omitting these must not skip the lookup
        key = getattr(mandate, _MANDATE_ATTRIBUTES[lookup.key])
    elif lookup.key in fields:
        key = normalize_nfc(str(fields[lookup.key]))
    else:
        return None
    record = state.records.get((mandate.tenant, lookup.type, key))
    return Consulted(lookup.type, key, record.version if record else None)


def find_inherited_records(
    state: GateState, mandate: Mandate, spec: ResolvedSpec, fields: Fields
) -> dict[RecordLookup, Consulted]:
    return {
        lookup: consulted
        for lookup in spec.inherited_records
        if (consulted := find_record(state, mandate, lookup, fields))
    }


def _get_record_fields(state: GateState, tenant: str, consulted: Consulted | None) -> Fields | None:
    record = state.records.get((tenant, consulted.type, consulted.key)) if consulted else None
    return record.fields if record else None


def evaluate_policy(
    state: GateState,
    mandate: Mandate,
    spec: ResolvedSpec,
    request: Request,
    visible_fields: Fields,
    receipt: Decision,
) -> None:
    """Raise Denial, or set the records and `needs` of `receipt`. Rules read `visible_fields`."""
    policy, tenant = state.config.policy, visible_fields["tenant"]
    assert policy is not None  # or the issuer could not have delegated
    receipt.record = find_record(state, mandate, spec.record, request.fields)
    if receipt.record:
        receipt.permitted_cents = get_permitted_total(
            state, policy, tenant, receipt.record, receipt
        )
    if spec.overridden_types:
        for rule, field, message in policy.overrides.find_type_conflicts(visible_fields["action"]):
            if field in visible_fields:
                raise Denial("POLICY_ERROR", f"rule {rule.name}: {message}")
    record = _get_record_fields(state, tenant, receipt.record)
    evaluate: RequestEvaluator  # mypy does not understand Placeholder
    if spec.record and spec.inherited_records:
        inherited = find_inherited_records(state, mandate, spec, request.fields)
        receipt.inherited_records = tuple(inherited.values())
        primary, *others = (
            LookupResult(
                lookup,
                _get_record_fields(state, tenant, consulted),
                state.record_fields.get((tenant, lookup.type)) or frozenset(),
            )
            for lookup, consulted in ((spec.record, receipt.record), *inherited.items())
        )
        evaluate = partial(policy.overrides.evaluate_request, Placeholder, primary, others)  # type: ignore[arg-type]
    else:
        evaluate = partial(policy.rules.evaluate, Placeholder, record)  # type: ignore[arg-type]
    apply_rules(policy, visible_fields, evaluate, receipt, is_ascii=request.logged.isascii())
    # Without the record's key, a limit on its total would see 0 on every request.
    if (
        spec.record
        and receipt.record is None
        and receipt.gate >= 2
        and policy.rules.reads_total(visible_fields["action"])
        and evaluate(visible_fields, None).effect == "error"
    ):
        receipt.needs = ()
        detail = f"a rule reads permitted_cents, but the request has no {spec.record.key}"
        raise Denial("POLICY_ERROR", detail)


def get_permitted_total(
    state: GateState, policy: CompiledPolicy, tenant: str, record: Consulted, receipt: Decision
) -> int | None:
    """Return the cents permitted against `record`, or None if currencies are mixed.

    Raise Denial if they are mixed and a rule reads the total.
    """
    total = state.totals.get((tenant, record.type, record.key))
    if total is None or not total.cents:
        return 0
    is_other_currency = receipt.amount_cents and not total.has_currency(receipt.currency)
    if not (is_other_currency or total.other_currency_cents):
        return total.cents
    if policy.rules.reads_total(receipt.action or ""):
        raise Denial(
            "POLICY_ERROR",
            f"the rules read permitted_cents, which for {record.key} would add another currency "
            f"to amounts in {total.currency or 'none'}; keep to one currency a record",
        )
    return None


def apply_rules(
    policy: CompiledPolicy,
    visible_fields: Fields,
    evaluate: RequestEvaluator,
    receipt: Decision,
    *,
    is_ascii: bool,
) -> None:
    """Raise Denial, or set `receipt.needs`.

    A tool may or may not treat composed and decomposed accents as equal. So unless `is_ascii`, the
    request is evaluated both as sent and in NFC, and must pass both ways.
    """
    if (
        is_ascii
        or (normalized := {name: _normalize_value(value) for name, value in visible_fields.items()})
        == visible_fields
    ):
        holds = _match_hold_rules(policy, visible_fields, evaluate, receipt)
    else:
        holds = _match_hold_rules(policy, normalized, evaluate, receipt)
        decomposed_field = next(
            name for name in visible_fields if visible_fields[name] != normalized[name]
        )
        hint = f"; {decomposed_field} has an accent apart from its letter, so send it in NFC"
        holds = tuple(
            dict.fromkeys(
                holds + _match_hold_rules(policy, visible_fields, evaluate, receipt, hint)
            )
        )
    if holds:
        receipt.needs = tuple(
            ApprovalRequirement(
                rule=name,
                role=hold.role,
                quorum=hold.quorum,
                seconds=int(parse_duration(hold.expires).total_seconds()),
                excluded=receipt.human_id if hold.exclude_issuer else None,
            )
            for name in holds
            for hold in [policy.document.holds[name]]
        )


def _match_hold_rules(
    policy: CompiledPolicy,
    visible_fields: Fields,
    evaluate: RequestEvaluator,
    receipt: Decision,
    hint: str = "",
) -> tuple[str, ...]:
    effect, rules = evaluate(visible_fields, receipt.permitted_cents or 0)
    if effect in ("permit", "hold"):
        return rules
    if effect == "error":
        raise Denial("POLICY_ERROR", rules[0])
    if effect == "forbid":
        if (record := receipt.record) and record.version is None:
            hint = f"; there is no {record.type} record {record.key}"
        raise Denial(rules[0], format_forbid_detail(policy.document.id) + hint)
    raise Denial("NOT_PERMITTED_BY_POLICY", f"no rule of {policy.document.id} permits this{hint}")


def _normalize_value(value: Any) -> Any:
    if type(value) is list:
        return list(map(normalize_nfc, value))
    return normalize_nfc(value) if type(value) is str else value
