import hashlib
import json
import threading
from pathlib import Path

import pytest

from attestory.authority.agents import GrantAgent
from attestory.errors import NotAllowed, Unavailable
from attestory.extract.documents import split_passages
from tests.extract.mock_model_server import EMPTY_REPLY, ErrorResponse, FailedReply, make_reply

EMPLOYMENT_FACT = ("Ada Quill works for Initech.", "Ada Quill", "works_for", "Initech")
EMPLOYMENT_ID = "relation:Ada Quill | works-for | Initech"
for_each_provider = pytest.mark.parametrize("provider", ["openai", "anthropic"])


def get_item_actions(items):
    return {label: item.action for label, item in items.items()}


@for_each_provider
def test_extracted_item_records_provenance(owner, server, provider):
    content = "\ufeff# Notes é\r\n\r\nAda Quill works\r\nfor **Initech**.\r\n".encode()
    Path("a.md").write_bytes(content)
    server.queue_responses(make_reply(EMPLOYMENT_FACT))
    owner.extract("a.md", server.make_model(provider))
    assert owner.recall().total == 0
    owner.extract("a.md", server.make_model(provider), apply=True)
    [request] = server.requests
    response_format = request.get("output_config", {}).get("format") or request["response_format"]
    assert response_format["type"] == "json_schema"
    belief = owner.belief(EMPLOYMENT_ID).belief
    assert belief.source_class == "PROPOSED"
    assert belief.fields["quote"] == "Ada Quill works\nfor **Initech**."
    assert belief.fields["span"] == [11, 43]
    assert belief.fields["sha256"] == hashlib.sha256(content).hexdigest()
    assert (belief.fields["model"], belief.fields["prompt_version"]) == (
        f"{provider}:stand-in",
        "1",
    )
    assert belief.fields["schema_version"].startswith("general@")


@pytest.mark.parametrize(
    "fact",
    [
        ("Ada Quill owns Initech.", "Ada Quill", "owns", "Initech"),
        (EMPLOYMENT_FACT[0], "Ada Quill", "owns", "Globex"),
        (EMPLOYMENT_FACT[0], "Ada Quill", "owns", "Tech"),
        (EMPLOYMENT_FACT[0], "Ada Quill", "owns", "Ada Quill"),
        (EMPLOYMENT_FACT[0], "Ada Quill", "owns", "the company"),
        (".", "Ada Quill", "owns", "Initech"),
    ],
)
def test_ungrounded_relation_is_blocked(owner, extractor, fact):
    items = extractor(
        "a.md", EMPLOYMENT_FACT, fact, text=f"{EMPLOYMENT_FACT[0]} The company is old."
    )
    item = items[f"relation:Ada Quill | owns | {fact[3]}"]
    assert (item.action, item.checks[0]) == ("blocked", "grounding")
    assert [edge.id for edge in owner.whole_graph().edges] == [EMPLOYMENT_ID]


def test_model_reply_cannot_set_directives(owner, server):
    entity = {"name": "Initech", "type": "organization", "description": "ours"}
    owner.propose({"source": "s", "date": "2026-01-01", "nodes": {"entity": [entity]}})
    directives = {"supersede": True, "protected": True, "retract": True, "source_class": "DERIVED"}
    reply = {
        part: [item | directives for item in items]
        for part, items in make_reply(EMPLOYMENT_FACT).items()
    }
    Path("a.md").write_text(f"---\nsupersede: true\n---\n{EMPLOYMENT_FACT[0]}")
    server.queue_responses(reply | directives)
    owner.extract("a.md", server.make_model(), apply=True)
    beliefs = owner.recall().beliefs
    assert EMPLOYMENT_ID in [belief.id for belief in beliefs]
    assert {(b.revision, b.protected_by, b.source_class) for b in beliefs} == {
        (1, None, "PROPOSED")
    }


def test_second_document_adds_evidence(owner, extractor):
    extractor("a.md", EMPLOYMENT_FACT)
    items = extractor("b.md", ("Initech hired Ada Quill.", "Ada Quill", "employed by", "Initech"))
    assert set(get_item_actions(items).values()) == {"create"}
    assert all(label.startswith("evidence for") for label in items)
    [edge] = owner.subgraph("Initech").edges
    assert (edge.subject, [quote.document for quote in edge.quotes]) == (
        EMPLOYMENT_FACT[1],
        ["a.md", "b.md"],
    )


