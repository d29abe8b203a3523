from concurrent.futures import ThreadPoolExecutor

import pytest

from attestory.authority.agents import GrantAgent, RevokeGrant
from attestory.authority.statement import Terms, sign_act
from attestory.errors import BadInput, Conflict, NotAllowed
from attestory.memory import Finding, Verdict
from attestory.memory.acts import ProposeItems
from attestory.memory.batch import compute_batch_digest
from attestory.memory.dates import parse_date
from attestory.operations import memory, statements
from tests.memory.helpers import SALES, get_item_actions, make_batch, make_note, propose_notes


def test_dry_run_logs_nothing_and_apply_matches_plan(bank, scout):
    before = bank.owner.status()
    plan = scout.ingest(SALES / "notes.yaml")
    assert plan.counts == {"create": 3, "unchanged": 1, "held": 1}
    assert bank.owner.status().size == before.size
    assert scout.propose(SALES / "notes.yaml").counts == plan.counts
    assert scout.propose(SALES / "notes.yaml").counts == {"unchanged": 4, "held": 1}
    assert bank.owner.queue().total == 1
    assert (
        bank.owner.belief("note:globex_new_treasurer").belief.fields["topic"]
        == "timing.new_finance_lead"
    )


def test_failure_during_apply_writes_nothing(bank, scout, monkeypatch):
    from attestory.memory import contradictions

    with monkeypatch.context() as patch:
        patch.setattr(contradictions, "draft_contradictions", lambda *_: 1 / 0)
        with pytest.raises(Exception, match="do not act"):
            propose_notes(scout, make_note("a"), make_note("b"))
    assert scout.ingest(make_batch(make_note("a"), make_note("b"))).counts == {"create": 2}


def test_agent_write_requires_grant_tenant_and_source_class(bank, scout):
    with pytest.raises(NotAllowed, match="agent grant"):
        propose_notes(bank.as_agent(), make_note("a"))
    with pytest.raises(NotAllowed):
        scout.ingest(make_batch(make_note("a")), apply=True, tenant="bank-a")
    with pytest.raises(NotAllowed):
        propose_notes(bank.as_person("h-kim"), make_note("a"))
    assert propose_notes(scout, make_note("a", source_class="DERIVED")).checks == ["source_class"]
    bank.owner.submit(GrantAgent("scout", "derived"))
    assert propose_notes(scout, make_note("a", source_class="derived")).action == "create"
    assert propose_notes(scout, make_note("b"), source_class="AUTHORITATIVE").action == "blocked"
    assert (
        propose_notes(bank.owner, make_note("b"), source_class="AUTHORITATIVE").action == "create"
    )
    assert propose_notes(scout, make_note("b", "Other.", supersede=True)).checks == ["source_class"]
    assert not bank.as_agent().belief("note:a").exists
    assert (bank.as_agent().recall().total, scout.recall(kind="note").total) == (0, 2)


@pytest.mark.parametrize(
    "change",
    [
        {"statement": "New."},
        {"topic": "need.payroll"},
        {"companies": []},
        {"valid_until": "2027-01-01"},
    ],
)
def test_changed_claim_term_reference_or_validity_is_held(scout, sam, change):
    propose_notes(scout, make_note("a"))
    held = propose_notes(scout, make_note("a") | change)
    assert (held.action, held.checks, [c.field for c in held.changes]) == (
        "held",
        ["collision"],
        [*change],
    )
    assert sam.approve(held.hold, "newer").action == "supersede"
    assert sam.belief("note:a").revision == 2


def test_supersede_keeps_revisions_with_ledger_and_valid_time(bank, scout):
    for time, claim, date in (
        ("10:00", "A", "2026-01-01"),
        ("11:00", "B", "2026-04-01"),
        ("12:00", "C", "2026-07-01"),
    ):
        bank.set_time(time)
        propose_notes(scout, make_note("n", claim, supersede=True), date=date)
    explanation = scout.belief("note:n")
    assert (explanation.belief.claim, [old.claim for old in explanation.history]) == (
        "C",
        ["A", "B", "C"],
    )
    assert scout.belief("note:n", as_of="11:30").belief.claim == "B"
    assert scout.belief("note:n", valid_at="2026-05-01").belief.claim == "B"
    assert scout.belief("note:n", as_of="10:30", valid_at="2026-05-01").belief.claim == "A"
    assert not scout.belief("note:n", valid_at="2025-12-31").exists
    assert [b.claim for b in scout.recall(kind="note", valid_at="1 Feb 2026").beliefs] == ["A"]


