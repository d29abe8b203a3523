import csv
import json
import shutil
from html.parser import HTMLParser

import pytest

from attestory.bundles.files import BUNDLE_FILES
from attestory.bundles.verification import verify_bundle
from attestory.errors import BadInput, NotFound
from attestory.fixtures.scenario import Scenario, load_example
from attestory.ledger.trust import Evidence
from attestory.workspace import Workspace
from tests.memory.helpers import SALES


@pytest.fixture
def bundle_directory(bank, tmp_path):
    """A bundle of one approved refund, whose mandate was revoked afterwards."""
    bank.request_refund(amount_cents=1, customer_id="unrelated")
    bank.as_person("h-sam").approve(
        bank.request_refund(amount_cents=46_000).hold, "checked the case"
    )
    bank.request_refund(request_id="big", amount_cents=46_000)
    bank.as_agent().outcome("big", "succeeded")
    bank.as_person("h-alex").revoke_mandate("mandate-101", "under review")
    return bank.as_person("h-kim").bundle(tmp_path / "bundle", "request:big verdict:permit").folder


def read_entries(bundle_directory):
    return [
        json.loads(line) for line in (bundle_directory / "evidence.jsonl").read_bytes().splitlines()
    ]


def get_checkpoint_evidence(workspace):
    return [Evidence("the kept checkpoint", workspace.checkpoint())]


def test_bundle_contains_only_verdict_dependencies(bundle_directory):
    assert [entry["type"] for entry in read_entries(bundle_directory)] == [
        *("genesis", "person.add", "person.add", "agent.add", "policy.set", "records.set"),
        *("mandate.issue", "decision", "hold.approve", "decision", "outcome", "mandate.revoke"),
    ]
    page = (bundle_directory / "report.html").read_text()
    for expected_text in (
        "h-alex issued mandate-101",
        "checked the case",
        "succeeded",
        "under review",
    ):
        assert expected_text in page
    assert "unrelated" not in page and "h-lee" not in page


def test_verify_bundle_requires_external_evidence(cli, bank, bundle_directory, tmp_path):
    (tmp_path / "kept").write_text(bank.owner.checkpoint())
    (tmp_path / "key").write_text(bank.owner.status().log_key)
    bank.close()
    cli("verify", bundle_directory, code=4)
    bundled_evidence = (
        "--checkpoint",
        bundle_directory / "checkpoint",
        "--log-key",
        bundle_directory / "log.vkey",
    )
    assert (
        "proves nothing and is ignored"
        in cli("verify", bundle_directory, *bundled_evidence, code=4).err
    )
    assert (
        "not prove that none were left out"
        in cli("verify", bundle_directory, "--log-key", "key").out
    )
    [report] = cli("verify", bundle_directory, "--checkpoint", "kept", "--json").objects
    assert (report["state"], report["entries"], report["faults"]) == ("verified", 12, [])


def test_bundle_from_other_ledger_is_invalidated(bank, bundle_directory, tmp_path):
    with Scenario.bank(tmp_path / "other", tmp_path / "other-keys") as other:
        other.request_refund()
        other_bundle = other.owner.bundle(tmp_path / "lookalike").folder
    assert verify_bundle(other_bundle).state == "unverified"
    assert (
        verify_bundle(other_bundle, log_keys=[bank.owner.status().log_key]).state == "invalidated"
    )
    assert verify_bundle(other_bundle, get_checkpoint_evidence(bank.owner)).state == "invalidated"


def test_checkpoint_of_other_size_requires_consistency_proof(cli, bank, bundle_directory, tmp_path):
    (tmp_path / "kept").write_text(bank.owner.checkpoint())
    bank.request_refund()
    assert (
        verify_bundle(bundle_directory, get_checkpoint_evidence(bank.owner)).state == "unverified"
    )
    cli("bundle", "verdict:deny", "-o", "plain")
    cli("verify", "plain", "--checkpoint", "kept", code=4)
    cli("bundle", "verdict:deny", "-o", "joined", "--checkpoint", "kept")
    cli("verify", "joined", "--checkpoint", "kept")


def test_verify_bundle_handles_key_change_and_fork(bank, tmp_path):
    old_key, before = bank.owner.status().log_key, get_checkpoint_evidence(bank.owner)
    bank.close()
    shutil.copytree(bank.directory, tmp_path / "copy")
    with Workspace.open(
        tmp_path / "copy", key=bank.get_key("h-root"), embed=True, clock=bank.clock
    ) as copy:
        copy.adopt()
        bundle_directory = copy.bundle(tmp_path / "bundle", "type:mandate", extends=before).folder
        assert verify_bundle(bundle_directory, log_keys=[copy.status().log_key]).state == "verified"
    bank.open()
    bank.request_refund()
    assert verify_bundle(bundle_directory, log_keys=[old_key]).state == "unverified"
    assert verify_bundle(bundle_directory, before).state == "unverified"
    assert verify_bundle(
        bundle_directory, get_checkpoint_evidence(bank.owner)
    ).origin.summary.startswith("forked")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("evidence.jsonl", b"46000", b"16000"),
        ("report.html", b"under review", b"by mistake"),
        ("entries.csv", b"PERMIT", b"DENY"),
        ("bundle.json", b"request:big", b"request:all"),
        ("bundle.json", b'"matches":[', b'"matches":[9,'),
        ("proofs.jsonl", b'"seq":13', b'"seq":12'),
        ("proofs.jsonl", b"{", b"["),
        ("checkpoint", b"\n15\n", b"\n16\n"),
        ("log.vkey", b"+", b"x+"),
    ],
)
def test_verify_bundle_detects_edited_file(bank, bundle_directory, name, old, new):
    content = (bundle_directory / name).read_bytes()
    assert old in content
    (bundle_directory / name).write_bytes(content.replace(old, new))
    report = verify_bundle(bundle_directory, get_checkpoint_evidence(bank.owner))
    assert report.state == "invalidated" and report.faults


