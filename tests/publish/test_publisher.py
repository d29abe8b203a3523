import json
import shutil
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import duckdb
import neo4j
import pyoxigraph
import pytest

from attestory import Workspace
from attestory.errors import BadInput, Invalidated, NotAllowed, Unavailable, Unverified
from attestory.graph.projection import project_entry
from attestory.operations import ledger
from attestory.publish.parquet import ParquetTarget
from attestory.publish.publisher import Publisher
from attestory.publish.sparql import SparqlTarget
from attestory.publish.target import TargetAddress
from attestory.verification.tampering import edit_database
from attestory_console.cli import main
from tests.memory.helpers import SALES, make_note, propose_notes
from tests.ports import find_free_port
from tests.publish.conftest import BOLT_AUTH

INJECTION_TEXT = "x\\u0022 } } ; DROP ALL ; # '}) DETACH DELETE n // é😀"


def read_ledger_lines(bank):
    return bank.owner.call(ledger.read_lines, 0, 10**6).text.split("\n")[:-1]


def inject_failure(monkeypatch, target_class, name, failing_call_number):
    original, calls = getattr(target_class, name), []

    def call_or_fail(*arguments):
        calls.append(arguments)
        if len(calls) == failing_call_number:
            raise Unavailable("cut off")
        return original(*arguments)

    monkeypatch.setattr(target_class, name, call_or_fail)


@pytest.fixture
def parquet_address(tmp_path):
    return TargetAddress("parquet", str(tmp_path / "it's a lake"))


def read_table(parquet_address, name, columns):
    sql = f"SELECT {columns} FROM read_parquet(?, hive_partitioning = true) ORDER BY seq"
    return duckdb.execute(sql, [f"{parquet_address.place}/{name}/*/*.parquet"]).fetchall()


def test_parquet_contains_each_entry_once_after_interruption(bank, parquet_address, monkeypatch):
    publisher = Publisher(bank.owner)
    bank.request_refund(relies_on=["note:a"])
    assert publisher.publish_entries(parquet_address).behind == 0
    bank.advance_clock(days=1)
    bank.request_refund(currency="EUR", note=INJECTION_TEXT)
    inject_failure(monkeypatch, ParquetTarget, "_write_mark", 1)
    with pytest.raises(Unavailable):
        publisher.publish_entries(parquet_address)
    bank.advance_clock(days=1)
    bank.request_refund(amount_cents=46_000)
    assert publisher.get_status(parquet_address).behind == 2
    assert publisher.publish_entries(parquet_address).published == 12
    assert [
        line for (line,) in read_table(parquet_address, "entries", "line")
    ] == read_ledger_lines(bank)
    assert read_table(parquet_address, "timeline", "verdict, day::TEXT")[-3:] == [
        ("PERMIT", "2026-11-04"),
        ("DENY", "2026-11-05"),
        ("HOLD", "2026-11-06"),
    ]
    assert read_table(parquet_address, "citations", "seq, node") == [(9, "note:a")]


def test_publish_requires_verified_ledger_and_all_tenant_reader(bank, parquet_address, tmp_path):
    with pytest.raises(NotAllowed):
        Publisher(bank.add_person("h-bo", "auditor", tenants=["bank-b"])).publish_entries(
            parquet_address
        )
    bank.owner.export(tmp_path / "export")
    with Workspace.open(tmp_path / "export") as copy, pytest.raises(Unverified):
        Publisher(copy).publish_entries(parquet_address)
    bank.close()
    with edit_database(bank.directory / "ledger.duckdb") as database:
        database.execute("UPDATE entries SET line = replace(line, '50000', '90000') WHERE seq = 8")
    bank.open()
    with pytest.raises(Invalidated):
        Publisher(bank.owner).publish_entries(parquet_address)
    assert not list(tmp_path.glob("*lake*/*"))


def test_publish_rejects_diverged_target(bank, parquet_address, tmp_path):
    bank.close()
    shutil.copytree(bank.directory, tmp_path / "fork")
    bank.open()
    with Workspace.open(tmp_path / "fork", key=bank.get_key("h-root"), embed=True) as fork:
        fork.adopt()
        Publisher(fork).publish_entries(parquet_address)
    for _ in range(2):
        with pytest.raises(Invalidated, match="does not extend"):
            Publisher(bank.owner).publish_entries(parquet_address)
        bank.request_refund()


def test_publish_command_saves_targets_and_isolates_failures(bank, parquet_address, capsys):
    def run_publish(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["publish", *arguments, "-w", str(bank.directory), "--json"])
        return exit_info.value.code, [
            json.loads(line) for line in capsys.readouterr().out.splitlines()
        ]

    unreachable_address = TargetAddress("sparql", f"http://127.0.0.1:{find_free_port()}/update")
    Publisher(bank.owner).save_target(unreachable_address)
    assert run_publish("parquet", parquet_address.place)[1][0]["published"] == 9
    bank.request_refund()
    assert [row["behind"] for row in run_publish("status")[1]] == [None, 1]
    code, rows = run_publish("run")
    assert (code, [row["behind"] for row in rows]) == (1, [None, 0])
    run_publish("forget", unreachable_address.place)
    assert run_publish("status")[0] == 0
    assert run_publish("parquet", str(bank.directory))[0] == 2