def test_concurrent_writers_do_not_overwrite_node(scout, other_agent):
    with ThreadPoolExecutor(2) as pool:
        item_actions = pool.map(
            lambda w, claim: propose_notes(w, make_note("n", claim)).action,
            (scout, other_agent),
            "AB",
        )
        assert sorted(item_actions) == ["create", "held"]


def test_approval_is_bound_to_replaced_revision(scout, other_agent, sam):
    propose_notes(scout, make_note("n", "A"))
    propose_notes(other_agent, make_note("n", "B"))
    [displayed_row] = sam.queue().holds
    propose_notes(scout, make_note("n", "C", supersede=True))
    with pytest.raises(Conflict, match="changed after you looked"):
        sam.approve(displayed_row, "fine")
    assert sam.queue().holds[0].stale
    assert sam.hold(displayed_row.id).memory.old.claim == "C"
    assert sam.belief("note:n").belief.claim == "C"


def test_protected_node_is_writable_only_by_its_writer(scout, other_agent):
    propose_notes(scout, make_note("n", protected=True))
    assert propose_notes(
        other_agent, make_note("n", "Mine.", supersede=True), owner="scout"
    ).checks == ["protected_guard"]
    assert propose_notes(other_agent, make_note("n", retract=True)).action == "blocked"
    assert propose_notes(other_agent, make_note("n", protected=False)).action == "blocked"
    assert propose_notes(other_agent, make_note("n")).action == "unchanged"
    assert propose_notes(scout, make_note("n", "Still mine.", supersede=True)).action == "supersede"
    assert scout.belief("note:n").belief.protected_by == "scout"
    propose_notes(scout, make_note("open"))
    assert (
        propose_notes(other_agent, make_note("open", protected=True, supersede=True)).action
        == "held"
    )


def test_retraction_keeps_history_and_blocks_dangling_references(scout, other_agent):
    propose_notes(scout, make_note("n"))
    retraction = {"name": "Globex", "retract": True}
    assert propose_notes(scout, companies=[retraction]).checks == ["refs_exist"]
    assert propose_notes(other_agent, {"tag": "n", "retract": True}).action == "held"
    assert propose_notes(scout, {"tag": "n", "retract": True}).action == "retract"
    assert propose_notes(scout, companies=[retraction]).action == "retract"
    explanation = scout.belief("note:n")
    assert (explanation.exists, explanation.integrity, len(explanation.history)) == (
        False,
        "invalidated",
        2,
    )
    assert propose_notes(scout, make_note("m")).checks == ["refs_exist"]


@pytest.mark.parametrize("duplicate_name", ["Globex Corporation", "globex", "Globex ", "Ｇlobex"])
def test_near_duplicate_is_held_and_not_merged(scout, sam, duplicate_name):
    held = propose_notes(scout, companies=[duplicate_name])
    assert (held.action, held.similar_to) == ("held", ["company:Globex"])
    assert sam.approve(held.hold, "two firms").action == "create"
    assert scout.recall(kind="company").total == 2


def test_similar_but_distinct_keys_are_not_held(scout):
    names = [
        "Portland, OR",
        "Portland, ME",
        "Safety Notice SN-2026-041",
        "Safety Notice SN-2026-042",
    ]
    assert scout.propose(make_batch(companies=names)).counts == {"create": 4}
    assert [propose_notes(scout, make_note(tag)).action for tag in ("DGIA", "DGIA", "dgia")] == [
        "create",
        "unchanged",
        "held",
    ]


@pytest.mark.parametrize("verdict", ["approve", "reject", "alias"])
def test_dependent_item_follows_verdict_on_held_node(bank, scout, sam, verdict):
    plan = scout.propose(
        make_batch(make_note("n", companies=["Globex Corp"]), companies=["Globex Corp"])
    )
    later = propose_notes(
        scout, make_note("later", companies=["Globex Corp"], contradicts="note:n")
    )
    [row] = sam.queue().holds
    assert [(item.action, item.hold) for item in (*plan.items, later)] == [("held", row.id)] * 3
    assert sam.hold(row.id).memory.followers == ["note:n", "note:later"]
    getattr(sam, verdict)(row, *["Globex"] * (verdict == "alias"), "decided")
    assert sam.recall(kind="note").total == (0 if verdict == "reject" else 2)
    assert sam.contradictions().total == (verdict != "reject")
    assert not sam.belief("note:later").holds
    if verdict != "reject":
        assert sam.recall(fields={"companies": "globex"}).total == 2 * (verdict == "alias")
    assert bank.owner.verify().state == "verified"


