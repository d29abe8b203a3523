"""A hold's preview agrees with the gate on a record that was paid in several currencies."""

from tests.gate.helpers import REFUND, decide_action, issue_mandate, set_policy


def test_hold_preview_reports_total_in_other_currency(bank):
    set_policy(bank, f'@id("CAP") forbid {REFUND} when {{ context.permitted_cents > 9000 }};')
    issue_mandate(bank, "m")
    held, yen = decide_action(bank, amount_cents=2000), decide_action(bank, currency="JPY")
    assert "POLICY_ERROR" in bank.owner.hold(held.hold).if_approved
    assert decide_action(bank, amount_cents=2000).reason == "POLICY_ERROR"
    bank.owner.release(yen.seq, "paid in the wrong currency")
    assert decide_action(bank).permitted
    assert "may run" in bank.owner.hold(held.hold).if_approved
