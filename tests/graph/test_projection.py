import io
import json
from importlib.resources import files
from urllib.parse import unquote

import duckdb
import pyoxigraph as ox
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdflib import OWL, RDF, SH, Graph

from attestory.errors import BadInput, Invalidated
from attestory.graph import store_pool
from attestory.graph.projection import build_graph_iri, project_entry
from attestory.ledger.entry_graph import GOV, escape_iri_parts
from attestory.paths import LEDGER_FILE
from tests.graph.history import REFUND

LEDGER = "ab" * 32
ENTRIES_QUERY = "SELECT ?seq { ?entry gov:seq ?seq } ORDER BY ?seq"


def export_quads(workspace, format="nquads", **options):
    file = io.BytesIO()
    workspace.export_graph(file, format, **options)
    rdf_format = ox.RdfFormat.from_extension(format.replace("nquads", "nq"))
    return set(ox.parse(file.getvalue(), rdf_format))


def load_ontology(name):
    return Graph().parse(data=(files("attestory.ontology") / name).read_text())


def make_entry_line(type, body, tenant=None):
    at = "2026-11-04T12:00:00.000000Z"
    entry = {"v": 1, "seq": 7, "prev": "", "at": at, "type": type, "tenant": tenant, "body": body}
    return json.dumps(entry).encode()


def query_seqs(workspace, **options):
    return [int(seq) for [seq] in workspace.sparql(ENTRIES_QUERY, **options).rows]


def test_ontology_shapes_and_projection_cover_same_terms(history):
    vocabulary, quads = load_ontology("governance.ttl"), export_quads(history[0].owner)
    classes = set(map(str, vocabulary.subjects(RDF.type, OWL.Class)))
    assert classes == set(map(str, load_ontology("shapes.ttl").objects(None, SH.targetClass)))
    projected_classes = {q.object.value for q in quads if q.predicate.value == str(RDF.type)}
    assert projected_classes == classes - {f"{GOV}Vote"}
    used_predicates = {q.predicate.value for q in quads} - {str(RDF.type)}
    assert used_predicates <= set(map(str, vocabulary.subjects()))


def test_each_entry_has_one_graph_with_source_class(history):
    bank, seqs = history
    query = "SELECT ?seq ?class { GRAPH ?g { ?g gov:seq ?seq ; gov:sourceClass ?class } }"
    rows = bank.owner.sparql(query).rows
    assert sorted(int(seq) for seq, _ in rows) == list(range(bank.owner.status().size))
    classes = {int(seq): name for seq, name in rows}
    assert [classes[seq] for seq in (seqs.first_permit, seqs.m101, seqs.failure, seqs.cap1)] == [
        *("AUTHORITATIVE", "AUTHORITATIVE", "DERIVED", "PROPOSED")
    ]


def test_projection_has_no_duplicate_triples(history):
    quads = export_quads(history[0].owner)
    assert len({quad.triple for quad in quads}) == len(quads)
    count = "SELECT (COUNT(*) AS ?n) { ?s ?p ?o }"
    assert history[0].owner.sparql(count).rows == [[str(len(quads))]]
    assert len(history[0].owner.sparql("SELECT * { ?c a gov:Control }").rows) == 3


def test_permit_and_replays_are_distinct_nodes(history):
    bank, seqs = history
    query = """SELECT ?d ?outcome ?first { [] gov:requestId "a" ; gov:hasDecision ?d .
               ?d gov:outcome ?outcome ; gov:documentedBy/gov:seq ?seq
               OPTIONAL { ?d gov:replays ?first } } ORDER BY ?seq"""
    answer = bank.owner.sparql(query)
    permit, *replays = answer.rows
    assert (permit[1:], answer.find_row_seq(permit)) == (["PERMIT", None], seqs.first_permit)
    assert [row[1:] for row in replays] == [["DENY", permit[0]]] * 2
    assert len({row[0] for row in answer.rows}) == 3


def test_receipt_links_to_mandate_policy_and_approver(history):
    bank, seqs = history
    query = f"""SELECT ?human ?agent ?policy ?approver {{
        action:{seqs.large_permit} gov:underMandate [ gov:issuedBy/gov:id ?human ;
                                            gov:delegatesTo/gov:id ?agent ] ;
            gov:hasDecision [ gov:usedPolicy/gov:id ?policy ;
                              gov:approvedThrough/gov:madeBy/gov:id ?approver ] }}"""
    assert bank.owner.sparql(query).rows == [["h-alex", REFUND, "REFUND-POLICY-1.0", "h-alex"]]
    cited = f"SELECT ?id {{ action:{seqs.first_permit} gov:reliesOn/gov:id ?id }}"
    assert bank.owner.sparql(cited).rows == [["note:cap"]]