def test_verify_bundle_detects_missing_file_and_accepts_crlf(bank, bundle_directory):
    for name in BUNDLE_FILES:
        content = (bundle_directory / name).read_bytes()
        (bundle_directory / name).unlink()
        assert (
            verify_bundle(bundle_directory, get_checkpoint_evidence(bank.owner)).state
            == "invalidated"
        )
        (bundle_directory / name).write_bytes(
            content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        )
    (bundle_directory / "summary.html").write_text("all is well")
    report = verify_bundle(bundle_directory, get_checkpoint_evidence(bank.owner))
    assert (report.state, report.strays) == ("verified", ["summary.html"])


def test_edited_report_with_other_version_is_unverified(bank, bundle_directory):
    manifest = json.loads((bundle_directory / "bundle.json").read_text())
    (bundle_directory / "bundle.json").write_text(json.dumps(manifest | {"version": "0.0.1"}))
    (bundle_directory / "report.html").write_text("all is well")
    assert (
        verify_bundle(bundle_directory, get_checkpoint_evidence(bank.owner)).state == "unverified"
    )


def test_bundle_escapes_html_and_csv_text(bank, tmp_path):
    injection_strings = [
        '"><script>x</script>$name',
        "=cmd|'/c calc'!A0",
        "@SUM(1)",
        "a;=1+1",
        "007",
    ]
    for text in injection_strings:
        bank.request_refund(request_id=text, action=text, note="</pre><img src=x>\u202e\x1b")
    bundle_directory = bank.owner.bundle(tmp_path / "bundle", "verdict:deny").folder
    parser, tags, text_nodes = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda name, _: tags.add(name), text_nodes.append
    parser.feed((bundle_directory / "report.html").read_text())
    assert not tags & {"script", "img", "link"} and {*injection_strings} <= {*text_nodes}
    assert "<U+202E>" in "".join(text_nodes) and "\u202e" not in "".join(text_nodes)
    with (bundle_directory / "entries.csv").open(encoding="utf-8-sig", newline="") as file:
        ids = [row["request_id"] for row in csv.DictReader(file) if row["why"] == "matches"]
    assert ids == [injection_strings[0], "'=cmd|'/c calc'!A0", "'@SUM(1)", "a;'=1+1", "'007"]


def test_bundle_respects_tenants_and_as_of(bank, bundle_directory, tmp_path):
    bank.add_agent("other", "bank-b").decide(load_example("request"))
    reader = bank.add_person("h-bo", "auditor", tenants=["bank-b"])
    tenant_bundle = reader.bundle(tmp_path / "theirs").folder
    assert {entry["tenant"] for entry in read_entries(tenant_bundle)} == {None, "bank-b"}
    assert verify_bundle(tenant_bundle, get_checkpoint_evidence(bank.owner)).state == "verified"
    with pytest.raises(NotFound):
        reader.bundle(tmp_path / "none", "tenant:bank-a")
    past_bundle = bank.owner.bundle(tmp_path / "then", "request:big", as_of="@12").folder
    assert read_entries(past_bundle)[-1]["seq"] == 12
    with pytest.raises(BadInput, match="not an empty directory"):
        bank.owner.bundle(past_bundle)


def test_belief_bundle_includes_schema_and_proposal(bank, tmp_path):
    bank.owner.set_schema(SALES / "schema.yaml")
    bank.owner.propose(SALES / "notes.yaml")
    bundle_directory = bank.owner.bundle(tmp_path / "bundle", "node:note:acme_budget").folder
    signed = [
        entry["type"] for entry in read_entries(bundle_directory) if "signature" in entry["body"]
    ]
    assert signed == ["schema.set", "memory.propose"]
    assert verify_bundle(bundle_directory, get_checkpoint_evidence(bank.owner)).state == "verified"


def test_verify_bundle_reports_malformed_evidence_as_bad_input(bundle_directory):
    with pytest.raises(BadInput, match="not a verifier key"):
        verify_bundle(bundle_directory, log_keys=["mistyped"])
    with pytest.raises(BadInput, match="not a signed note"):
        verify_bundle(bundle_directory, [Evidence("the kept checkpoint", "mistyped")])