@pytest.mark.parametrize(
    ("address", "message"),
    [
        (("neo4j", "bolt://me:secret@127.0.0.1"), "ATTESTORY_PUBLISH_AUTH"),
        (("neo4j", "bolt://[::1"), "bolt://"),
        (("neo4j", "http://127.0.0.1"), "bolt://"),
        (("sparql", "http://me:secret@127.0.0.1/update"), "ATTESTORY_PUBLISH_AUTH"),
        (("sparql", "http://127.0.0.1:port/update"), "not a URL"),
        (("sparql", "http://127.0.0.1/données"), "outside ASCII"),
        (("sparql", "http://store.example/update"), "use https"),
        (("sparql", "https://store.example/update", "http://store.example/query"), "use https"),
    ],
)
def test_invalid_address_is_rejected_before_connecting(address, message):
    with pytest.raises(BadInput, match=message):
        TargetAddress(*address)


def test_unusable_directory_is_reported_as_unavailable(bank, parquet_address):
    publisher, marker_path = Publisher(bank.owner), Path(parquet_address.place, "_published.json")
    publisher.publish_entries(parquet_address)
    marker_path.write_text("{")
    assert parquet_address.place in publisher.get_status(parquet_address).error
    with pytest.raises(Unavailable, match="Not a directory"):
        publisher.publish_entries(TargetAddress("parquet", str(marker_path / "lake")))


def test_sparql_store_receives_exact_projection(bank, oxigraph, monkeypatch):
    publisher, address = Publisher(bank.owner), TargetAddress("sparql", f"{oxigraph}/update")
    bank.request_refund(request_id=INJECTION_TEXT)
    bank.as_person("h-sam").reject(
        bank.request_refund(amount_cents=46_000).hold, f"{INJECTION_TEXT}\n\x1b\\\\u"
    )
    monkeypatch.setattr(SparqlTarget, "BATCH_SIZE", 4)
    inject_failure(monkeypatch, SparqlTarget, "write", 2)
    with pytest.raises(Unavailable):
        publisher.publish_entries(address)
    assert publisher.get_status(address).published == 4
    assert publisher.publish_entries(address).behind == 0

    expected, actual, name = pyoxigraph.Store(), pyoxigraph.Store(), bank.owner.status().ledger
    text = "".join(
        project_entry(seq, line.encode(), name) for seq, line in enumerate(read_ledger_lines(bank))
    )
    expected.load(text, pyoxigraph.RdfFormat.N_QUADS)
    dump = Request(f"{oxigraph}/store", headers={"Accept": "application/n-quads"})
    actual.load(build_opener(ProxyHandler({})).open(dump).read(), pyoxigraph.RdfFormat.N_QUADS)
    assert len(set(actual) - set(expected)) == 1  # the progress marker
    assert set(expected) <= set(actual)
    assert any(quad.object == pyoxigraph.Literal(INJECTION_TEXT) for quad in actual)


def test_neo4j_receives_nodes_revisions_and_edges(bank, bolt):
    publisher, address = Publisher(bank.owner), TargetAddress("neo4j", bolt, "memory")
    owner, sam = bank.owner, bank.as_person("h-sam")
    owner.set_schema(SALES / "schema.yaml")
    propose_notes(
        owner,
        make_note("a", "The cap is 500 dollars"),
        make_note("b", "The cap is 900 dollars"),
        companies=["Globex", INJECTION_TEXT],
    )
    sam.alias(propose_notes(owner, companies=["Globex Corp"]).hold, "Globex", "one firm")
    assert publisher.publish_entries(address).behind == 0
    driver = neo4j.GraphDatabase.driver(bolt, auth=BOLT_AUTH)

    def run_cypher(cypher):
        with driver.session(database="memory") as session:
            return sorted(map(tuple, session.run(cypher).values()))

    with driver:
        assert run_cypher("MATCH (a)-[:ALIAS_OF]->(b) RETURN a.key, b.key") == [
            ("Globex Corp", "Globex")
        ]
        assert run_cypher(
            "MATCH (c:Contradiction)-[:BETWEEN]->(n) RETURN n.key, c.resolved_by IS NULL"
        ) == [("a", True), ("b", True)]
        propose_notes(
            owner, make_note("a", INJECTION_TEXT, companies=[INJECTION_TEXT], supersede=True)
        )
        sam.undo_alias("company:Globex Corp", "two firms")
        assert publisher.get_status(address).behind == 4
        assert publisher.publish_entries(address).behind == 0
        assert run_cypher("MATCH (a)-[e:REFERS_TO]->(b) RETURN a.id, e.field, b.key") == [
            ("note:a", "companies", INJECTION_TEXT),
            ("note:b", "companies", "Globex"),
        ]
        assert run_cypher("MATCH (r)-[:SUPERSEDES]->(old) RETURN r.claim, old.claim") == [
            (INJECTION_TEXT, "The cap is 500 dollars")
        ]
        assert run_cypher("MATCH (c:Contradiction) RETURN c.resolved_by IS NULL") == [(False,)]
        assert run_cypher("MATCH (a)-[:ALIAS_OF]->(b) RETURN a.key") == []
        assert run_cypher("MATCH (:Revision)-[:REVISION_OF]->(n:Belief) RETURN count(n)") == [(6,)]
