"""Entries written by gate version 1 still replay and verify."""

import shutil
from pathlib import Path

import pytest

from attestory import Workspace
from attestory.bundles.verification import verify_bundle
from attestory.currency import format_amount
from attestory.verification.verifier import read_evidence
from tests.gate.helpers import decide_action, issue_mandate, set_policy

STORED = Path(__file__).parent / "gate1"
EVIDENCE = [read_evidence(STORED / "export/checkpoint")]


def test_receipts_and_rejudged_holds_replay_without_differences(tmp_path):
    export = shutil.copytree(STORED / "export", tmp_path / "export")
    with Workspace.open(export, embed=True, evidence=EVIDENCE) as workspace:
        assert workspace.timeline("type:hold.rejudged").total == 1
        replayed = workspace.replay()
        assert (replayed.decisions, replayed.differences) == (6, [])
        assert [warning.rule for warning in workspace.status().policy_warnings] == ["DEAD"]


def test_bundle_with_earlier_currency_exponents_verifies():
    assert "CLF 1.23" in (STORED / "bundle/report.html").read_text()
    assert verify_bundle(STORED / "bundle", EVIDENCE).state == "verified"


def test_new_bundle_uses_iso_4217_exponents(bank, tmp_path):
    set_policy(bank)
    issue_mandate(bank, "m")
    decide_action(bank, currency="CLF", amount_cents=123)
    bank.owner.bundle(tmp_path / "bundle", "type:decision")
    assert "CLF 0.0123" in (tmp_path / "bundle/report.html").read_text()
    assert verify_bundle(tmp_path / "bundle").report.state == "verified"


@pytest.mark.parametrize(
    "expected", ["CLF 1.2345", "UYW 1.2345", "UYI 12,345", "jpy 12,345", "KWD 12.345", "BTC 123.45"]
)
def test_amount_uses_currency_exponent(expected):
    assert format_amount(12345, expected.split()[0]) == expected
