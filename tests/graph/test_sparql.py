"""SPARQL query limits, the HTTP endpoint and the CLI commands."""

import asyncio
import csv
import io
import json
import socket

import httpx2 as httpx
import pyoxigraph as ox
import pytest
from starlette.applications import Starlette

from attestory.errors import BadInput, Unavailable
from attestory.graph import sandbox
from attestory.operations.access import CallContext, Credential
from attestory.server.sparql_endpoint import create_routes

PERMITS_QUERY = "SELECT ?d { ?d gov:outcome 'PERMIT' }"
SLOW_QUERY = "SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l }"


@pytest.fixture
def listener():
    """The URL of a socket on loopback. The test fails if anything connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/x"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_query_cannot_fetch_url(history, listener):
    run_query = history[0].owner.sparql
    for query in ("SERVICE <{}> {{ ?s ?p ?o }}", "BIND(<{}> AS ?u) sErViCe#\n?u {{ ?s ?p ?o }}"):
        with pytest.raises(BadInput, match=r"fetch a URL|unbound"):
            run_query(f"SELECT * {{ {query.format(listener)} }}", seconds=10)
    assert run_query(f"SELECT ?s {{ SERVICE SILENT <{listener}> {{ ?s ?p ?o }} }}").rows == [[None]]
    assert run_query(f"SELECT * FROM <{listener}> {{ ?s ?p ?o }}").rows == []
    with pytest.raises(BadInput, match="read-only"):
        run_query(f"LOAD <{listener}>")


def test_rdf_file_cannot_fetch_url(bank, listener, tmp_path):
    file = tmp_path / "facts.jsonld"
    file.write_text(json.dumps({"@context": listener, "@id": "urn:x:a", "name": "b"}))
    for read in (bank.owner.enrich, bank.owner.validate_file):
        with pytest.raises(BadInput, match="context"):
            read(file)
    file = tmp_path / "imports.ttl"
    file.write_text(f"<urn:x:a> <http://www.w3.org/2002/07/owl#imports> <{listener}> .")
    assert bank.owner.enrich(file).type == "graph.enrich"


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        ("PREFIX x: <urn:x:> # hm\ninsert data { x:a x:b x:c }", BadInput, "read-only"),
        ("SELECT * { ?s ?p ?o } ; DROP ALL", BadInput, "error at 1:"),
        ("", BadInput, "give a query"),
        (f"ASK {'{' * 200_000}{'}' * 200_000}", BadInput, "nested too deeply"),
    ],
    ids=["update", "trailing update", "empty", "deep"],
)
def test_invalid_query_is_rejected_and_next_query_succeeds(history, query, error, message):
    with pytest.raises(error, match=message):
        history[0].owner.sparql(query)
    assert len(history[0].owner.sparql(PERMITS_QUERY).rows) == 4


def test_query_timeout_terminates_sandbox_process(history):
    child = sandbox.Sandbox()
    child.load_quads("".join(f"<a:{n}> <a:b> <a:c> <a:g> .\n" for n in range(1000)).encode())
    with pytest.raises(Unavailable, match=r"stopped at its limit of 0\.1 s"):
        child.run_query(sandbox.Query(SLOW_QUERY, 0.1), {})
    assert not child.is_usable
    with pytest.raises(Unavailable, match="stopped"):
        history[0].owner.sparql(SLOW_QUERY, seconds=0.1)
    assert len(history[0].owner.sparql(PERMITS_QUERY).rows) == 4


def test_query_over_memory_limit_is_stopped(bank, monkeypatch):
    monkeypatch.setattr(sandbox, "MEMORY_LIMIT_BYTES", 128 * 2**20)
    with pytest.raises(BadInput, match="needs over 128 MB"):
        bank.owner.sparql("SELECT * { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l } ORDER BY ?a")


def test_all_query_forms_return_rows(history):
    bank, seqs = history
    run_query = bank.owner.sparql
    assert run_query("ASK { ?d gov:outcome 'MAYBE' }").to_records() == [{"answer": "false"}]
    constructed = run_query(
        f"CONSTRUCT {{ [] gov:id ?o }} {{ decision:{seqs.first_permit} gov:outcome ?o }}"
    ).rows
    assert [(row[0][:2], row[2]) for row in constructed] == [("_:", "PERMIT")]
    assert (
        len(run_query(f"SELECT ?d FROM entry:{seqs.first_permit} {{ ?d gov:outcome ?o }}").rows)
        == 1
    )
    assert (
        len(run_query("SELECT ?from { ?from gov:outcome 'PERMIT', ?o FILTER(?o != 'FROM') }").rows)
        == 4
    )


@pytest.fixture
def http_client(history):
    bank = history[0]

    async def authenticate(request):
        key = bank.get_key(request.headers.get("who", "h-kim")).public
        return CallContext(bank.owner.transport.engine, Credential(key=key))

    async def send_request(method, **options):
        transport = httpx.ASGITransport(Starlette(routes=create_routes(authenticate)))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return await client.request(method, "/sparql", **options)

    return lambda method, **options: asyncio.run(send_request(method, **options))


def test_endpoint_implements_sparql_protocol(http_client, history):
    def count_results(response):
        result_format = ox.QueryResultsFormat.from_media_type(response.headers["content-type"])
        return len(list(ox.parse_query_results(response.content, result_format)))

    seqs, query_headers = history[1], {"content-type": "application/sparql-query"}
    assert count_results(http_client("GET", params={"query": PERMITS_QUERY})) == 4
    assert (
        count_results(
            http_client("POST", data={"query": PERMITS_QUERY, "as-of": f"@{seqs.first_permit}"})
        )
        == 1
    )
    assert (
        count_results(
            http_client(
                "POST",
                content=PERMITS_QUERY,
                headers=query_headers,
                params={"filter": "agent:night"},
            )
        )
        == 1
    )
    assert (
        count_results(http_client("GET", params={"query": PERMITS_QUERY}, headers={"who": "h-bea"}))
        == 0
    )
    graph = f"urn:attestory:{history[0].owner.status().ledger[:16]}:entry:{seqs.first_permit}"
    assert (
        count_results(
            http_client("GET", params={"query": PERMITS_QUERY, "default-graph-uri": graph})
        )
        == 1
    )
    accept = {"accept": "application/sparql-results+json;q=0.5, application/sparql-results+xml"}
    xml = http_client("GET", params={"query": PERMITS_QUERY}, headers=accept)
    assert (count_results(xml), xml.text[:5], xml.headers["attestory-trust"]) == (
        4,
        "<?xml",
        "verified",
    )
    turtle = http_client("GET", params={"query": "CONSTRUCT WHERE { ?d gov:outcome 'PERMIT' }"})
    assert len(list(ox.parse(turtle.content, ox.RdfFormat.TURTLE))) == 4
    formula = {"query": "SELECT ('=1+1' AS ?x) {}"}
    assert (
        http_client("GET", params=formula, headers={"accept": "text/csv"}).text
        == '"x"\r\n"\'=1+1"\r\n'
    )


def test_endpoint_returns_error_status_codes(http_client):
    update_headers = {"content-type": "application/sparql-update"}
    assert http_client("POST", data={"update": "DROP ALL"}).status_code == 403
    assert http_client("POST", content="DROP ALL", headers=update_headers).status_code == 403
    assert (
        http_client("GET", params={"query": PERMITS_QUERY}, headers={"who": "h-sam"}).status_code
        == 403
    )
    assert (
        http_client("GET").status_code
        == http_client("GET", params={"query": "SELECT"}).status_code
        == 400
    )
    assert http_client("GET", params={"query": [PERMITS_QUERY, PERMITS_QUERY]}).status_code == 400
    assert (
        http_client("GET", params={"query": PERMITS_QUERY, "default-graph-uri": "a b"}).status_code
        == 400
    )
    assert http_client("PUT").status_code == 405


def test_commands_print_tables_json_and_escaped_csv(cli, bank, tmp_path):
    names = ["=HYPERLINK(1)", "@x", "+a", "-a", "a;=1"]
    permit, *_ = [bank.request_refund(request_id=name, amount_cents=1).seq for name in names]
    (tmp_path / "ids.rq").write_text(
        "SELECT ?id ?none { [] gov:requestId ?id ; gov:hasDecision/gov:documentedBy/gov:seq ?seq }"
        "ORDER BY ?seq"
    )
    assert cli("sparql", "ids.rq", "--json").objects == [{"id": name} for name in names]
    escaped_names = ["'=HYPERLINK(1)", "'@x", "'+a", "'-a", "a;=1"]
    for arguments, column in [
        (("sparql", "ids.rq"), "id"),
        (("questions", "permits-without-outcome"), "request"),
    ]:
        rows = csv.DictReader(io.StringIO(cli(*arguments, "--csv").out))
        assert [row[column] for row in rows] == escaped_names
    assert f"decision:{permit}\n" in cli("sparql", PERMITS_QUERY).out
    assert "USD 0.05" in cli("questions", "spend-by-agent").out
    assert cli("questions", "large-permits", "cents=1", "--json").get_column("seq")[0] == permit
    assert "self-approvals" in cli("questions", "--json").get_column("name")
    assert "missing.rq" in cli("sparql", "missing.rq", code=2).err
    assert "<U+001B>" in cli("sparql", "SELECT ('\\u001b[2J' AS ?x) {}").out


def test_graph_export_is_atomic_and_never_overwrites(cli, tmp_path):
    assert cli("graph", "export", "all.jsonld", "--json").get_column("entries") == [9]
    assert cli("validate", "all.jsonld", "--json").get_column("conforms") == [True]
    assert "new file" in cli("graph", "export", "all.jsonld", code=2).err
    cli("graph", "export", "none.nq", "--filter", "verdict:maybe", code=2)
    assert not list(tmp_path.glob("none*"))
    assert "gov:Mandate" in cli("graph", "export").out
