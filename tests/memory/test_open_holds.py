"""Rules, roles and nodes that change while a hold is open."""

import pytest

from attestory.authority.people import GrantRole, RevokeRole
from attestory.errors import NotAllowed
from attestory.memory.findings import Finding, Verdict
from tests.memory.helpers import SALES, make_batch, make_note, propose_notes

REVIEW_FINDINGS = [Finding("review", "note:n", Verdict.REQUIRE_APPROVAL, "in doubt")]


@pytest.fixture
def schema_editor(bank, tmp_path):
    """A function that sets the sales schema with `old` replaced by `new` in its files."""

    def set_schema(old, new):
        for name in ("schema.yaml", "vocabulary.yaml"):
            (tmp_path / name).write_text((SALES / name).read_text().replace(old, new))
        bank.owner.set_schema(tmp_path / "schema.yaml")

    return set_schema


def test_stale_hold_shows_current_replacement_term(scout, sam, schema_editor):
    hold = propose_notes(scout, make_note("n", topic="need.cash")).hold
    schema_editor("replaced_by: need.working_capital", "replaced_by: need.payroll")
    hold_detail = sam.hold(hold)
    sam.approve(hold_detail.row, "fine")
    assert hold_detail.memory.fields == sam.belief("note:n").belief.fields
    assert hold_detail.why == "need.cash is deprecated; on approval it becomes need.payroll"


def test_stale_hold_reports_replacing_higher_source_class(bank, scout, sam):
    hold = propose_notes(scout, make_note("n", topic="need.cash")).hold
    propose_notes(bank.owner, make_note("n", "Audited."), source_class="AUTHORITATIVE")
    messages = [finding.message for finding in sam.hold(hold).memory.findings]
    assert "PROPOSED would replace AUTHORITATIVE" in messages


def test_approval_closes_hold_when_target_node_changes(scout, sam, schema_editor):
    propose_notes(scout, make_note("kept", "True."))
    hold = propose_notes(scout, make_note("n", "False.", topic="need.cash", title="kept")).hold
    schema_editor("key: tag", "key: title")
    assert sam.approve(hold, "fine").state == "closed"
    assert sam.belief("note:kept").belief.claim == "True."


def test_hold_preview_lists_protection_disputes_and_validity(scout, sam):
    propose_notes(scout, make_note("old"))
    extra_fields = {"protected": True, "contradicts": "note:old", "valid_until": "2027-01-01"}
    hold = propose_notes(scout, make_note("n", topic="need.cash", **extra_fields)).hold
    assert sam.hold(hold).if_approved == (
        "memory keeps note:n, valid until 2027-01-01. Only scout may change it. "
        "It disputes note:old."
    )


@pytest.mark.parametrize("topic", ["decision.budget", "need.cash"])
def test_item_waits_for_node_held_later(bank, scout, sam, topic):
    first = propose_notes(scout, companies=["GLOBEX"]).hold
    propose_notes(scout, companies=["Initech"])
    propose_notes(scout, make_note("n", topic=topic, companies=["GLOBEX", "Initech"]))
    propose_notes(scout, companies=[{"name": "Initech", "retract": True}])
    restore_hold = propose_notes(scout, companies=["Initech"]).hold
    sam.approve(first, "fine")
    while others := [row for row in sam.queue().holds if row.id != restore_hold]:
        sam.approve(others[0], "fine")
    sam.approve(restore_hold, "fine")
    assert sam.belief("note:n").exists


def test_item_stays_queued_when_approver_loses_role(bank, scout, sam):
    dependency_hold = propose_notes(scout, companies=["GLOBEX"]).hold
    plan = scout.ingest(
        make_batch(make_note("n", companies=["GLOBEX"])), apply=True, findings=REVIEW_FINDINGS
    )
    sam.approve(plan.items[0].hold, "fine")
    bank.owner.submit(RevokeRole("h-sam", "approver"))
    bank.as_person("h-lee").approve(dependency_hold, "fine")
    assert not scout.belief("note:n").exists
    bank.owner.submit(GrantRole("h-sam", "approver"))
    [row] = sam.queue().holds
    assert row.rules == ("review",)
    assert sam.approve(row, "fine").action == "create"


def test_item_held_again_is_reported_as_held(scout, sam):
    hold = propose_notes(scout, make_note("n", topic="need.cash")).hold
    propose_notes(scout, make_note("N"))
    assert sam.approve(hold, "fine").action == "held"


def test_rejected_item_is_blocked_without_other_findings(scout, sam):
    sam.reject(
        scout.ingest(make_batch(make_note("n")), apply=True, findings=REVIEW_FINDINGS)
        .items[0]
        .hold,
        "untrue",
    )
    assert propose_notes(scout, make_note("n")).checks == ["rejected"]


def test_proposer_cannot_undo_alias_of_own_proposal(bank, scout, sam):
    lee = bank.as_person("h-lee")
    lee.alias(propose_notes(sam, companies=["GLOBEX"]).hold, "Globex", "the same")
    with pytest.raises(NotAllowed, match="someone else"):
        sam.undo_alias("company:GLOBEX", "mine")
    lee.undo_alias("company:GLOBEX", "not the same")


def test_undo_alias_applies_current_gap_mapping(bank, scout, sam):
    propose_notes(scout, make_note("n"))
    hold = propose_notes(scout, make_note("N", topic=..., unmapped_gap="data-residency")).hold
    propose_notes(scout, make_note("other", topic=..., unmapped_gap="data-residency"))
    sam.alias(hold, "n", "the same")
    bank.owner.map_gap("data-residency", "need.payroll")
    sam.undo_alias("note:N", "not the same")
    assert sam.belief("note:N").belief.fields["topic"] == "need.payroll"


def test_cycle_is_requeued_when_member_gains_near_duplicate(scout, sam):
    external_hold = propose_notes(scout, companies=["GLOBEX"]).hold
    first = make_note("n", contradicts="note:m", topic="need.cash", companies=["GLOBEX"])
    sam.approve(propose_notes(scout, first, make_note("m", contradicts="note:n")).hold, "fine")
    propose_notes(scout, make_note("M"))
    sam.approve(external_hold, "fine")
    [row] = sam.queue().holds
    assert (row.subject, row.rules) == ("note:m", ("near_duplicate_key",))
    sam.approve(row, "fine")
    assert sam.belief("note:n").exists


@pytest.mark.parametrize("should_restart", [False, True])
def test_contradiction_order_is_stable_across_restart(bank, scout, should_restart):
    propose_notes(scout, make_note("a", "It is fine."), make_note("b", "The cap is 500 dollars."))
    propose_notes(scout, make_note("a", "The cap is 500 dollars.", supersede=True))
    if should_restart:
        bank.close()
        bank.open()
    propose_notes(bank.owner, make_note("c", "The cap is 900 dollars."))
    assert [row.nodes[0] for row in bank.owner.contradictions().rows] == ["note:a", "note:b"]