def test_approved_item_waits_for_held_reference(scout, sam):
    unmapped = make_note("n", topic=..., unmapped_gap="data-residency", companies=["Globex Corp"])
    company, item = scout.propose(make_batch(unmapped, companies=["Globex Corp"])).items
    assert sam.approve(item.hold, "real").action == "held"
    assert not sam.belief("note:n").exists
    sam.approve(company.hold, "two firms")
    assert sam.belief("note:n").belief.unmapped


def test_undo_alias_restores_references(scout, sam):
    sam.alias(propose_notes(scout, companies=["Globex Corp"]).hold, "company:Globex", "one firm")
    assert sam.belief("company:Globex Corp").id == "company:Globex"
    assert propose_notes(scout, companies=["Globex Corp"]).checks == ["alias"]
    propose_notes(
        scout,
        make_note("a", "The cap is 500 dollars"),
        make_note("b", "The cap is 900 dollars", companies=["Globex Corp"]),
    )
    assert sam.contradictions().total == 1
    sam.undo_alias("company:Globex Corp", "they are two")
    assert sam.belief("company:Globex Corp").id == "company:Globex Corp"
    assert [b.id for b in sam.recall(fields={"companies": "Globex"}).beliefs] == ["note:a"]


def test_rejection_blocks_retry_and_revoked_grant_closes_hold(bank, scout, sam):
    sam.reject(propose_notes(scout, companies=["Globex Corp"]).hold, "same firm")
    repeated = propose_notes(scout, companies=["Globex Corp"])
    assert (repeated.action, repeated.findings[-1].message) == (
        "blocked",
        "h-sam rejected this: same firm",
    )
    hold = propose_notes(scout, companies=["Globex Inc"]).hold
    bank.owner.submit(RevokeGrant("scout", "memory"))
    assert sam.approve(hold, "fine").state == "closed"


def test_self_approval_is_allowed_only_for_sole_approver(bank, scout):
    hold = propose_notes(bank.owner, companies=["Globex Corp"]).hold
    with pytest.raises(NotAllowed, match="someone else"):
        bank.owner.approve(hold, "mine")
    for name in ("h-sam", "h-lee"):
        bank.owner.remove_person(name)
    vote = bank.owner.approve(hold, "nobody else can")
    assert vote.action == "create"
    assert '"alone":true' in bank.owner.explain(f"@{vote.seq}").line


def test_secret_field_is_not_logged(bank, scout):
    assert propose_notes(scout, make_note("n", extra={"api_key": "plain-1"})).checks == [
        "item_shape"
    ]
    assert bank.owner.timeline("plain-1").total == 0


def test_yaml_keys_remain_strings_and_duplicate_key_is_reported(scout, tmp_path):
    file = tmp_path / "in.yaml"
    keys = ["NO", "007", "1.10", "42", "True", "2026-01-01", "1e3"]
    listed = "".join(f"    - name: {key}\r\n" for key in keys)
    file.write_text(
        f"\ufeffsource: x\r\ndate: July 3rd, 2026\r\ndeclare:\r\n  company:\r\n{listed}", newline=""
    )
    assert get_item_actions(scout.propose(file)) == {f"company:{key}": "create" for key in keys}
    file.write_text("source: x\ndate: 2026-07-03\nnodes: {}\nnodes: {}\n")
    with pytest.raises(BadInput, match="line 4: the key 'nodes' is repeated"):
        scout.propose(file)


def test_parse_date_accepts_only_unambiguous_formats():
    for text in (
        "2026-07-23",
        "2026/7/23",
        "23.07.2026",
        "7/23/2026",
        "Thu, 23 Jul 2026",
        "July 23rd, 2026",
        "20260723",
        "2026年07月23日",
        "23-JUL-2026",
    ):
        assert f"{parse_date(text):%F}" == "2026-07-23"
    for text, message in (
        ("03/07/2026", "ambiguous"),
        ("July 3rd", "complete date"),
        ("2026-02-30", "complete date"),
    ):
        with pytest.raises(ValueError, match=message):
            parse_date(text)


def test_input_typos_are_parsed_or_reported(scout):
    assert propose_notes(scout, make_note("n"), date="2026-07-03 10:00 UTC").action == "create"
    listed = propose_notes(scout, make_note("m", topic=["decision.budget"]))
    assert "must be one term" in listed.findings[0].message
    assert (
        "did you mean 'Globex'?"
        in propose_notes(scout, make_note("m", companies=["globex"])).findings[0].message
    )


def make_proposal(content):
    return ProposeItems.from_batch("default", content, 1, compute_batch_digest(content))


