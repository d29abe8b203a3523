import json
from pathlib import Path

import pytest

from attestory.queries.subgraph import MAX_EDGES

FACTS = [
    ("Ada Quill works for Initech.", "Ada Quill", "works-for", "Initech"),
    ("Initech bought Hooli last spring.", "Initech", "acquired", "Hooli"),
    ("Hooli has its offices in Elmby.", "Hooli", "located-in", "Elmby"),
    ("Hooli dates from 1998.", "Hooli", "founded-in", "1998"),
]


@pytest.fixture
def memory(owner, extractor):
    extractor("a.md", *FACTS, Ada="person")
    return owner


def test_subgraph_respects_hop_limit_and_as_of(memory, extractor):
    assert [
        len(memory.subgraph("Quill's employer?", hop_count).edges) for hop_count in (1, 2, 3)
    ] == [1, 2, 4]
    before = f"@{memory.status().size - 1}"
    extractor("b.md", ("Ada Quill owns Globex.", "Ada Quill", "owns", "Globex"))
    assert len(memory.subgraph("ada quill", 1).edges) == 2
    [edge] = memory.subgraph("ada quill", 1, before).edges
    assert len(edge.quotes) == 1
    assert not memory.subgraph("Globex", as_of=before).seeds


def test_subgraph_truncates_hub_and_keeps_relevant_edges(owner):
    names = [f"Site {index}" for index in range(400)]
    relations = [
        {"key": name, "subject": "Hub", "predicate": verb, "object": name, "statement": verb}
        for name in names
        for verb in ["funds" if name == "Site 3" else "owns"]
    ]
    entities = [{"name": name, "type": "other"} for name in ("Hub", *names)]
    nodes = {"entity": entities, "relation": relations}
    owner.propose({"source": "s", "date": "2026-01-01", "nodes": nodes})
    graph = owner.subgraph("What does Hub fund?")
    assert len(graph.edges) <= MAX_EDGES
    assert (graph.edges[0].object, graph.cut_at) == ("Site 3", ["entity:Hub"])


@pytest.mark.parametrize(
    ("text", "cites", "problem"),
    [
        ("Hooli is owned by Initech, which acquired it.", ["acquired"], ""),
        ("Ada Quill's employer bought Hooli.", ["works-for", "acquired"], ""),
        ("Initech acquired Hooli.", [], "cites no edge"),
        ("Initech acquired Hooli.", ["absent"], "not in the subgraph"),
        ("Initech acquired Hooli.", ["located-in"], "does not name the endpoints of"),
        (
            "Initech acquired Hooli.",
            ["works-for", "acquired", "located-in"],
            "does not name the endpoints of",
        ),
        ("Hooli acquired Initech.", ["acquired"], "reverses"),
        ("Initech never acquired Hooli.", ["acquired"], "disagrees"),
        ("Initech acquired Hooli from Globex in 2020.", ["acquired"], "2020, globex"),
    ],
)
def test_ask_validates_each_citation(memory, server, text, cites, problem):
    predicates = [edge.predicate for edge in memory.subgraph("Initech?").edges] + ["absent"]
    server.queue_responses(
        {"sentences": [{"text": text, "facts": [predicates.index(c) + 1 for c in cites]}]}
    )
    answer = memory.ask("Initech?", server.make_model())
    assert answer.supported == (not problem)
    assert problem in (*answer.statements, *answer.withheld)[0].problem


def test_ask_shows_quotes_trust_and_contradictions(memory, extractor, server, run):
    extractor("b.md", ("Initech did not buy Hooli.", "Initech", "acquired", "Hooli", True))
    output = run("ask", "Who bought Hooli?").out
    assert "Initech bought Hooli last spring." in output
    assert "verified" in output
    assert "contradicted by relation:Initech | not acquired | Hooli" in output
    request_count = len(server.requests)
    model = "--model", "anthropic:x", "--base-url", server.url
    assert "does not support" in run("ask", "Who is Zed?", *model).out
    assert len(server.requests) == request_count
    server.queue_responses({"sentences": [{"text": "Hooli is on Mars.", "facts": [1]}]})
    output = run("ask", "Where is Hooli?", *model).out
    assert "does not support" in output
    assert "Mars" not in output


def test_check_claims_returns_verdict_per_statement(memory, extractor, run):
    extractor("b.md", ("Hooli began in 2001.", "Hooli", "founded-in", "2001"))
    report = {
        "Ada Quill works at Initech.": "supported",
        "Hooli was acquired by Initech.": "supported",
        "Hooli has its offices in Elmby.": "supported",
        "Hooli was founded in 1998.": "disputed",
        "Ada Quill doesn't work for Initech.": "contradicted",
        "Hooli acquired Initech.": "unclear",
        "Initech acquired Hooli for $5 million.": "unclear",
        "Ada Quill works for Initech?": "unclear",
        "Dr. Ada Quill owns Globex.": "unsupported",
    }
    text = "# Report\n\n- " + " ".join(report)
    result = run("check-claims", "-", "--json", stdin=text, code=3)
    assert (
        dict(zip(result.get_column("statement"), result.get_column("verdict"), strict=True))
        == report
    )
    assert "1 supported" in run("check-claims", "-", stdin="Initech acquired Hooli.").out


def test_model_judged_paraphrase_requires_citation(memory, server):
    server.queue_responses({"facts": [1]}, {"facts": [1]})
    report = "Ada Quill draws her pay from Initech. Ada Quill draws her pay from Globex."
    checked = list(memory.check_claims(report, server.make_model()))
    assert [claim.verdict for claim in checked] == ["supported", "unsupported"]
    assert checked[0].judge == "openai:stand-in"


def test_eval_scores_applied_items(bank, memory, extractor, server, run):
    held = extractor("b.md", ("Quill owns Globex.", "Quill", "owns", "Globex"))["entity:Quill"]
    bank.as_person("h-sam").alias(held.hold, "Ada Quill", "one person")
    singleton_nodes = {"entity": [{"name": "Lone", "type": "other"}]}
    memory.propose({"source": "s", "date": "2026-01-01", "nodes": singleton_nodes})
    employment = {"subject": "Quill", "predicate": "works at", "object": "Initech"}
    gold = {
        "entities": [
            {"name": "Ada Quill", "type": "person", "aliases": ["Quill", "AQ"]},
            *({"name": name} for name in ("Initech", "Hooli", "Umbrella")),
        ],
        "relations": [
            employment,
            {"subject": "Hooli", "predicate": "acquired", "object": "Initech"},
        ],
        "questions": [{"question": "Elmby?", "cites": [employment]}],
    }
    Path("gold.json").write_text(json.dumps(gold))
    Path("b.md").write_text("changed")
    server.queue_responses({"sentences": [{"text": "Hooli is in Elmby.", "facts": [1]}]})
    model = "--model", "openai:x", "--base-url", server.url
    assert run("eval", "gold.json", "--json", *model).objects[0] == pytest.approx(
        {
            "entities": 6,
            "relations": 5,
            "entity_precision": 3 / 6,
            "entity_recall": 3 / 4,
            "relation_precision": 1 / 5,
            "relation_recall": 1 / 2,
            "alias_coverage": 1 / 2,
            "over_merge_rate": 0,
            "singleton_rate": 1 / 6,
            "connected_components": 2,
            "provenance_coverage": 10 / 11,
            "citation_exactness": 1,
            "quotes_unchecked": 2,
            "answer_citation_exactness": 0,
        }
    )
    Path("gold.yaml").write_text("entities: [{name: Ada Quill}, {name: Quill}]")
    assert memory.evaluate("gold.yaml").over_merge_rate == 1
