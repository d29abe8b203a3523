"""The commands print what validation found in a policy."""

from attestory.policy.policy import SetPolicy
from tests.policy_helpers import make_bank_policy
from tests.tui.driver import open_console

POLICY = """
id: p
delegation: {owner: ["*"]}
actions: {refund.create: {}}
holds: {NO: {role: aprover}}
rules: |
  @id("NO") forbid (principal, action == Action::"refnud.create", resource);
"""


def set_dead_rule(bank, monkeypatch):
    rule = '@id("INTERNS") forbid (principal, action, resource) when { principal is User };'
    monkeypatch.setattr(SetPolicy, "check_preconditions", lambda *_: None)
    return bank.owner.set_policy(make_bank_policy(more_rules=rule)).seq


def test_check_and_set_print_warnings(cli, tmp_path):
    (tmp_path / "p.yaml").write_text(POLICY)
    assert "did you mean refund.create?" in cli("policy", "check", "p.yaml").err
    [checked] = cli("policy", "check", "p.yaml", "--json").objects
    assert len(checked["warnings"]) == 1
    stderr = cli("policy", "set", "p.yaml").err
    assert "did you mean refund.create?" in stderr and "did you mean approver?" in stderr


def test_status_reports_dead_rule_live_and_as_of(cli, bank, monkeypatch):
    seq = set_dead_rule(bank, monkeypatch)
    assert "rule INTERNS: `principal is User` never matches" in cli("status").out
    bank.owner.set_policy(make_bank_policy())
    assert cli("status", "--json").get_column("policy_warnings") == [[]]
    [[warning]] = cli("status", "--json", "--as-of", f"@{seq}").get_column("policy_warnings")
    assert (warning["rule"], warning["is_dead_rule"]) == ("INTERNS", True)


async def test_console_header_reports_dead_rule(bank, monkeypatch):
    set_dead_rule(bank, monkeypatch)
    async with open_console(bank.owner) as seat:
        assert "dead rule INTERNS" in seat.header
