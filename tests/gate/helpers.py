"""A policy with overlapping action patterns, and helpers to use it on the bank scenario."""

from attestory.fixtures.scenario import REFUND_AGENT
from attestory.parsing.input_files import convert_to_type
from attestory.policy.document import Policy
from attestory.policy.records import SetRecords

ANY = "(principal, action, resource)"
REFUND = '(principal, action == Action::"refund.create", resource)'
SUSPENSION = (
    f'@id("SUSPENDED") forbid {ANY} when {{ context has record && context.record.suspended }};'
)
ACTIONS = {
    "*": {"record": {"type": "agent", "key": "agent_id"}},
    "refund.create": {
        "fields": {"amount_cents": "integer", "mandate_id": "string"},
        "record": {"type": "case", "key": "case_id"},
    },
    "email.send": None,
}
REFUND_RULES = f"""
    @id("CASE") forbid {REFUND}
    unless {{ context has record && context.record.state == "verified" }};
    @id("LARGE") forbid {REFUND} when {{ context.request.amount_cents > 1000 }};
"""


def set_policy(bank, rules="", actions=None, permit=f"permit {ANY};"):
    document = {
        "id": "overlapping",
        "delegation": {"owner": ["*"]},
        "actions": ACTIONS | (actions or {}),
        "holds": {name: {} for name in ("LARGE", "EXTRA") if name in REFUND_RULES + rules},
        "rules": permit + REFUND_RULES + rules,
    }
    return bank.owner.set_policy(convert_to_type(document, Policy, "the test's policy"))


def set_record(bank, record_type="agent", key=REFUND_AGENT, **fields):
    return bank.owner.submit(
        SetRecords("bank-a", record_type, {key: {"tenant": "bank-a", **fields}})
    )


def issue_mandate(bank, mandate_id, **terms):
    defaults = {"agent_id": REFUND_AGENT, "tenant": "bank-a", "actions": ["*"]}
    expiry = {"expires_at": "2036-01-01T00:00:00Z"}
    return bank.owner.issue_mandate({"id": mandate_id} | defaults | expiry | terms)


def decide_action(bank, action="refund.create", **fields):
    refund = {"case_id": "case-77", "amount_cents": 100, "currency": "USD"}
    request = {"request_id": f"r{bank.owner.status().size}", "action": action}
    return bank.as_agent().decide(request | (refund if action == "refund.create" else {}) | fields)


def explain_verdict(bank, verdict):
    return bank.owner.explain(f"@{verdict.seq}")
