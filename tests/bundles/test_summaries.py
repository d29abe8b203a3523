"""The wording of bundle format 1 in the cases that the stored bundles may not have."""

from datetime import UTC, datetime

import pytest

from attestory.authority.integration_settings import SetWebhook
from attestory.authority.mandates import IssueMandate, Mandate, RevokeMandate
from attestory.authority.people import AddPerson
from attestory.bundles.model import Manifest
from attestory.bundles.summaries import summarize_entry
from attestory.gate.decision import Decision
from attestory.gate.outcomes import Outcome
from attestory.ledger.entry import Entry
from attestory.memory.entries import Ingested
from attestory.policy.records import RemoveRecords, SetRecords
from attestory.review.votes import Approve, HoldReevaluation

MANDATE = Mandate(id="m", agent_id="a", actions=("x", "y"), expires_at=datetime.now(UTC))
SUMMARIES = [
    (Decision(), "(no action)"),
    (Decision(action="pay", amount_cents=123456), "pay 1,234.56"),
    (Decision(action="pay", amount_cents=123456, currency="jpy"), "pay jpy 123,456"),
    (Decision(action="pay", amount_cents=123456, currency="CLF"), "pay CLF 12.3456"),
    (Outcome(1, "r", "a", "failed"), "r: failed"),
    (Outcome(1, "r", "a", "failed", "{timeout}"), "r: failed: {timeout}"),
    (AddPerson("p", "key", (), ("t", "u")), "added p (no roles), for t, u"),
    (SetRecords("t", "case", {"k": {}}), "set the case record k"),
    (RemoveRecords("t", "case", ("k", "l")), "removed 2 case records"),
    (IssueMandate(MANDATE), "issued m: x, y, to a"),
    (RevokeMandate("m"), "revoked m"),
    (Approve(3, "b", "ok", True), "approved hold 3 (their own, as the only eligible person): ok"),
    (HoldReevaluation(3, "b", ()), "stale hold 3 was judged again; it needs new votes"),
    (HoldReevaluation(3, "b", (), "X"), "stale hold 3 was judged again; closed: X"),
    (Ingested("a", "s", 1, "digest"), "a proposed 1 item from s"),
    (Ingested("a", "s", 1000, "digest"), "a proposed 1,000 items from s"),
    (SetWebhook(None, None), "turned the webhook off"),
]


def summarize_body(body, iso4217=True):
    manifest = Manifest(1, "0.1.0", "", 0, [], iso4217=iso4217)
    return summarize_entry(Entry(1, 0, "", "", body.TYPE, None, body), manifest)


@pytest.mark.parametrize(("body", "expected"), SUMMARIES)
def test_summary_wording_is_fixed(body, expected):
    assert summarize_body(body) == expected


def test_manifest_without_iso4217_uses_shorter_exponent_list():
    receipt = Decision(action="pay", amount_cents=123456, currency="CLF")
    assert summarize_body(receipt, iso4217=False) == "pay CLF 1,234.56"
