"""A rule that can never match is refused; one that is already stored is reported."""

import re

import pytest
from msgspec.structs import replace

from attestory.errors import BadInput
from attestory.fixtures.scenario import BANK_DIRECTORY
from attestory.parsing.input_files import convert_to_type
from attestory.policy.document import HoldRule, Policy
from attestory.policy.policy import SetPolicy, check_policy, read_policy
from tests.policy_helpers import make_bank_policy
from tests.server.loopback_server import LoopbackServer

ACTIONS = {
    "refund.create": {
        "fields": {"amount_cents": "integer", "tags": "strings", "note": "string"},
        "record": {"type": "case", "key": "case_id"},
    },
    "email.*": {"fields": {"to": "string"}},
    "*.bulk": {"fields": {"count": "integer"}},
    "email.send": None,
}
ANY = "(principal, action, resource)"


def validate_forbid(rule, actions=ACTIONS):
    rules = f'permit {ANY}; @id("NO") forbid {rule};'
    return check_policy(
        convert_to_type({"id": "p", "actions": actions, "rules": rules}, Policy, "test")
    )


@pytest.mark.parametrize(
    "template",
    [
        "when { TEST }",
        "unless { TEST }",
        "when { context.request.amount_cents > 5 || TEST }",
        "when { TEST && context.request.amount_cents > 5 }",
        "when { true || !(TEST) }",
        "when { if context has record then true else TEST }",
        "when { (if TEST then 1 else 2) < context.request.amount_cents }",
    ],
)
@pytest.mark.parametrize(
    ("predicate", "message"),
    [
        ('principal in Group::"support"', "Group.*is an Agent"),
        ('principal in Tenant::"bank-a"', "parents"),
        ('principal in [Agent::"a", User::"b"]', "User"),
        ("principal is User", "User.*is an Agent"),
        ("principal is Tenant", "is an Agent"),
        ("principal == resource", "is an Agent"),
        ("resource has path", "no attributes"),
        ('principal.role == "intern"', "role"),
        ('principal.hasTag("intern")', "tags"),
        ("context has recrod", "did you mean record"),
        ("context.request has amount_cent", "did you mean amount_cents"),
        ("context.request.note has text", "note has the type string"),
        ('context.request.amount_cents like "1*"', "amount_cents has the type integer"),
        ('context.request.note in ["a"]', "note has the type string"),
        ("context.request.tags.containsAny([1])", "tags has the type strings"),
        ("context.record.owner == principal", "never matches"),
        ('context.request.action == "refnud.create"', "did you mean refund.create"),
        ('"refnud.create" != context.request.action', "did you mean refund.create"),
        ('["email.send", "refnud"].contains(context.request.action)', "refnud.*refund.create"),
        ('action in [Action::"email.send", Action::"refnud"]', "refnud.*refund.create"),
        ('context.request.action == "email.*"', "no wildcard"),
        ('context.request.action like "refnud.*e.x"', "refnud"),
    ],
)
def test_unmatchable_predicate_is_rejected_in_any_position(template, predicate, message):
    with pytest.raises(BadInput, match=f"^rule NO: .*{message}"):
        validate_forbid(f"{ANY} {template.replace('TEST', predicate)}")


@pytest.mark.parametrize(
    "rule",
    [
        '(principal, action == Action::"refnud", resource)',
        '(principal, action in [Action::"email.send", Action::"refnud"], resource)',
        "(principal, action in [], resource)",
        '(principal is Agent in Tenant::"a", action, resource)',
        f"{ANY} when {{ false }}",
        f"{ANY} when {{ context.request.tags.containsAny([]) }}",
        f"{ANY} unless {{ principal is Agent }}",
        f"{ANY} unless {{ context.request has tenant }}",
        f'{ANY} when {{ context.request.action like "email.*" && context.request has tags }}',
        f'{ANY} when {{ true || action == Action::"email.send" && context has record }}',
        f'{ANY} when {{ context.request.note == "a" && context.request.note == "b" }}',
        f'{ANY} unless {{ context.record.state != "a" || context.record.state != "b" }}',
        f"{ANY} when {{ context.request.amount_cents > 9 && 10 > context.request.amount_cents }}",
        f"{ANY} when {{ context.record.frozen }} unless {{ context.record.frozen }}",
        '(principal == Agent::"a", action, resource) when { principal == Agent::"b" }',
        '(principal, action == Action::"email.send", resource) '
        'when { context.request.action like "refund.*" }',
    ],
)
def test_always_false_rule_is_rejected(rule):
    with pytest.raises(BadInput, match=r"^rule NO: .*never matches"):
        validate_forbid(rule)


