"""List the checks of a receipt, each with the requested and the allowed value."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from attestory.authority.mandates import Mandate
from attestory.currency import format_amount
from attestory.gate.decision import Decision
from attestory.gate.reasons import CHECKS
from attestory.ledger.entry import Entry
from attestory.queries.budgets import get_mandate_usage
from attestory.queries.context import ReadContext
from attestory.review.holds import ApprovalRequirement
from attestory.timestamps import format_display_time

CheckResult = Literal["passed", "failed", "held"]
_MONEY_REASONS = ("CURRENCY_MISMATCH", "AMOUNT_OUT_OF_SCOPE")


class CheckRow(Struct, frozen=True):
    name: str
    result: CheckResult
    asked: str
    allowed: str


def build_checklist(
    context: ReadContext, entry: Entry[Any], mandate: Mandate | None
) -> list[CheckRow]:
    """List the checks up to the one that failed, from the receipt, without re-evaluating any."""
    receipt: Decision = entry.body
    check_values = _get_check_values(context, entry, mandate)
    reasons = [check.reason for check in CHECKS]
    denial_reason = receipt.reason if receipt.decision == "DENY" else None
    is_rule_denial = denial_reason is not None and (
        denial_reason not in reasons or receipt.is_forbidden_by_rule
    )
    if denial_reason == "REVOKED_MANDATE":
        check_values["revocation"] = (receipt.mandate_id or "", "")
    rows: list[CheckRow] = []
    for check in CHECKS:
        requested, allowed = check_values.get(check.name, ("", ""))
        if check.reason == ("NOT_PERMITTED_BY_POLICY" if is_rule_denial else denial_reason):
            name = receipt.reason if is_rule_denial else check.name
            return [*rows, CheckRow(name, "failed", requested, receipt.detail or check.meaning)]
        if check.name in check_values:
            rows.append(CheckRow(check.name, "passed", requested, allowed))
    for need in receipt.needs:
        result: CheckResult = "held" if receipt.decision == "HOLD" else "passed"
        exclusion = f", not {need.excluded}" if need.excluded else ""
        rows.append(CheckRow(need.rule, result, "", f"needs {format_quorum(need)}{exclusion}"))
    return rows


def _get_check_values(
    context: ReadContext, entry: Entry[Any], mandate: Mandate | None
) -> dict[str, tuple[str, str]]:
    """Map check names to (requested, allowed). Omit the limits that `mandate` does not set."""
    receipt: Decision = entry.body
    request = msgspec.json.decode(receipt.request)
    request = request if isinstance(request, dict) else {}
    amount = (
        format_amount(receipt.amount_cents, receipt.currency) if receipt.amount_cents else "none"
    )
    records = filter(None, (*receipt.inherited_records, receipt.record))
    consulted = "; ".join(describe_record(record.key, record.version) for record in records)
    if receipt.permitted_cents and receipt.amount_cents:
        consulted += f", after {format_amount(receipt.permitted_cents, receipt.currency)} permitted"
    check_values = {
        "agent": (receipt.agent_id or "unknown", f"of {entry.tenant}"),
        "request id": (receipt.request_id or "", "unused"),
        "mandate": (str(request.get("mandate_id", receipt.mandate_id or "none named")), ""),
        "policy": (consulted, receipt.policy_id or ""),
    }
    if mandate is None:
        return check_values
    check_values["mandate"] = (mandate.id, f"by {mandate.human_id}")
    check_values["validity"] = (
        format_display_time(entry.time),
        f"not revoked, until {format_display_time(mandate.expires_at)}",
    )
    check_values["action"] = (receipt.action or "", ", ".join(mandate.actions))
    if mandate.purpose:
        check_values["purpose"] = (str(request.get("purpose", "none")), mandate.purpose)
    is_exempt = not receipt.amount_cents and receipt.reason not in _MONEY_REASONS
    if mandate.currency and not (is_exempt and receipt.currency != mandate.currency):
        check_values["currency"] = (receipt.currency or "none", mandate.currency)
    if mandate.max_amount_cents and not is_exempt:
        check_values["amount"] = (amount, format_amount(mandate.max_amount_cents, mandate.currency))
    if mandate.max_total_cents or mandate.max_uses:
        usage = get_mandate_usage(context, entry.seq, mandate.id)[mandate.id]
        cents, uses = usage.compute_remaining(mandate)
        remaining = [] if cents is None else [format_amount(cents, mandate.currency)]
        remaining += [] if uses is None else [f"{uses:,} uses"]
        requested = "1 use" if cents is None else amount
        check_values["budget"] = (requested, f"{' and '.join(remaining)} left")
    return check_values


def describe_record(key: str, version: int | None) -> str:
    return f"{key}, not found" if version is None else f"{key}, version #{version}"


def format_quorum(need: ApprovalRequirement) -> str:
    """Format the approvers that `need` requires. Roles such as `on-call` have no plural."""
    if need.quorum == 1:
        return f"1 {need.role}"
    return f"{need.quorum} people with the {need.role} role"
