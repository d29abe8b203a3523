"""A filter selects the expected entries, or is rejected with a specific error."""

import pytest

from attestory.authority.ledger_config import CorrectClock
from attestory.errors import BadInput
from attestory.queries.filter import join_arguments


def test_filter_matches_logged_values(bank):
    bank.request_refund(amount_cents=1, city="İstanbul", note="late fee", tags=["Urgent", "vip"])
    bank.request_refund(amount_cents=1, city="ΟΔΟΣ", tags=["urgently"])
    expected_counts = {
        **dict.fromkeys(["city:İstanbul", "İstanbul", "city:ΟΔΟΣ", "ΟΔΟΣ"], 1),
        **dict.fromkeys(["city:istanbul", "ISTANBUL", '"LATE FEE"'], 1),
        **dict.fromkeys(
            ["tags:urgent", "not:tags:vip", "la*fee", join_arguments(["not:late fee"])], 1
        ),
        **dict.fromkeys(["tags:urgent*", "policy:refund-policy-1.0", "amount:0.01,500"], 2),
        **dict.fromkeys(["l_te*", "policy:refund", "l.te", "(late"], 0),
    }
    assert {
        text: bank.owner.timeline(f"type:decision {text}").total for text in expected_counts
    } == expected_counts


def test_invalid_filter_is_rejected(bank):
    invalid_filters = {
        "not: verdict:deny": "needs a term",
        "verdict:deny, hold": "after the comma",
        "verdict:deny OR verdict:hold": "a comma is OR",
        "-verdict:deny": "not:verdict:deny",
        "amount:1,500..": "thousands",
        "amount:..12,500.50": "thousands",
        "amount:600..500": "smaller",
        "seq:3.5": "write an integer",
    }
    for text, expected_error in invalid_filters.items():
        with pytest.raises(BadInput, match=expected_error):
            bank.owner.timeline(text)


def test_clock_correction_does_not_change_as_of_count(bank):
    bank.advance_clock(days=100)
    as_of = f"@{bank.request_refund().seq}"
    assert bank.owner.timeline("since:1h", as_of).total == 1
    bank.advance_clock(days=-100)
    bank.owner.submit(CorrectClock("it ran ahead"))
    assert bank.owner.timeline("since:1h", as_of).total == 1
