"""Recall, and memory as a graph."""

import pytest

from attestory.errors import BadInput
from tests.memory.helpers import make_note, propose_notes


def recall_keys(reader, *text, **options):
    return [belief.node.key for belief in reader.recall(*text, **options).beliefs]


def test_recall_returns_newest_first_and_respects_as_of(bank, scout):
    propose_notes(
        scout,
        make_note("a", "Alpha."),
        make_note("b", "Beta.", extra={"deep": [True, 7]}),
        make_note("c"),
    )
    as_of = f"@{bank.owner.status().size - 1}"
    propose_notes(scout, make_note("a", "Gamma.", supersede=True), {"tag": "c", "retract": True})
    assert recall_keys(scout) == ["a", "b", "Globex"]
    assert recall_keys(scout, kind="note", as_of=as_of, offset=1) == ["b", "a"]
    assert (recall_keys(scout, "ALPHA"), recall_keys(scout, "ALPHA", as_of=as_of)) == ([], ["a"])
    assert recall_keys(scout, "true 7 beta") == recall_keys(scout, fields={"tag": "B"}) == ["b"]
    with pytest.raises(BadInput, match="did you mean statement"):
        scout.recall(fields={"statment": "Beta."})


def test_recall_rejects_ambiguous_valid_at(scout):
    with pytest.raises(BadInput, match="ambiguous"):
        scout.recall(valid_at="03/07/2026")


@pytest.fixture
def node_proposer(bank):
    """A function that proposes nodes under the general schema and returns the full graph."""
    bank.owner.set_general_schema()

    def propose_nodes(**nodes):
        plan = bank.owner.propose({"source": "s", "date": "2026-07-03", "nodes": nodes})
        assert plan.counts.keys() <= {"create", "supersede"}
        return bank.owner.whole_graph()

    propose_nodes(entity=[{"name": name, "type": "other"} for name in ("Globex", "Initech")])
    return propose_nodes


def test_moved_quote_supports_only_new_node(node_proposer):
    node_proposer(evidence=[{"key": "e", "quote": "It makes toasters.", "entity": "Globex"}])
    moved = {"key": "e", "quote": "It makes toasters.", "entity": "Initech", "supersede": True}
    quotes = {
        entity.name: len(entity.quotes) for entity in node_proposer(evidence=[moved]).entities
    }
    assert quotes == {"Globex": 0, "Initech": 1}


@pytest.mark.parametrize(("raw_value", "denied"), [("True", True), ("yes", True), ("no", False)])
def test_denied_field_parses_boolean_spellings(bank, node_proposer, raw_value, denied):
    [files] = bank.owner.schemas()
    predicate = next(iter(files.schema.vocabularies["predicates"].terms))
    relation = {
        "subject": "Globex",
        "predicate": predicate,
        "object": "Initech",
        "denied": raw_value,
    }
    [edge] = node_proposer(relation=[relation | {"key": "r", "statement": "So they say."}]).edges
    assert edge.denied == denied
