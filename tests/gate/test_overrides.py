"""A more specific action pattern never disables a rule that a broader one supports."""

import pytest

from attestory.errors import BadInput
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.policy.policy import SetPolicy
from tests.gate.helpers import (
    ACTIONS,
    ANY,
    REFUND,
    SUSPENSION,
    decide_action,
    explain_verdict,
    issue_mandate,
    set_policy,
    set_record,
)

IS_SUSPENDED = "context has record && context.record has suspended && context.record.suspended"


@pytest.fixture(autouse=True)
def mandate(bank):
    set_policy(bank)
    issue_mandate(bank, "m")


@pytest.mark.parametrize(
    "rule",
    [
        f"{ANY} when {{ {IS_SUSPENDED} }}",
        f"{ANY} when {{ context has record && context.record.suspended }}",
        f"{ANY} unless {{ context has record && !context.record.suspended }}",
        f'{ANY} when {{ context has record && context.record.state == "suspended" }}',
        f"{REFUND} when {{ {IS_SUSPENDED} }}",
    ],
)
def test_suspension_applies_to_action_with_own_record(bank, rule):
    set_policy(bank, f'@id("SUSPENDED") forbid {rule};')
    set_record(bank, suspended=False, state="active")
    assert decide_action(bank).permitted
    assert decide_action(bank, case_id="missing").decision == "DENY"
    set_record(bank, suspended=True, state="suspended")
    assert decide_action(bank).reason == "SUSPENDED"
    assert bank.owner.replay().differences == []


def test_suspension_in_permit_rule_applies(bank):
    set_policy(bank, permit=f"permit {ANY} unless {{ {IS_SUSPENDED} }};")
    assert decide_action(bank).permitted
    set_record(bank, suspended=True)
    assert decide_action(bank).reason == "NOT_PERMITTED_BY_POLICY"


def test_broad_forbid_reads_action_record(bank):
    set_policy(bank, SUSPENSION)
    set_record(bank, suspended=False)
    set_record(bank, "case", "case-77", state="verified", suspended=True)
    assert decide_action(bank).reason == "SUSPENDED"


def test_inherited_record_does_not_replace_missing_record(bank):
    set_policy(bank, SUSPENSION)
    set_record(bank, suspended=False, state="verified")
    assert decide_action(bank, case_id="missing").reason == "CASE"


def test_inherited_record_appears_in_hold_explanation_and_bundle(bank, tmp_path):
    set_policy(bank, SUSPENSION)
    version = set_record(bank, suspended=False, team="payments").seq
    held = decide_action(bank, amount_cents=2000)
    [inherited] = explain_verdict(bank, held).inherited_records
    assert (inherited.record.version, inherited.fields["team"]) == (version, "payments")
    bank.owner.bundle(tmp_path / "bundle", f"seq:{held.seq}")
    assert f"agent {REFUND_AGENT}" in (tmp_path / "bundle/report.html").read_text()
    assert "payments" in (tmp_path / "bundle/evidence.jsonl").read_text()
    assert not bank.owner.hold(held.hold).row.stale
    set_record(bank, suspended=True)
    assert f"agent record {REFUND_AGENT}" in bank.owner.hold(held.hold).staleness
    assert bank.owner.approve(held.hold, "fine").state == "closed"
    assert bank.owner.replay().differences == []


def test_inherited_lookup_key_is_never_cosmetic(bank):
    actions = {
        "*": {"record": {"type": "customer", "key": "customer_id"}},
        "refund.create": ACTIONS["refund.create"] | {"cosmetic": ["customer_id"]},
    }
    set_policy(bank, SUSPENSION, actions)
    bank.owner.approve(decide_action(bank, amount_cents=2000, customer_id="a").hold, "fine")
    assert decide_action(bank, amount_cents=2000, customer_id="b").decision == "HOLD"
    assert decide_action(bank, customer_id=["a"]).reason == "MALFORMED_REQUEST"


@pytest.mark.parametrize(
    ("condition", "actions", "message"),
    [
        ("context.permitted_cents > 50", {}, "only to its own record"),
        (
            "context.request has level && context.request.level == 9",
            {
                "*": {"fields": {"level": "integer"}},
                "refund.*": {"fields": {"level": "string"}},
            },
            "overrides that type",
        ),
    ],
)
def test_unresolvable_override_is_rejected_or_denies(
    bank, monkeypatch, condition, actions, message
):
    rule = f'@id("NO") forbid {ANY} when {{ {condition} }};'
    with pytest.raises(BadInput, match=f"rule NO: .*{message}"):
        set_policy(bank, rule, actions)
    monkeypatch.setattr(SetPolicy, "check_preconditions", lambda *_: None)
    set_policy(bank, rule, actions)
    verdict = decide_action(bank, level="9")
    assert (verdict.reason, message in verdict.detail) == ("POLICY_ERROR", True)
