"""Contradictions and gaps."""

import datetime

import pytest

from attestory.errors import Conflict, NotAllowed
from attestory.memory.vocabulary import Term, parse_vocabulary
from attestory.memory.vocabulary_editor import insert_term
from tests.memory.helpers import SALES, make_note, propose_notes

SLUG = "data-residency-clause"


@pytest.mark.parametrize(
    ("first", "second", "detector"),
    [
        ("Dana works at Acme", "Dana administers Acme's repository", None),
        ("Dana loves Thai food", "Dana hates Thai food", "antonym_pair"),
        ("Enable TLS on the queue", "Do not forget to enable TLS on the queue", None),
        ("The cap is 500 dollars", "The cap is 900 dollars", "number_mismatch"),
        ("Globex has a budget", "Globex hasn't a budget", "negation_mismatch"),
    ],
)
def test_conflicting_claims_are_stored_and_linked(scout, first, second, detector):
    assert [
        propose_notes(scout, make_note(tag, claim)).action
        for tag, claim in (("a", first), ("b", second))
    ] == ["create"] * 2
    actual = [(row.nodes, row.detector) for row in scout.contradictions().rows]
    assert actual == [(("note:a", "note:b"), detector)] * bool(detector)


def create_contradiction(scout):
    propose_notes(
        scout, make_note("a", "The cap is 500 dollars"), make_note("b", "The cap is 900 dollars")
    )
    [row] = scout.contradictions().rows
    assert "500" in row.detail and "900" in row.detail
    return row


def test_claims_with_other_topic_or_validity_do_not_conflict(scout):
    propose_notes(
        scout,
        make_note("a", "The cap is 500 dollars", valid_from="2025-01-01", valid_until="2026-01-01"),
    )
    propose_notes(
        scout,
        make_note("b", "The cap is 900 dollars"),
        make_note("c", "The cap is 700 dollars", topic="need.payroll"),
    )
    assert scout.contradictions("all").total == 0


def test_supersede_resolves_contradiction_and_keeps_history(bank, scout):
    row = create_contradiction(scout)
    propose_notes(scout, make_note("a", "The cap is 500 dollars", confidence=5, supersede=True))
    assert [contradiction.id for contradiction in scout.contradictions().rows] == [row.id]
    propose_notes(scout, make_note("a", "The cap is 900 dollars", supersede=True))
    [resolved] = scout.contradictions("all").rows
    assert (resolved.state, resolved.sides[0].claim) == ("resolved", "The cap is 500 dollars")
    assert scout.contradictions(as_of=f"@{row.id}").total == 1


def test_dismissal_applies_only_to_same_claims(bank, scout, sam):
    row = create_contradiction(scout)
    with pytest.raises(NotAllowed):
        bank.as_person("h-kim").dismiss(row.id, "two caps")
    sam.dismiss(row.id, "two caps")
    bank.close()
    bank.open()
    scout = bank.as_agent("scout")
    propose_notes(scout, make_note("b", "The cap is 900 dollars", confidence=1, supersede=True))
    assert scout.contradictions().total == 0
    propose_notes(scout, make_note("b", "The cap is 950 dollars", supersede=True))
    assert scout.contradictions().total == 1


def test_explain_shows_cited_beliefs_and_later_changes(bank, scout):
    from attestory.authority.agents import GrantAgent
    from attestory.fixtures.scenario import REFUND_AGENT

    bank.owner.submit(GrantAgent(REFUND_AGENT, "memory"))
    agent = bank.as_agent()
    propose_notes(agent, make_note("a", "The cap is 500 dollars"), companies=["Globex"])
    permit = bank.request_refund(relies_on=["note:a", "note:never"])
    propose_notes(
        agent,
        make_note("a", "The cap is 600 dollars", supersede=True),
        make_note("b", "The cap is 900 dollars"),
    )
    cited = [(c.id, c.revision, c.since) for c in bank.owner.explain(f"@{permit.seq}").relies_on]
    assert cited == [("note:a", 1, ("superseded", "contradicted")), ("note:never", None, ())]
    assert bank.owner.explain(f"@{permit.seq}", as_of=f"@{permit.seq}").relies_on[0].since == ()
    assert [row.seq for row in bank.owner.belief("note:a").cited_by] == [permit.seq]
    assert agent.belief("note:a").cited_by == ()


@pytest.fixture
def gap(scout, sam):
    """The hold id of a fourth observation, after three were applied from two scopes."""
    for tag, team in (("a", "Harbour"), ("b", "harbour"), ("c", "Summit"), ("d", "Valley")):
        hold = propose_notes(
            scout, make_note(tag, f"Note {tag}.", topic=..., unmapped_gap=SLUG), team=team
        ).hold
        if tag != "d":
            assert sam.approve(hold, "real").action == "create_unmapped"
    return hold