@pytest.mark.parametrize(
    "condition",
    [
        "true",
        "![].contains(context.request.note)",
        "principal is Agent && context.request.amount_cents > 9",
        "context.request.amount_cents > 9 && context.request.amount_cents < 11",
        'context.request.note != "a" && context.request.note != "b"',
        'context.request has to && context.request has count && context.request.to like "*@x"',
        "!(context has record) || context has record.limits.daily",
        "context.record has a && context.record.a.b + context.record.c > context.record.d",
        "context.record.ids.contains(context.record.a + context.record.b)",
        "context.record.address == {floor: 1}",
        "context.request.tags == []",
        'ip(context.request.note).isInRange(ip("10.0.0.0/8"))',
        'decimal(context.record.rate).lessThan(decimal("1.5"))',
        "(if context has record then context.record.limit else 0) < context.request.amount_cents",
        'principal in [Agent::"a", Agent::"b"] && resource != Tenant::"t"',
        'context.request.action like "email.*" && context.request.action != "email.send"',
    ],
)
def test_matchable_rule_is_accepted_without_warning(condition):
    assert validate_forbid(f"{ANY} when {{ {condition} }}").warnings == ()


@pytest.mark.parametrize("name", ["bank", "demo", "coding"])
def test_example_policies_have_no_warnings(name):
    assert check_policy(read_policy(BANK_DIRECTORY.parent / name / "policy.yaml")).warnings == ()


@pytest.mark.parametrize(
    "predicate", ['action == Action::"email.sned"', 'context.request.action like "email.sne*"']
)
def test_action_covered_only_by_pattern_produces_warning(predicate):
    [warning] = validate_forbid(f"{ANY} when {{ {predicate} }}").warnings
    assert (warning.rule, warning.is_dead_rule) == ("NO", False)
    assert warning.message.endswith("did you mean email.send?")


def test_stored_dead_rule_loads_and_appears_in_status(bank, monkeypatch):
    rule = f'@id("INTERNS") forbid {ANY} when {{ principal in Group::"interns" }};'
    with monkeypatch.context() as patch:
        patch.setattr(SetPolicy, "check_preconditions", lambda *_: None)
        bank.owner.set_policy(make_bank_policy(more_rules=rule))
    bank.close()
    bank.open()
    assert bank.request_refund().permitted
    [warning] = bank.owner.status().policy_warnings
    assert (warning.rule, warning.is_dead_rule) == ("INTERNS", True)


@pytest.mark.parametrize(
    ("hold", "message"),
    [
        (HoldRule(role="aprover"), "nobody has the role aprover.*did you mean approver"),
        (HoldRule(quorum=9), "the quorum is 9"),
        (HoldRule(role="refund-manager", exclude_issuer=True), "under a mandate from h-alex"),
    ],
)
def test_set_policy_warns_of_unreachable_quorum(bank, hold, message):
    assert bank.owner.set_policy(make_bank_policy()).warnings == ()
    [warning] = bank.owner.set_policy(
        replace(make_bank_policy(), holds={"LARGE_REFUND": hold})
    ).warnings
    assert re.search(message, warning)


@pytest.mark.parametrize(
    "predicate", ['resource == Tenant::"BANK-A"', 'context.request.tenant == "bank_a"']
)
def test_set_policy_warns_of_misspelled_tenant(bank, predicate):
    policy = make_bank_policy(more_rules=f'@id("NO") forbid {ANY} when {{ {predicate} }};')
    [warning] = bank.owner.set_policy(policy).warnings
    assert warning.endswith("did you mean bank-a?")


def test_policy_warnings_reach_http_client(bank):
    policy = make_bank_policy(
        more_rules=f'@id("NO") forbid {ANY} when {{ action == Action::"x.y" }};'
    )
    with LoopbackServer(bank) as served:
        owner = served.connect_as_person("h-root")
        [warning] = owner.set_policy(replace(policy, actions=policy.actions | {"*": None})).warnings
        assert "only the pattern * covers the action x.y" in warning
        assert [stored.message for stored in owner.status().policy_warnings] == [warning]
