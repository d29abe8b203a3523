"""Masking and abridging do not change which record or mandate a request is judged under."""

import pytest

from tests.gate.helpers import (
    REFUND,
    decide_action,
    explain_verdict,
    issue_mandate,
    set_policy,
    set_record,
)

SECRET = "Xk29fLq07v"
URL = f"https://app:{SECRET}@a.example"


@pytest.fixture(autouse=True)
def policy(bank):
    bank.owner.revoke_mandate("mandate-101")
    set_policy(bank)
    issue_mandate(bank, "older", currency="USD")
    yield
    assert bank.owner.replay().differences == []


def test_total_limit_applies_to_record_key_shaped_like_secret(bank):
    key = "tok:4242424242424242"
    condition = "context has record && context.permitted_cents >= context.record.limit"
    set_policy(bank, f'@id("LIMIT") forbid {REFUND} when {{ {condition} }};')
    set_record(bank, "case", key, state="verified", limit=100)
    assert [decide_action(bank, case_id=key).reason for _ in range(2)] == ["PERMITTED", "LIMIT"]


def test_long_request_replays_under_mandate_that_its_hold_chose(bank):
    issue_mandate(bank, "newer")
    fields = {"amount_cents": 2000, "note": "x " * 2000}
    assert decide_action(bank, mandate_id="newer", **fields).decision == "HOLD"
    set_policy(bank, f'@id("NO") forbid {REFUND} when {{ context.request.amount_cents == 2000 }};')
    assert explain_verdict(bank, decide_action(bank, **fields)).mandate_id == "newer"


@pytest.mark.parametrize(
    "fields",
    [
        {URL: 1},
        {"mandate_id": URL},
        {"agent_id": URL},
        {"tenant": URL},
        {"currency": URL},
        {"mandate": {"statement": {"type": "mandate.issue", "note": URL}, "signature": "a"}},
    ],
)
def test_secret_in_field_name_or_unmatched_identifier_is_masked(bank, fields):
    assert SECRET not in str(explain_verdict(bank, decide_action(bank, **fields)).line)
