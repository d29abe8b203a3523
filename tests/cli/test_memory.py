import json
import shutil

import pytest

from attestory.fixtures.scenario import REFUND_AGENT
from tests.memory.helpers import SALES, make_batch, make_note


@pytest.fixture
def memory_cli(cli):
    """The refund agent, whose token is set, may write the sales memory of bank-a."""
    cli("schema", "set", SALES / "schema.yaml")
    cli("agent", "grant", REFUND_AGENT, "memory")
    return cli


@pytest.fixture
def ingest_notes(memory_cli):
    def ingest_notes(*notes, code=0, companies=("Globex",), **header):
        text = json.dumps(make_batch(*notes, companies=companies, **header))
        return memory_cli("ingest", "-", "--apply", "--json", stdin=text, code=code).objects

    return ingest_notes


def test_ingest_dry_run_prints_plan_and_writes_nothing(memory_cli, ingest_notes, bank):
    size = bank.owner.status().size
    dry_run = memory_cli("ingest", SALES / "notes.yaml", "--json", code=6)
    assert dry_run.get_column("action") == [*["create"] * 4, "held"]
    assert bank.owner.status().size == size
    ingest_notes(make_note("n", "Old."))
    changed = json.dumps(make_batch(make_note("n", "New.\x1b[2J"), make_note("bad", topic="nope")))
    output_text = memory_cli("ingest", "-", stdin=changed, code=3).out
    assert "- statement: Old." in output_text and "+ statement: New.<U+001B>[2J" in output_text
    assert "source" in memory_cli("ingest", "-", stdin="nodes: {}", code=2).err


def test_ingest_writer_is_token_then_key(memory_cli, ingest_notes, monkeypatch):
    assert ingest_notes(make_note("n"), source_class="DERIVED", code=3)[0]["checks"] == [
        "source_class"
    ]
    memory_cli("agent", "grant", REFUND_AGENT, "derived")
    ingest_notes(make_note("n"), source_class="DERIVED")
    notes = SALES / "notes.yaml"
    assert "its own tenant" in memory_cli("ingest", notes, "--tenant", "other", code=3).err
    monkeypatch.delenv("ATTESTORY_TOKEN")
    memory_cli("ingest", notes, "--tenant", "other", "--apply", code=6)
    writers = {
        t: set(memory_cli("recall", "--tenant", t, "--json").get_column("writer"))
        for t in ("bank-a", "other")
    }
    assert writers == {"bank-a": {REFUND_AGENT}, "other": {"h-root"}}
    result = memory_cli(
        "recall", "treasurer", "--kind", "note", "--field", "confidence=5", "--json"
    )
    assert result.get_column("id") == ["note:globex_new_treasurer"]


def test_duplicate_is_aliased_unaliased_or_approved(memory_cli, ingest_notes):
    ingest_notes()
    duplicate, dependent = ingest_notes(
        make_note("n", companies=["Globex Inc"]), companies=["Globex Inc"], code=6
    )
    assert duplicate["similar_to"] == ["company:Globex"] and dependent["hold"] == duplicate["hold"]
    [row] = memory_cli("queue", "--json").objects
    assert (row["kind"], row["subject"]) == ("memory", "company:Globex Inc")
    assert "Similar to company:Globex" in memory_cli("queue", row["id"]).out
    memory_cli("alias", "record", row["id"], "--reason", "one firm")
    assert memory_cli("alias", "--json").get_column("target") == ["company:Globex"]
    memory_cli("explain", "note:n")
    memory_cli("alias", "undo", "company:Globex Inc", "--reason", "two after all")
    assert memory_cli("alias", "list", "--json").objects == []
    [other] = ingest_notes(companies=["GLOBEX"], code=6)
    assert memory_cli("approve", other["hold"], "--reason", "ok", "--json").get_column(
        "action"
    ) == ["create"]