def test_gap_counts_only_applied_observations(scout, gap):
    [row] = scout.known_gaps().rows
    assert (row.slug, row.scopes, row.observations, row.held, row.promotable) == (
        SLUG,
        2,
        3,
        1,
        True,
    )


def test_promotion_matches_preview(bank, scout, sam, gap, tmp_path):
    before = f"@{bank.owner.status().size - 1}"
    preview = bank.owner.promotion(
        SLUG, "decision.data_residency", "Decision", "Data must stay local."
    )
    assert (preview.items, preview.stale_holds) == (["note:a", "note:b", "note:c"], [gap])
    with pytest.raises(NotAllowed):
        sam.promote(preview)
    bank.owner.promote(preview)
    for tag in "abc":
        belief = scout.belief(f"note:{tag}").belief
        assert (belief.revision, belief.fields["topic"], belief.writer) == (
            2,
            "decision.data_residency",
            "scout",
        )
    assert (
        propose_notes(scout, make_note("a", "Note a.", topic=..., unmapped_gap=SLUG)).action
        == "unchanged"
    )
    assert (scout.known_gaps().rows, sam.queue().holds[0].stale) == ([], True)
    assert sam.approve(gap, "real").action == "create"

    bank.owner.export_schemas(tmp_path / "out")
    old, new = (
        (directory / "vocabulary.yaml").read_text().splitlines()
        for directory in (SALES, tmp_path / "out")
    )
    assert [line for line in old if line not in new] == ['version: "1"']
    assert len(new) == len(old) + 4
    with pytest.raises(Conflict, match="older than the ledger's"):
        bank.owner.set_schema(SALES / "schema.yaml")
    bank.owner.set_schema(tmp_path / "out/schema.yaml")
    [past_files] = scout.schemas(before)
    assert "decision.data_residency" not in past_files.schema.vocabularies["topics"].terms
    assert bank.owner.verify().state == "verified"


def test_gap_lists_nearest_term_and_can_be_mapped(bank, scout, sam):
    sam.approve(
        propose_notes(scout, make_note("a", topic=..., unmapped_gap="payroll-automation")).hold,
        "real",
    )
    assert scout.gap("payroll-automation").nearest[0].term == "need.payroll"
    bank.owner.map_gap("payroll-automation", "need.payroll")
    *_, belief = history = sorted(
        scout.belief("note:a").history, key=lambda version: version.revision
    )
    assert belief.fields["topic"] == "need.payroll"
    assert [version.term_given for version in history] == [
        None,
        f"need.payroll, mapped by h-root in #{belief.seq - 1}",
    ]
    later = propose_notes(scout, make_note("b", topic=..., unmapped_gap="payroll-automation"))
    assert (later.action, later.checks) == ("create", ["gap_resolved"])


def test_declined_gap_is_excluded_from_known_gaps(bank, scout, gap):
    bank.owner.decline_gap(SLUG, "a legal matter")
    assert scout.known_gaps().rows == []
    assert [(row.state, row.promotable) for row in scout.gaps().rows] == [("declined", False)]


@pytest.mark.parametrize(
    "text",
    [
        "a: One.\nb: Two.",
        "# Top.\nterms:\n    a: >\n        Folded\n\n        text.\n\n# End.\n",
        "terms: {a: One.}\nversion: 1.9\nupdated: 2026-01-01\n",
        '{"terms": {"a": "One."}}',
        "categories:\n  Old:\n    a: One.\n  New:\n",
        "categories:\n  Old:\n    a:\n      synonyms:\n      - é\n# Parting.\nversion: v3\n",
    ],
)
def test_term_is_added_to_any_vocabulary_layout(text):
    old = parse_vocabulary(text, "v")
    term = Term('Say: "x" # é', since=old.next_version)
    new = insert_term(text, old, "no: term", term, "New", datetime.date(2026, 7, 3))
    assert parse_vocabulary(new, "v").terms == old.terms | {"no: term": term}
    assert old.is_older_than(parse_vocabulary(new, "v"))
    assert all(comment in new for comment in ("# Top.", "# End.", "# Parting.") if comment in text)


def test_equivalent_scope_and_number_spellings_count_once(bank, scout):
    for number, team in enumerate(("Harbour", "harbour.", "\uff28arbour")):
        held = propose_notes(
            scout, make_note(f"n{number}", topic=..., unmapped_gap="data-residency"), team=team
        )
        bank.owner.approve(held.hold, "real")
    assert [(row.scopes, row.observations) for row in bank.owner.gaps().rows] == [(1, 3)]
    propose_notes(scout, make_note("sure", confidence=4))
    assert propose_notes(scout, make_note("sure", confidence="4")).action == "unchanged"


def test_term_status_is_case_insensitive():
    vocabulary = parse_vocabulary("terms: {old: {status: Deprecated}}", "v.yaml")
    assert vocabulary.terms["old"].status == "deprecated"
