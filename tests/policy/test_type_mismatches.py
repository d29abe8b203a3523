"""Cedar compares values of different types as unequal with no error, which would skip a forbid."""

import pytest
from msgspec.structs import replace

from attestory.errors import BadInput
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.policy.document import ActionSpec
from attestory.policy.records import SetRecords
from tests.policy_helpers import make_bank_policy, set_case

FIELDS = {
    "purpose": "string",
    "currency": "string",
    "customer_id": "string",
    "amount_cents": "integer",
    "tags": "strings",
    "mandate_id": "string",
}


def make_forbid_policy(condition):
    rule = f'@id("NO") forbid (principal, action, resource) when {{ {condition} }};'
    return make_bank_policy(more_rules=rule, action={"fields": FIELDS})


@pytest.mark.parametrize(
    ("condition", "valid_value", "mistyped_value"),
    [
        ("context.record.x.frozen == true", {"frozen": True}, {"frozen": "true"}),
        ("context.record.x.contains(context.request.customer_id)", ["9"], ["8", 9]),
        ("context.record.x.contains(9)", [9], ["9"]),
        ('context.record.x.containsAny(["9", "10"])', ["9"], [9]),
        ("context.request.tags.containsAny(context.record.x)", ["9"], [9]),
        ("context.record.x.containsAll(context.request.tags)", ["9"], [9]),
        ('context.record.x == ["9"]', ["9"], "9"),
        ("context.record.x == context.record.customer_id", "9", 9),
        ("context.record.x.a == context.record.x.b", {"a": [1], "b": [1]}, {"a": [1], "b": ["1"]}),
        ("context.record.x.a == context.record.x.b", {"a": 1, "b": 1}, {"a": [1], "b": 1}),
        ("[context.record.x].contains(context.record.customer_id)", "9", 9),
        ("context.record.x.contains(context.record.customer_id)", ["9"], ["8", 9]),
        (
            "context.record.x.a.containsAny(context.record.x.b)",
            {"a": [1, 2], "b": [1]},
            {"a": [1, 2], "b": ["1"]},
        ),
    ],
)
def test_record_type_mismatch_does_not_bypass_forbid(bank, condition, valid_value, mistyped_value):
    set_case(bank, customer_id="9", x=mistyped_value)
    bank.owner.set_policy(make_forbid_policy(condition))
    assert bank.request_refund(customer_id="9", tags=["9"]).reason == "POLICY_ERROR"
    with pytest.raises(BadInput, match="but the rules"):
        set_case(bank, customer_id="9", x=mistyped_value)
    set_case(bank, customer_id="9", x=valid_value)
    assert bank.request_refund(customer_id="9", tags=["9"]).reason == "NO"


def test_field_with_per_action_types_is_compared_by_actual_type(bank):
    policy = make_forbid_policy("context.record.x == context.request.customer_id")
    other = ActionSpec(fields={"customer_id": "integer"})
    bank.owner.set_policy(replace(policy, actions=policy.actions | {"order.create": other}))
    set_case(bank, customer_id="9", x=9)
    assert bank.request_refund(customer_id="9").reason == "POLICY_ERROR"


@pytest.mark.parametrize(
    ("scope", "condition"),
    [
        ("principal, action, resource", "context.request.tags.contains(9)"),
        ("principal, action, resource", 'context.request.customer_id == ["9"]'),
        ("principal, action, resource", 'context.request.action == Action::"refund.create"'),
        ("principal, action, resource", "context.record.blocked == principal"),
        ("principal, action, resource", 'principal == "refund"'),
        ("principal, action, resource", '["refund.create"].contains(action)'),
        ("principal, action, resource", 'resource == Account::"bank-a"'),
        ('principal == User::"refund", action, resource', "true"),
        ('principal in Group::"interns", action, resource', "true"),
        ('principal, action in [Bank::Action::"refund.create"], resource', "true"),
        ("principal, action, resource is Account", "true"),
    ],
)
def test_set_policy_rejects_unmatchable_forbid(bank, scope, condition):
    rule = f'@id("NO") forbid ({scope}) when {{ {condition} }};'
    with pytest.raises(BadInput, match="never matches"):
        bank.owner.set_policy(make_bank_policy(more_rules=rule, action={"fields": FIELDS}))