def test_graph_scope_matches_timeline_filters(history):
    bank, seqs = history
    for reader, options in [
        (bank.owner, {}),
        (bank.owner, {"as_of": f"@{seqs.find_revocation - 1}"}),
        (bank.owner, {"as_of": "@3"}),
        (bank.owner, {"filter": "verdict:deny"}),
        (bank.owner, {"filter": "verdict:deny since:11:00"}),
        (bank.owner, {"filter": "request:nothing"}),
        (bank.as_person("h-bea"), {}),
        (bank.owner, {}),
    ]:
        expected = [row.seq for row in reader.timeline(limit=1000, **options).rows]
        assert query_seqs(reader, **options) == expected
        graphs = {quad.graph_name.value for quad in export_quads(reader, **options)}
        assert graphs == {build_graph_iri(seq, reader.status().ledger) for seq in expected}
    assert seqs.first_permit not in query_seqs(bank.as_person("h-bea"))


def test_projection_is_incremental_and_reused_for_as_of(bank, monkeypatch):
    projected = []

    def record_projection(seq, *rest, **options):
        projected.append(seq)
        return project_entry(seq, *rest, **options)

    before = query_seqs(bank.owner)
    monkeypatch.setattr("attestory.graph.scope.project_entry", record_projection)
    permit = bank.request_refund().seq
    assert query_seqs(bank.owner) == [*before, permit]
    graphs = bank.owner.sparql("SELECT ?g { GRAPH ?g {} }", as_of=f"@{permit - 1}")
    assert (len(graphs.rows), projected) == (len(before), [permit])


def test_export_formats_contain_same_quads(history):
    owner = history[0].owner
    assert export_quads(owner) == export_quads(owner, "trig") == export_quads(owner, "jsonld")


def test_invalidated_ledger_has_no_graph(bank):
    permit = bank.request_refund().seq
    bank.request_refund()
    bank.close()
    with duckdb.connect(bank.directory / LEDGER_FILE) as file:
        file.execute(f"UPDATE entries SET line = replace(line, '42000', '42') WHERE seq = {permit}")
    bank.open()
    for read in (query_seqs, export_quads, lambda owner: owner.validate()):
        with pytest.raises(Invalidated, match="fails verification"):
            read(bank.owner)


def test_oversized_graph_error_suggests_working_filter(history, monkeypatch):
    owner = history[0].owner
    monkeypatch.setattr(store_pool, "MAX_ENTRIES", 5)
    filter = f"seq:{owner.status().size - 5}.."
    with pytest.raises(BadInput, match=f"too large for memory.*{filter}"):
        query_seqs(owner)
    assert len(query_seqs(owner, filter=filter)) == 5


@settings(max_examples=100, deadline=None)
@given(st.text())
def test_any_id_round_trips_through_valid_iri(name):
    body = {"decision": "DENY", "reason": "X", "agent_id": name, "request_id": name}
    body |= {"controls": [name], "request": {"relies_on": [name]}}
    quads = ox.parse(
        project_entry(7, make_entry_line("decision", body, name), LEDGER), ox.RdfFormat.N_QUADS
    )
    values = {q.predicate.value.removeprefix(GOV): q.object.value for q in quads}
    assert values["requestId"] == unquote(values["requestedBy"].rpartition(":")[2]) == name


def test_ids_with_colons_do_not_collide():
    assert escape_iri_parts("a:b", "c") != escape_iri_parts("a", "b:c")


@pytest.mark.parametrize(
    "stored", [make_entry_line("new.kind", {"x": 1}), make_entry_line("decision", {}), b"{"]
)
def test_unknown_entry_is_projected_as_evidence(stored):
    quads = list(ox.parse(project_entry(7, stored, LEDGER), ox.RdfFormat.N_QUADS))
    assert {q.subject.value for q in quads} == {q.graph_name.value for q in quads}
    assert {q.graph_name.value for q in quads} == {build_graph_iri(7, LEDGER)}
    assert ox.NamedNode(f"{GOV}Evidence") in {q.object for q in quads}