@pytest.mark.parametrize("apply", [False, True])
def test_ingest_statement_must_match_content_and_signer(bank, scout, apply):
    """A plan reveals the revision that an item would replace, so its signer must be
    authenticated.
    """
    signed_batch = make_batch(make_note("n", "For this tenant alone."))
    envelope = bank.owner.sign(make_proposal(signed_batch))
    bank.owner.call(memory.ingest_batch, signed_batch, True, None, envelope)
    other = make_batch(make_note("n", "What was there?"))
    with pytest.raises(BadInput, match="does not match this ingest"):
        bank.as_agent().call(memory.ingest_batch, other, apply, "default", envelope)

    other_tenant_approver = bank.add_person("h-out", "approver", tenants=["bank-a"])
    terms = other_tenant_approver.call(statements.get_terms)
    forged_envelope = sign_act(
        make_proposal(other),
        Terms(terms.ledger, "h-root", None, terms.now),
        other_tenant_approver.key,
    )
    with pytest.raises(NotAllowed):
        other_tenant_approver.call(memory.ingest_batch, other, apply, "default", forged_envelope)


def test_repeated_ingest_is_idempotent(bank, scout):
    content = make_batch(make_note("a", "The cap is 500 dollars"))
    call_arguments = (
        memory.ingest_batch,
        content,
        True,
        None,
        bank.owner.sign(make_proposal(content)),
    )
    first = bank.owner.call(*call_arguments)
    assert scout.propose(make_batch(make_note("b", "The cap is 900 dollars"))).contradictions == 1
    size, repeated = bank.owner.status().size, bank.owner.call(*call_arguments)
    assert (repeated.seq, repeated.contradictions, bank.owner.status().size) == (first.seq, 0, size)


def test_oversized_finding_is_accepted(scout):
    oversized_finding = Finding("review", "note:n", Verdict.REQUIRE_APPROVAL, "x" * 5 * 2**20)
    assert scout.ingest(
        make_batch(make_note("n")), apply=True, findings=[oversized_finding]
    ).counts == {"held": 1}


def test_supersede_stores_higher_source_class_or_removed_field(bank, scout):
    propose_notes(scout, make_note("n", mood="calm"))
    assert propose_notes(scout, make_note("n")).action == "unchanged"
    assert propose_notes(scout, make_note("n", supersede=True)).action == "supersede"
    assert "mood" not in scout.belief("note:n").belief.fields
    authoritative_note = make_note("n", source_class="AUTHORITATIVE")
    assert (
        "source_class: not content"
        in propose_notes(bank.owner, authoritative_note).findings[0].message
    )
    assert propose_notes(bank.owner, authoritative_note | {"supersede": True}).action == "supersede"
    assert propose_notes(scout, make_note("n", supersede=True)).action == "unchanged"
    assert scout.belief("note:n").belief.source_class == "AUTHORITATIVE"


def test_supersede_moves_observation_to_other_gap(scout, sam):
    for slug in ("data-residency", "local-hosting"):
        sam.approve(
            propose_notes(scout, make_note("n", topic=..., unmapped_gap=slug, supersede=True)).hold,
            "ok",
        )
    assert [row.slug for row in sam.gaps().rows] == ["local-hosting"]


def test_items_outside_sections_are_rejected(scout):
    with pytest.raises(BadInput, match="company is a kind; indent it under `nodes` or `declare`"):
        scout.propose(make_batch(make_note("n"), company=[{"name": "Initech"}]))
    assert (
        propose_notes(scout, make_note("n"), company="Initech", attendees=["Dana"]).action
        == "create"
    )


@pytest.mark.parametrize("name", ["team", "valid_until"])
def test_header_field_rejects_list_value(scout, name):
    with pytest.raises(BadInput, match=f"{name} must be one value"):
        propose_notes(scout, make_note("n"), **{name: ["2020-01-01"]})


def test_mistyped_key_in_supersedes_or_contradicts_is_detected(scout):
    propose_notes(scout, make_note("budget"))
    assert propose_notes(scout, make_note("bugdet", supersedes=1)).action == "held"
    assert (
        "kind:key" in propose_notes(scout, make_note("n", contradicts="budget")).findings[0].message
    )


def test_claim_in_other_unicode_form_is_unchanged(scout):
    propose_notes(scout, make_note("n", "Ren\u00e9e signs."))
    assert propose_notes(scout, make_note("n", "Rene\u0301e signs.")).action == "unchanged"


def test_misspelled_field_warns_and_custom_field_does_not(scout):
    result = propose_notes(
        scout, make_note("n", companies=..., compaines=["Globex"], protcted=True)
    )
    assert result.action == "create"
    assert [finding.message for finding in result.findings] == [
        "no check reads compaines; did you mean companies?",
        "no check reads protcted; did you mean protected?",
    ]
    assert propose_notes(scout, make_note("m", statements=2, colour="red")).findings == []
