"""Variations on the bank's policy and records."""

from msgspec import to_builtins

from attestory.fixtures.scenario import BANK_DIRECTORY
from attestory.parsing.input_files import convert_to_type
from attestory.policy.document import Policy
from attestory.policy.policy import read_policy
from attestory.policy.records import SetRecords


def make_bank_policy(*, more_rules="", action=None, **changes):
    policy = to_builtins(read_policy(BANK_DIRECTORY / "policy.yaml")) | changes
    policy["rules"] += more_rules
    if action:
        policy["actions"]["refund.create"] |= action
    return convert_to_type(policy, Policy, "the test's policy")


def set_case(bank, key="case-77", **changes):
    case = {"tenant": "bank-a", "customer_id": "cust-9", "state": "verified", "currency": "USD"}
    fields = case | {"max_refund_cents": 100_000} | changes
    return bank.owner.submit(SetRecords(fields["tenant"], "case", {key: fields}))
