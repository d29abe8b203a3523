import pytest

from attestory.fixtures.scenario import REFUND_AGENT, load_example
from tests.memory.conftest import scout  # noqa: F401
from tests.memory.helpers import make_note, propose_notes


@pytest.fixture
def open_hold(bank):
    """Return a function that advances the clock a minute, opens a hold and returns its id."""

    def create_hold(cents=46000, **fields):
        bank.advance_clock(minutes=1)
        verdict = bank.request_refund(amount_cents=cents, **fields)
        assert verdict.decision == "HOLD"
        return verdict.hold

    return create_hold


@pytest.fixture
def revocation_scenario(bank):
    """A permit at 12:00, its mandate revoked at 12:04, and a retry denied at 12:05."""
    bank.set_time("11:58")
    bank.request_refund(case_id="case-78")
    bank.set_time("12:00")
    permit = bank.request_refund(request_id="req-420").seq
    bank.as_agent().outcome("req-420", "succeeded")
    bank.set_time("12:04")
    revocation = bank.as_person("h-alex").revoke_mandate("mandate-101", "under review").seq
    bank.set_time("12:05")
    denial = bank.request_refund().seq
    bank.set_time("12:06")
    return permit, revocation, denial


@pytest.fixture
def log_denials(bank):
    """Return a function that logs `count` denials in one commit."""

    def send_requests(count):
        requests = [
            load_example("request", request_id=f"r{n}", currency="EUR") for n in range(count)
        ]
        return list(bank.as_agent(REFUND_AGENT).decide_all(requests))

    return send_requests


@pytest.fixture
def sales_hold(bank, scout):  # noqa: F811
    """Two contradictions, a promotable gap, and the id of a held observation of another."""
    propose_notes(
        scout,
        make_note("yes", "The budget is approved."),
        make_note("no", "The budget is not approved."),
    )
    caps = {"cap_low": "The cap is 500 dollars.", "cap_high": "The cap is 900 dollars."}
    propose_notes(
        scout, *(make_note(tag, claim, topic="objection.price") for tag, claim in caps.items())
    )
    for team, tag in (("Harbour", "onshore"), ("Summit", "local")):
        gap_fields = {
            "unmapped_gap": "data-residency",
            "unmapped_reason": "Not quite decision.signer",
        }
        held = propose_notes(scout, make_note(tag, topic=..., **gap_fields), team=team)
        bank.owner.approve(held.hold, "no topic fits")
    return propose_notes(scout, make_note("green", topic=..., unmapped_gap="green-pricing")).hold