def test_forbid_matches_valid_entity_types(bank):
    scope = 'principal is Agent, action in [Action::"refund.create"], resource == Tenant::"bank-a"'
    rule = f'@id("NO") forbid ({scope}) when {{ principal == Agent::"{REFUND_AGENT}" }};'
    bank.owner.set_policy(make_bank_policy(more_rules=rule))
    assert bank.request_refund().reason == "NO"


def test_omitted_mandate_id_does_not_bypass_forbid(bank):
    condition = 'context.request has mandate_id && context.request.mandate_id == "mandate-101"'
    bank.owner.set_policy(make_forbid_policy(condition))
    assert bank.request_refund(mandate_id=...).reason == "NO"


def test_field_access_inside_record_literal_is_detected(bank):
    bank.owner.set_policy(make_forbid_policy("{Value: context.request has tags}.Value"))
    assert bank.request_refund().permitted
    assert bank.request_refund(tags=[]).reason == "NO"


@pytest.mark.parametrize(
    ("scope", "condition", "message"),
    [
        ('action == Action::"refund.*"', "true", "no wildcard"),
        ('action in [Action::"refund.*"]', "true", "no wildcard"),
        ("action", 'principal == Agent::"spiffe://acme.example/*"', "no wildcard"),
        ('action == Action::"wire.send"', "context.request has tags", "not list tags"),
        ('action == Action::"wire.send"', "context has record && context.record.x", "no `record`"),
        ('action in [Action::"wire.send"]', "context.permitted_cents > 9", "no `record`"),
    ],
)
def test_set_policy_rejects_forbid_on_unavailable_field(bank, scope, condition, message):
    rule = f'@id("NO") forbid (principal, {scope}, resource) when {{ {condition} }};'
    policy = make_bank_policy(more_rules=rule, action={"fields": FIELDS})
    with pytest.raises(BadInput, match=message):
        bank.owner.set_policy(replace(policy, actions=policy.actions | {"wire.send": None}))


def test_rule_may_read_field_of_only_one_action(bank):
    scope = 'principal, action in [Action::"wire.send", Action::"refund.create"], resource'
    rule = f'@id("NO") forbid ({scope}) when {{ context.request has tags }};'
    policy = make_bank_policy(more_rules=rule, action={"fields": FIELDS})
    bank.owner.set_policy(replace(policy, actions=policy.actions | {"wire.send": None}))
    assert bank.request_refund(tags=[]).reason == "NO"


def test_set_policy_rejects_permitted_cents_without_record(bank):
    rules = '@id("CAP") forbid (principal, action, resource) when { context.permitted_cents > 9 };'
    with pytest.raises(BadInput, match="permitted_cents, but there is no `record`"):
        bank.owner.set_policy(make_bank_policy(rules=rules, holds={}, action={"record": None}))


@pytest.mark.parametrize(
    ("record_type", "field", "message"),
    [
        ("Case", "state", "the type case, but records have Case"),
        ("cases", "state", "the type case, but records have cases"),
        ("case", "State", "field state, but records have State"),
        ("case", "customerId", "field customer_id, but records have customerId"),
    ],
)
def test_set_records_rejects_misspelled_type_or_field(bank, record_type, field, message):
    with pytest.raises(BadInput, match=message):
        valid_value = {"tenant": "bank-a", "state": "open", "customer_id": "x"}
        records = {"b": valid_value, "c": {"tenant": "bank-a", field: "x"}}
        bank.owner.submit(SetRecords("bank-a", record_type, records))
    bank.owner.submit(SetRecords("bank-a", "payee", {"c": {"tenant": "bank-a", field: "x"}}))


def test_set_policy_rejects_misspelled_record_field(bank):
    set_case(bank, Frozen=True)
    with pytest.raises(BadInput, match="field frozen, but records have Frozen"):
        bank.owner.set_policy(
            make_forbid_policy("context.record has frozen && context.record.frozen")
        )
