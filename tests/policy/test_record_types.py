"""Two record types may have a field of the same name with different types."""

import pytest

from attestory.errors import BadInput
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from attestory.parsing.input_files import convert_to_type
from attestory.policy.document import Policy
from attestory.policy.records import SetRecords

POLICY = {
    "id": "tiers",
    "delegation": {"owner": ["*"]},
    "actions": {
        "pay": {"record": {"type": "payee", "key": "id"}},
        "ship": {"record": {"type": "parcel", "key": "id"}},
    },
    "rules": """
        permit (principal, action, resource);
        @id("TIER") forbid (principal, action == Action::"pay", resource)
        when { context.record.tier == 3 };
        @id("FRAGILE") forbid (principal, action == Action::"ship", resource)
        when { context.record.tier == "glass" };""",
}


def make_records(record_type, tier):
    return SetRecords("bank-a", record_type, {"x": {"tenant": "bank-a", "tier": tier}})


def test_record_field_is_type_checked_per_record_type(bank):
    bank.owner.submit(make_records("payee", "3"))
    bank.owner.set_policy(convert_to_type(POLICY, Policy, "the policy"))
    expires = load_example("mandate")["expires_at"]
    mandate = {"id": "m", "agent_id": REFUND_AGENT, "tenant": "bank-a", "expires_at": expires}
    bank.owner.issue_mandate(mandate | {"actions": ["pay", "ship"]})
    verdict = bank.as_agent().decide({"request_id": "a", "action": "pay", "id": "x"})
    assert (verdict.decision, verdict.reason) == ("DENY", "POLICY_ERROR")
    with pytest.raises(BadInput, match="tier has the type integer"):
        bank.owner.submit(make_records("parcel", 3))
    bank.owner.submit(make_records("parcel", "3"))
    assert bank.as_agent().decide({"request_id": "b", "action": "ship", "id": "x"}).permitted