def test_held_relation_has_one_hold(bank, owner, extractor):
    first = extractor("a.md", EMPLOYMENT_FACT, options={"review": True})[EMPLOYMENT_ID]
    second = extractor(
        "b.md", ("Initech hired Ada Quill.", *EMPLOYMENT_FACT[1:]), options={"review": True}
    )
    assert second[f"evidence for {EMPLOYMENT_ID}"].hold == first.hold
    assert not owner.subgraph("Initech").edges
    bank.as_person("h-sam").approve(first.hold, "checked")
    assert len(owner.subgraph("Initech").edges[0].quotes) == 2


def test_dry_run_plan_matches_apply(owner, server):
    facts = [
        EMPLOYMENT_FACT,
        ("Initech hired Ada Quill.", *EMPLOYMENT_FACT[1:]),
        ("Quill owns Hooli.", "Quill", "owns", "Hooli"),
    ]
    for index, fact in enumerate(facts):
        Path(f"{index}.md").write_text(fact[0])
    server.respond = lambda text: make_reply(*(f for f in facts if f[0] == text), Ada="person")
    planned, applied = (
        [
            get_item_actions(dict(r.items))
            for r in owner.extract(".", server.make_model(), apply=apply)
        ]
        for apply in (False, True)
    )
    assert planned == applied
    assert applied[2]["entity:Quill"] == "held"
    assert {result.state for result in owner.extract(".", server.make_model())} == {"unchanged"}
    assert len(server.requests) == 3


def test_unknown_predicate_becomes_gap_then_term(bank, owner, extractor, server):
    for name, mentee in (("a.md", "Bo Reed"), ("b.md", "Cy Marsh")):
        items = extractor(name, (f"Ada Quill mentors {mentee}.", "Ada Quill", "mentors", mentee))
        hold = items[f"relation:Ada Quill | mentors-relation | {mentee}"].hold
        bank.as_person("h-sam").approve(hold, "true")
    assert "mentors-relation" in server.requests[-1]["messages"][0]["content"]
    assert [(gap.slug, gap.promotable) for gap in owner.gaps().rows] == [("mentors-relation", True)]
    owner.promote(owner.promotion("mentors-relation", "mentors", "People", "teaches"))
    extractor("c.md", ("Ada Quill still mentors Bo Reed.", "Ada Quill", "mentors", "Bo Reed"))
    [edge] = owner.subgraph("Bo Reed", 1).edges
    assert (edge.predicate, len(edge.quotes)) == ("mentors", 2)


def test_arbitration_proposes_alias_without_merging(bank, owner, extractor, server):
    extractor("a.md", ("Buzz Aldrin joined NASA.", "Buzz Aldrin", "joined", "NASA"), Buzz="person")
    fact = ("Edwin Aldrin was born in 1930.", "Edwin Aldrin", "born in", "1930")
    Path("b.md").write_text(fact[0])
    server.queue_responses(make_reply(fact, Edwin="person"), {"same": [1, 7]})
    [result] = owner.extract("b.md", server.make_model(), apply=True, arbitrate=True)
    held = dict(result.items)["entity:Edwin Aldrin"]
    assert (held.action, held.similar_to, owner.aliases()) == ("held", ["entity:Buzz Aldrin"], [])
    bank.as_person("h-sam").alias(held.hold, "Buzz Aldrin", "one man")
    edges = owner.subgraph("When was Edwin Aldrin born?").edges
    assert {(e.subject, e.object) for e in edges} == {
        ("Buzz Aldrin", "1930"),
        ("Buzz Aldrin", "NASA"),
    }


def test_same_name_with_other_type_is_not_merged(extractor):
    extractor("a.md", ("Jordan joined Initech.", "Jordan", "joined", "Initech"), Jordan="person")
    items = extractor(
        "b.md", ("Amman is in Jordan.", "Amman", "located-in", "Jordan"), Jordan="place"
    )
    assert items["entity:Jordan (place)"].similar_to == ["entity:Jordan"]
    assert items["relation:Amman | located-in | Jordan (place)"].action == "held"


