"""Choosing among an agent's mandates, and mandates that cover actions without money."""

import pytest

from tests.gate.helpers import (
    ACTIONS,
    REFUND,
    decide_action,
    explain_verdict,
    issue_mandate,
    set_policy,
)

USD_LIMIT = {"currency": "USD", "max_amount_cents": 5000}


@pytest.fixture(autouse=True)
def policy(bank):
    bank.owner.revoke_mandate("mandate-101")
    set_policy(bank)
    yield
    assert bank.owner.replay().differences == []


def test_gate_selects_oldest_covering_mandate(bank):
    issue_mandate(bank, "euros", currency="EUR")
    issue_mandate(bank, "once", max_uses=1)
    issue_mandate(bank, "rest")
    assert [explain_verdict(bank, decide_action(bank)).mandate_id for _ in range(2)] == [
        "once",
        "rest",
    ]
    assert explain_verdict(bank, decide_action(bank, currency="EUR")).mandate_id == "euros"


def test_denial_uses_mandate_with_most_passed_checks(bank):
    issue_mandate(bank, "euros", currency="EUR")
    issue_mandate(bank, "dollars", **USD_LIMIT)
    issue_mandate(bank, "gifts", purpose="gift")
    verdict = decide_action(bank, amount_cents=6000)
    assert (verdict.reason, explain_verdict(bank, verdict).mandate_id) == (
        "AMOUNT_OUT_OF_SCOPE",
        "dollars",
    )


def test_retry_keeps_hold_when_older_mandate_becomes_usable(bank):
    issue_mandate(bank, "older", max_uses=1)
    issue_mandate(bank, "newer")
    permit, held = decide_action(bank), decide_action(bank, amount_cents=2000)
    bank.owner.release(permit.seq, "it failed")
    assert decide_action(bank, amount_cents=2000).hold == held.hold
    assert decide_action(bank, amount_cents=2000, mandate_id="older").hold != held.hold
    bank.owner.approve(held.hold, "fine")
    approved = decide_action(bank, amount_cents=2000)
    assert (approved.reason, approved.hold) == ("APPROVED", held.hold)


def test_forbid_stops_mandate_selection(bank):
    set_policy(bank, f'@id("NO") forbid {REFUND} when {{ context.request.mandate_id == "a" }};')
    issue_mandate(bank, "a")
    issue_mandate(bank, "b")
    assert decide_action(bank).reason == "NO"


def test_rejection_applies_under_every_mandate(bank):
    issue_mandate(bank, "a", max_uses=1)
    issue_mandate(bank, "b")
    held = decide_action(bank, amount_cents=2000)
    bank.owner.reject(held.hold, "no")
    assert decide_action(bank, amount_cents=2000, mandate_id="b").reason == "REJECTED"
    assert decide_action(bank).permitted
    rejected = decide_action(bank, amount_cents=2000)
    assert (rejected.reason, rejected.hold) == ("REJECTED", held.hold)


def test_rejection_applies_when_selected_mandate_needs_no_hold(bank):
    set_policy(bank, f'@id("EXTRA") forbid {REFUND} when {{ context.request.mandate_id == "b" }};')
    issue_mandate(bank, "a")
    issue_mandate(bank, "b")
    bank.owner.reject(decide_action(bank, mandate_id="b").hold, "no")
    assert decide_action(bank).reason == "REJECTED"


def test_non_monetary_action_is_exempt_from_money_limits(bank):
    actions = ["refund.create", "email.send"]
    [warning] = issue_mandate(bank, "m", actions=actions, max_uses=1, **USD_LIMIT).warnings
    assert "for email.send without" in warning and "moves_money: false" in warning
    assert "moves_money: false" in decide_action(bank, "email.send").detail
    assert "moves_money: false" in decide_action(bank, "email.send", currency="USD").detail
    set_policy(bank, actions={"email.send": {"moves_money": False}})
    assert decide_action(bank, "email.send", amount_cents=1).reason == "CURRENCY_MISMATCH"
    over_limit = decide_action(bank, "email.send", amount_cents=6000, currency="USD")
    assert over_limit.reason == "AMOUNT_OUT_OF_SCOPE"
    permit = decide_action(bank, "email.send")
    assert permit.permitted
    assert {"currency", "amount"}.isdisjoint(
        check.name for check in explain_verdict(bank, permit).checks
    )
    assert decide_action(bank, "email.send").reason == "BUDGET_EXHAUSTED"
    assert issue_mandate(bank, "next", actions=actions, **USD_LIMIT).warnings == ()


def test_pattern_does_not_exempt_action_with_amount_field(bank):
    set_policy(bank, actions={"*": ACTIONS["*"] | {"moves_money": False}})
    issue_mandate(bank, "m", **USD_LIMIT)
    assert decide_action(bank, "email.send").permitted
    request = {"request_id": "r", "action": "refund.create", "currency": "USD"}
    assert bank.as_agent().decide(request).reason == "AMOUNT_OUT_OF_SCOPE"
