"""Answers that depend on the order of entries."""

import pytest

from attestory.authority.agents import GrantAgent
from attestory.fixtures.scenario import REFUND_AGENT
from tests.memory.conftest import scout  # noqa: F401
from tests.memory.helpers import make_note, propose_notes


@pytest.fixture
def agent(bank, scout):  # noqa: F811
    bank.owner.submit(GrantAgent(REFUND_AGENT, "memory"))
    propose_notes(bank.as_agent(), make_note("a", "The cap is 500 dollars"), companies=["Globex"])
    return bank.as_agent()


def get_column(bank, question, name, **parameters):
    return [row[name] for row in bank.owner.question(question, parameters).to_records()]


def get_citation_status(bank, permit):
    [citation] = bank.owner.explain(f"@{permit.seq}").relies_on
    return citation.already, citation.since


def test_date_without_time_covers_entire_day(bank):
    permit = bank.request_refund()
    bank.advance_clock(days=1)
    bank.request_refund()
    assert bank.owner.timeline("since:2026-11-04 until:2026-11-04").rows[-1].seq == permit.seq
    assert bank.owner.timeline(as_of="2026-11-04").moment.seq == permit.seq
    assert bank.owner.timeline(as_of="2026-11-05").moment.time == bank.now


def test_citation_by_alias_resolves_to_belief(bank, agent):
    hold = propose_notes(agent, make_note("A", "Another wording.")).hold
    before = bank.request_refund(relies_on=["note:A"])
    bank.owner.alias(hold, "a", "the same")
    assert bank.owner.hold(hold).ending.startswith("Made an alias by h-root")
    permit = bank.request_refund(relies_on=["note:A"])
    propose_notes(agent, make_note("a", "The cap is 600 dollars", supersede=True))
    assert get_column(bank, "relied-on-overturned-belief", "seq") == [permit.seq]
    assert get_column(bank, "relied-on-missing-belief", "seq") == [before.seq]
    assert get_column(bank, "belief-history", "tenant", belief="note:a") == ["bank-a"] * 2


def test_explain_distinguishes_earlier_and_later_contradictions(bank, agent):
    earlier = bank.request_refund(relies_on=["note:a"])
    propose_notes(agent, make_note("b", "The cap is 900 dollars"))
    later = bank.request_refund(relies_on=["note:a"])
    assert get_citation_status(bank, earlier) == (None, ("contradicted",))
    assert get_citation_status(bank, later) == ("contradicted", ())


def test_gap_mapping_does_not_supersede_belief(bank, agent):
    bank.owner.approve(
        propose_notes(agent, make_note("c", topic=..., unmapped_gap="night-shifts")).hold, "ok"
    )
    permit = bank.request_refund(relies_on=["note:c"])
    bank.owner.map_gap("night-shifts", "need.payroll")
    assert get_citation_status(bank, permit) == (None, ())


def test_failed_action_is_listed_once_with_latest_status(bank):
    permit = bank.request_refund()
    for status in ("failed", "failed", "succeeded"):
        bank.as_agent().outcome(permit.request_id, status)
    assert get_column(bank, "failed-actions", "latest_status") == ["succeeded"]


def test_release_and_unrestricted_mandate_report_currency(bank):
    mandate_terms = {"tenant": "bank-a", "expires_at": "2036-01-01T00:00:00Z"}
    mandate = {"id": "any", "agent_id": REFUND_AGENT, "actions": ["refund.create"], **mandate_terms}
    bank.as_person("h-alex").issue_mandate(mandate)
    permit = bank.request_refund(mandate_id="any")
    assert (bank.owner.mandates()[-1].currency, bank.owner.mandates()[-1].spent_in) == (None, "USD")
    release = bank.owner.release(permit.seq, "it failed")
    assert [row.seq for row in bank.owner.timeline("currency:usd").rows] == [
        permit.seq,
        release.seq,
    ]
