"""Add an entry type to this process, and check every aspect of it in the workspace `sys.argv[1]`.

It runs as a script, because the registry must be complete before the views are imported.
"""

import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from attestory.authority.statement import Act
from attestory.errors import NotAllowed
from attestory.state.rdf_mappings import make_change_mapping
from attestory.state.registry import EntryType, register_entry_type
lazy from attestory.bundles.verification import verify_bundle
lazy from attestory.fixtures.scenario import REFUND_AGENT, Scenario
lazy from attestory.verification.verifier import read_evidence


class QuarantineAgent(Act, frozen=True):
    """Its field names differ from those of every other type, so only the registration maps them."""

    TYPE = "toy.quarantine"

    suspect: str
    trigger: int
    reason: str

    def get_tenant(self, state):
        return state.agents.get(self.suspect).tenant

    def apply_to_state(self, state, signer, entry):
        agent = replace(state.agents.get(self.suspect), removed=True)
        state.agents.set(self.suspect, entry.seq, agent)

    def format_summary(self):
        return f"quarantined {self.suspect}"


def check_aspects(bank, directory):
    owner, receipt = bank.owner, bank.request_refund()
    act = QuarantineAgent(REFUND_AGENT, receipt.seq, "too many refunds")
    with pytest.raises(NotAllowed, match="owner"):
        owner.acting_as(key=bank.get_key("h-alex")).submit(act)
    seq = owner.submit(act).seq

    assert bank.request_refund(request_id="later").decision == "DENY"
    [row] = owner.timeline(f"type:toy agent:{act.suspect}").rows
    assert (row.seq, row.agent_id) == (seq, act.suspect)
    assert row.summary == f"h-root quarantined {act.suspect}"
    explanation = owner.explain(f"@{seq}")
    assert (explanation.signer, [row.seq for row in explanation.related]) == (
        "h-root",
        [act.trigger],
    )
    query = 'SELECT ?text { [] gov:changeType "toy.quarantine" ; gov:comment ?text }'
    assert [tuple(row) for row in owner.sparql(query).rows] == [(act.reason,)]

    owner.bundle(directory / "bundle", "type:toy")
    table = (directory / "bundle/entries.csv").read_text("utf-8-sig")
    assert f'\n"{act.trigger}",' in table and act.reason in table
    assert (
        verify_bundle(
            directory / "bundle", [read_evidence(directory / "bundle/checkpoint")]
        ).report.state
        == "verified"
    )
    assert owner.verify().state == "verified"


if __name__ == "__main__":
    register_entry_type(
        EntryType(
            QuarantineAgent,
            columns={"agent": "suspect", "cause": "trigger"},
            rdf=make_change_mapping("agent", "suspect"),
            erasable=("reason",),
        )
    )
    directory = Path(sys.argv[1])
    with Scenario.bank(directory / "bank", directory / "keys") as bank:
        check_aspects(bank, directory)