def test_explain_distinguishes_belief_from_request_and_flags_citations(
    memory_cli, ingest_notes, bank
):
    ingest_notes(make_note("n", "Spring.", valid_from="2026-03-01"))
    permit = bank.request_refund(request_id="job:1", relies_on=["note:n", "note:gone"]).seq
    ingest_notes(make_note("n", "Summer.", valid_from="2026-06-01", supersede=True))

    def get_revision(*options):
        return memory_cli("explain", "note:n", "--json", *options).objects[0]["revision"]

    assert (get_revision(), get_revision("--valid-at", "1 April 2026")) == (2, 1)
    assert get_revision("--as-of", f"@{permit}") == 1
    assert f"#{permit}" in memory_cli("explain", "note:n").out
    memory_cli("explain", "note:gone", code=5)
    memory_cli("explain", "job:2", code=2)
    receipt = memory_cli("explain", "job:1").out
    assert "note:n revision 1  ◆ since superseded" in receipt and "no such belief then" in receipt
    bank.request_refund(request_id="note:n")
    assert "both a request and a belief" in memory_cli("explain", "note:n", code=2).err
    assert get_revision("--tenant", "bank-a") == 2


def test_dismissed_contradiction_stays_listed(memory_cli, ingest_notes):
    ingest_notes(
        make_note("a", "The cap is 500 dollars."), make_note("b", "The cap is 900 dollars.")
    )
    [result] = memory_cli("contradictions", "--json").objects
    assert (result["nodes"], result["state"]) == (["note:a", "note:b"], "active")
    memory_cli("contradictions", "dismiss", result["id"], "--reason", "two products")
    assert memory_cli("contradictions", "--json").objects == []
    assert "two products" in memory_cli("contradictions", "--state", "all").out


def test_gap_promotion_has_preview_and_outdates_older_schema(memory_cli, ingest_notes, tmp_path):
    for team in ("Harbour", "Summit"):
        held = ingest_notes(
            make_note(team, topic=..., unmapped_gap="data-residency"), team=team, code=6
        )[-1]
        memory_cli("approve", held["hold"], "--reason", "real")
    [gap] = memory_cli("gaps", "--json").objects
    assert (gap["scopes"], gap["observations"], gap["promotable"]) == (2, 2, True)
    promote = ("gaps", "promote", "data-residency", "--term", "need.local", "--category", "Need")
    assert "note:Harbour, note:Summit" in memory_cli(*promote, "--dry-run").out
    assert memory_cli("gaps", "known", "--json").get_column("slug") == ["data-residency"]
    assert memory_cli(*promote, "--json").get_column("version") == ["2"]
    assert memory_cli("gaps", "known", "--json").objects == []
    assert "older" in memory_cli("schema", "set", SALES / "schema.yaml", code=3).err
    memory_cli("schema", "export", "out")
    assert "need.local" in (tmp_path / "out/vocabulary.yaml").read_text()
    memory_cli("schema", "check", "out/schema.yaml")


def test_schema_set_lists_broken_beliefs(memory_cli, ingest_notes, bank, tmp_path):
    ingest_notes(make_note("n"))
    file = shutil.copytree(SALES, tmp_path / "sales") / "schema.yaml"
    file.write_text(file.read_text().replace("[statement]", "[statement, confidence]"))
    size = bank.owner.status().size
    assert "lacks the required confidence" in memory_cli("schema", "set", file, "--dry-run").out
    assert bank.owner.status().size == size
    [result] = memory_cli("schema", "set", file, "--json").objects
    assert (result["seq"], [b["id"] for b in result["breaks"]]) == (size, ["note:n"])


def test_signing_prompts_when_stderr_is_redirected(memory_cli, ingest_notes, bank):
    held = ingest_notes(make_note("n", topic=..., unmapped_gap="data-residency"), code=6)[-1]
    memory_cli("approve", held["hold"], "--reason", "real")
    size = bank.owner.status().size
    promote = ("gaps", "promote", "data-residency", "--term", "need.local", "--category", "Need")
    assert "Sign this?" in memory_cli(*promote, stdin="n\n", typed=True, code=1).err
    assert bank.owner.status().size == size
    assert "promoted" in memory_cli(*promote, stdin="y\n", typed=True).out