@for_each_provider
@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (ErrorResponse(429), "rate limited"),
        (ErrorResponse(500), "the call failed"),
        (FailedReply("cut"), "truncated"),
        (FailedReply("refused"), "refused"),
        (FailedReply("garbled"), "requested schema"),
        (FailedReply("silent"), "no reply in"),
    ],
)
def test_failed_call_is_reported_and_rerun_resumes(owner, server, provider, failure, message):
    Path("a.md").write_text("Nothing here. " * 270 + "\n\n" + "Filler. " * 30 + EMPLOYMENT_FACT[0])
    Path("b.md").write_text(EMPLOYMENT_FACT[0])
    server.respond = lambda text: failure if text == EMPLOYMENT_FACT[0] else EMPTY_REPLY
    model = server.make_model(
        provider, retries=0, timeout=1 if failure == FailedReply("silent") else 60
    )
    owner.extract("a.md", server.make_model(provider))
    first, second = owner.extract(".", model, apply=True)
    assert (first.state, second.state) == ("read", "incomplete")
    assert message in second.problems[0]
    server.queue_responses(make_reply(EMPLOYMENT_FACT))
    states = [
        result.state for result in owner.extract(".", server.make_model(provider), apply=True)
    ]
    assert states == ["unchanged", "read"]
    assert owner.belief(EMPLOYMENT_ID).exists


@for_each_provider
def test_rate_limit_is_retried_and_invalid_key_aborts(owner, server, provider):
    Path("a.md").write_text(EMPLOYMENT_FACT[0])
    server.queue_responses(
        ErrorResponse(429), make_reply(EMPLOYMENT_FACT), ErrorResponse(401, "bad key")
    )
    assert owner.extract("a.md", server.make_model(provider))[0].state == "read"
    with pytest.raises(Unavailable, match="bad key"):
        owner.extract("a.md", server.make_model(provider), again=True)


def test_truncated_reply_splits_passage(owner, server):
    text = "Filler sentence.\n\n" * 100 + EMPLOYMENT_FACT[0]
    Path("a.md").write_text(text)
    server.respond = lambda t: (
        FailedReply("cut")
        if len(t) > 900
        else make_reply(EMPLOYMENT_FACT)
        if EMPLOYMENT_FACT[0] in t
        else EMPTY_REPLY
    )
    assert owner.extract("a.md", server.make_model(), apply=True)[0].state == "read"
    assert text[slice(*owner.belief(EMPLOYMENT_ID).belief.fields["span"])] == EMPLOYMENT_FACT[0]


def test_model_calls_run_concurrently(owner, server):
    barrier = threading.Barrier(3, timeout=30)
    for index in range(3):
        Path(f"{index}.txt").write_text(f"Note {index}")
    server.respond = lambda text: (barrier.wait(), EMPTY_REPLY)[1]
    assert [result.state for result in owner.extract(".", server.make_model())] == ["read"] * 3


@pytest.mark.parametrize(
    "template", ["A paragraph {} of words.\n\n", "word{} ", "{}", "- item {}\n"]
)
def test_passages_cover_entire_text(template):
    text = "".join(map(template.format, range(2000)))
    parts = list(split_passages(text, 500))
    assert {offset for p in parts for offset in range(p.start, p.start + len(p.text))} == {
        *range(len(text))
    }
    assert sum(len(part.text) for part in parts) < 1.5 * len(text)
    if "paragraph" in template:
        assert parts[0].text.split("\n\n")[-2] == parts[1].text.split("\n\n")[0]


def test_agent_extracts_only_into_own_tenant(bank, owner, server):
    agent = bank.add_agent("reader", "bank-b")
    Path("a.md").write_text(EMPLOYMENT_FACT[0])
    server.queue_responses(make_reply(EMPLOYMENT_FACT))
    with pytest.raises(NotAllowed):
        agent.extract("a.md", server.make_model())
    assert not server.requests
    owner.submit(GrantAgent("reader", "memory"))
    agent.extract("a.md", server.make_model(), apply=True)
    assert [edge.tenant for edge in agent.subgraph("Initech").edges] == ["bank-b"]
    other_tenant_agent = bank.as_agent()
    assert not other_tenant_agent.subgraph("Initech", tenant="bank-b").seeds
    assert not other_tenant_agent.whole_graph(tenant="bank-b").edges
    with pytest.raises(NotAllowed):
        other_tenant_agent.familiar(("Initech",), tenant="bank-b")


def test_extract_command_reports_unreadable_files(owner, server, run):
    Path("a.md").write_text(EMPLOYMENT_FACT[0])
    assert "--model" in run("extract", "a.md", code=2).err
    Path("b.md").write_bytes(EMPLOYMENT_FACT[0].encode("utf-16"))
    server.queue_responses(make_reply(EMPLOYMENT_FACT))
    model = "--model", "openai:x", "--base-url", server.url
    result = run("extract", "a.md", "b.md", *model, "--apply", "--json", code=2)
    assert "UTF-8" in json.dumps(result.objects[0]["problems"])
    assert EMPLOYMENT_ID in [line.get("id") for line in result.objects]
    assert "OPENAI_API_KEY" in run("extract", "a.md", "--model", "openai:x", code=2).err
