"""Every later version opens, verifies and replays the ledgers that earlier ones wrote."""

import json
import lzma
import shutil
from pathlib import Path

import pytest

from attestory import Workspace
from attestory.errors import Unverified
from attestory.fixtures.scenario import DEFAULT_START_TIME, REFUND_AGENT, load_example
from attestory.ledger.checkpoint import LogKey
from attestory.ledger.entry import FORMAT_VERSION
from attestory.state.registry import ENTRY_TYPES
from attestory.storage.key_store import KeyStore
from attestory.verification.tampering import tamper_with_log
from attestory.verification.verifier import read_evidence
from attestory.workspace import verify_workspace
from tests.format.generate_history import STORED_FILES, write_owner_key

STORED_DIRECTORIES = sorted(Path(__file__).parent.glob("v*"))
EVENING = DEFAULT_START_TIME.replace(hour=18)


def read_entries(stored_directory):
    return list(
        map(json.loads, (stored_directory / "export/entries.jsonl").read_bytes().splitlines())
    )


@pytest.fixture(params=STORED_DIRECTORIES, ids=lambda ledger_directory: ledger_directory.name)
def stored_directory(request):
    return request.param


@pytest.fixture
def workspace(stored_directory, tmp_path):
    (ledger_directory := tmp_path / "workspace").mkdir()
    for name in STORED_FILES:
        (ledger_directory / name).write_bytes(
            lzma.decompress((stored_directory / f"{name}.xz").read_bytes())
        )
    return ledger_directory


@pytest.fixture(params=["export", "workspace"])
def ledger_directory(request, stored_directory, workspace, tmp_path):
    is_export = request.param == "export"
    return (
        shutil.copytree(stored_directory / "export", tmp_path / "export")
        if is_export
        else workspace
    )


def test_stored_ledgers_cover_every_entry_type():
    entries_in_fixtures = [
        entry for ledger_directory in STORED_DIRECTORIES for entry in read_entries(ledger_directory)
    ]
    assert {entry["type"] for entry in entries_in_fixtures} == set(ENTRY_TYPES)
    assert max(entry["v"] for entry in entries_in_fixtures) == FORMAT_VERSION


def test_stored_ledger_verifies_replays_and_exports_identically(
    stored_directory, ledger_directory, tmp_path
):
    evidence, types = (
        [read_evidence(stored_directory / "export/checkpoint")],
        [e["type"] for e in read_entries(stored_directory)],
    )
    assert verify_workspace(ledger_directory).state == "unverified"
    report = verify_workspace(ledger_directory, evidence)
    assert (report.state, report.entries) == ("verified", len(types))
    with Workspace.open(ledger_directory, embed=True, evidence=evidence) as client:
        replayed = client.replay()
        assert (replayed.decisions, replayed.differences) == (types.count("decision"), [])
        assert client.timeline().total == len(types)
        client.export(tmp_path / "again")
    for name in ("entries.jsonl", "checkpoint", "log.vkey"):
        assert (tmp_path / "again" / name).read_bytes() == (
            stored_directory / "export" / name
        ).read_bytes()


def test_adopted_stored_workspace_retains_gate_state(workspace, tmp_path):
    key = write_owner_key(tmp_path / "keys")
    with Workspace.open(workspace, key=key, embed=True, clock=lambda: EVENING) as owner:
        owner.adopt()
        agent = owner.acting_as(token=owner.rotate_token(REFUND_AGENT))
        request_ids = [("last", "anew"), ("a", "mandate-101"), ("b", "anew"), ("c", "anew")]
        requests = [
            load_example("request", request_id=name, mandate_id=mandate_id)
            for name, mandate_id in request_ids
        ]
        reasons = [verdict.reason for verdict in agent.decide_all(requests)]
        assert reasons == ["REPLAYED_REQUEST", "REVOKED_MANDATE", "PERMITTED", "BUDGET_EXHAUSTED"]
        belief = owner.belief("note:a").belief
        assert (belief.revision, belief.fields["statement"]) == (2, "The cap is 600 dollars")
        assert owner.verify().state == "verified"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'{"v":%d,' % FORMAT_VERSION, b'{"v":%d,' % (FORMAT_VERSION + 1), "newer format"),
        (b'"type":"decision"', b'"type":"decision.next"', "does not know"),
    ],
)
def test_newer_format_is_unverified_and_blocks_operations(bank, old, new, message):
    seq = bank.request_refund().seq
    key_store, status = KeyStore(bank.directory), bank.owner.status()
    bank.close()
    with tamper_with_log(bank.directory) as forgery:
        forgery.replace_in_line(seq, old, new)
        forgery.relink_chain()
        forgery.sign_checkpoints(key_store.load_signer(LogKey.parse(status.log_key)))
    (key_store.directory / "pin").unlink()
    report = verify_workspace(bank.directory, views=False)
    assert report.state == "unverified" and message in report.integrity.summary
    bank.open()
    for operation in (bank.request_refund, bank.owner.adopt, bank.owner.replay):
        with pytest.raises(Unverified, match=f"{message}.*upgrade"):
            operation()
