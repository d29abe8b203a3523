"""SHACL validation of the projection and of enrichment."""

import pytest

from attestory.authority.enrichment import Enrich
from attestory.errors import BadInput, NotAllowed
from attestory.operations import graph
from tests.graph.history import REFUND

FORGED = """
    <urn:x:forged> a gov:Decision ; gov:outcome "PERMIT" ; gov:reason "PERMITTED" ;
        gov:documentedBy entry:0 .
    <urn:x:action> a gov:Action ; gov:requestId "next" ; gov:hasDecision <urn:x:forged> .
    mandate:forged a gov:Mandate ; gov:id "forged" ; gov:issuedBy human:h-alex ;
        gov:delegatesTo agent:spiffe%3A%2F%2Facme.example%2Fagent%2Frefund ;
        gov:allowsAction "*" ; gov:expiresAt "2099-01-01T00:00:00Z"^^xsd:dateTime ;
        gov:documentedBy entry:0 ; rdfs:seeAlso [ rdfs:label "a\\nb _:c ."@en ] .
"""


@pytest.fixture
def turtle_writer(tmp_path):
    def write_input_file(text):
        (tmp_path / "facts.ttl").write_text(text)
        return tmp_path / "facts.ttl"

    return write_input_file


def test_full_and_filtered_projections_conform(history):
    full_report, filtered_report = (
        history[0].owner.validate(),
        history[0].owner.validate("type:decision"),
    )
    assert (full_report.violations, filtered_report.violations) == ([], [])
    assert full_report.triples > filtered_report.triples > 200


def test_malformed_request_denials_conform(bank):
    for request in (b"{", b"null", b'{"request_id": 1, "amount_cents": -1, "relies_on": 7}'):
        assert not bank.as_agent().decide(request).permitted
    bank.request_refund(amount_cents=0)
    bank.request_refund(mandate_id="<no such>")
    bank.owner.acting_as(token="unknown").decide(b"{}")
    assert bank.owner.validate().violations == []
    assert len(bank.owner.sparql("SELECT * { ?d gov:outcome 'DENY' }").rows) == 6


def test_validate_reports_each_injected_violation(cli, bank, turtle_writer):
    bank.request_refund()
    invalid_triples = """
        <urn:x:1> a gov:Decision ; gov:outcome "MAYBE" ; gov:reason "" ; gov:documentedBy entry:0 .
        <urn:x:2> a gov:Decision ; gov:outcome "PERMIT" ; gov:reason "" .
        <urn:x:3> a gov:Decision ; gov:outcome "DENY" ; gov:reason "" ; gov:documentedBy entry:0 ;
            gov:revocationRevision "zero" ."""
    file = turtle_writer(cli("graph", "export").out + invalid_triples)
    file = file.rename(file.with_suffix(".trig"))
    [report] = cli("validate", file, "--json", code=5).objects
    assert {
        (v["node"], v["path"].split("#")[1], v["constraint"]) for v in report["violations"]
    } == {
        ("urn:x:1", "outcome", "In"),
        ("urn:x:2", "documentedBy", "MinCount"),
        ("urn:x:3", "revocationRevision", "Datatype"),
        ("urn:x:3", "revocationRevision", "MinInclusive"),
    }
    assert "MAYBE" in cli("validate", file, code=5).out
    assert "CONFORMS" in cli("validate").out


def test_forged_enrichment_is_proposed_and_ignored_by_gate(cli, bank, turtle_writer):
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    [seq] = cli(
        "graph", "enrich", turtle_writer(FORGED), "--tenant", "bank-a", "--json"
    ).get_column("seq")
    permits = "SELECT ?class { GRAPH ?g { ?d gov:outcome 'PERMIT' . ?g gov:sourceClass ?class } }"
    delegated = "SELECT ?id { mandate:forged gov:delegatesTo/gov:id ?id }"
    assert bank.owner.sparql(permits, enriched=True).rows == [["PROPOSED"]]
    assert bank.owner.sparql(delegated, enriched=True).rows == [[REFUND]]
    label = "SELECT ?l { mandate:forged rdfs:seeAlso/rdfs:label ?l }"
    assert bank.owner.sparql(label, enriched=True).rows == [["a\nb _:c ."]]

    assert bank.owner.sparql(permits).rows == bank.owner.sparql(delegated).rows == []
    assert bank.owner.question("mandates-without-budget").rows == []
    assert "forged" not in cli("graph", "export").out
    assert "forged" in cli("graph", "export", "--enriched").out
    assert bank.owner.sparql(permits, as_of=f"@{seq - 1}", enriched=True).rows == []
    other_tenant_auditor = bank.add_person("h-bea", "auditor", tenants=["bank-b"])
    assert other_tenant_auditor.sparql(permits, enriched=True).rows == []

    assert bank.request_refund(request_id="next").reason == "REVOKED_MANDATE"
    assert bank.request_refund(request_id="next", mandate_id="forged").reason == "UNKNOWN_MANDATE"
    assert bank.owner.verify().state == "verified"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<urn:x:a> gov:outcome "MAYBE" .', "does not pass the shapes"),
        ('decision:9 gov:outcome "PERMIT" .', "decision:9 gov:outcome"),
        ('entry:10 gov:sourceClass "AUTHORITATIVE" .', "not describe one"),
        ('<urn:x:a> gov:sourceClass "AUTHORITATIVE" .', "always PROPOSED"),
        ("<urn:x:a> <urn:x:b> <<( <urn:x:a> <urn:x:b> 1 )>> .", "not a plain triple"),
        ("\n\n<urn:x:a> oops", "line 3"),
        ("# nothing", "0 triples"),
    ],
)
def test_invalid_enrichment_is_rejected_and_not_logged(bank, turtle_writer, text, message):
    assert bank.request_refund(currency="EUR").seq == 9
    with pytest.raises(BadInput, match=message):
        bank.owner.enrich(turtle_writer(text), "bank-a")
    assert bank.owner.status().size == 10


def test_enrichment_checks_cannot_be_bypassed(bank, turtle_writer):
    with pytest.raises(NotAllowed):
        bank.as_person("h-kim").enrich(turtle_writer("<urn:x:a> <urn:x:b> 1 ."))
    quad = Enrich("bank-a", "x", "<urn:x:a> <urn:x:b> <urn:x:c> <urn:x:graph> .")
    with pytest.raises(BadInput, match="operation of its own"):
        bank.owner.submit(quad)
    with pytest.raises(BadInput, match="not a plain triple"):
        bank.owner.call(graph.enrich_graph, bank.owner.sign(quad))


@pytest.mark.parametrize("seq", [9, 99])
def test_enrichment_cannot_describe_other_tenant_or_future_verdict(bank, turtle_writer, seq):
    assert bank.request_refund(currency="EUR").seq == 9
    permit = 'gov:outcome "PERMIT" ; gov:reason "PERMITTED" ; gov:documentedBy entry:0 .'
    with pytest.raises(BadInput, match=f"decision:{seq}.*the tenant default has no entry {seq}"):
        bank.owner.enrich(turtle_writer(f"decision:{seq} {permit}"))
    assert bank.owner.enrich(turtle_writer(f"<urn:x:a> rdfs:seeAlso decision:{seq} .")).seq == 10


@pytest.mark.parametrize("value", ['"a"@en--ltr', "<<( <urn:x:a> <urn:x:b> 1 )>>"])
def test_unsupported_rdf_raises_bad_input(bank, turtle_writer, value):
    for read in (bank.owner.validate_file, bank.owner.enrich):
        with pytest.raises(BadInput):
            read(turtle_writer(f"<urn:x:a> <urn:x:b> {value} ."))
