import json
import subprocess
import sys
from base64 import b64decode
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from attestory.anchors.witness import Witness
from attestory.anchors.witness_client import (
    AddCheckpointRequest,
    CosignatureRefused,
    WitnessClient,
    find_cosignature,
)
from attestory.errors import BadInput, Invalidated, Unavailable
from attestory.ledger.checkpoint import LogKey
from attestory.ledger.merkle_tree import MerkleTree


@pytest.fixture
def vectors(shared_data):
    return json.loads((shared_data / "vectors/tlog-witness/add-checkpoint.json").read_text())


def post_checkpoint(url, body):
    try:
        response = urlopen(f"{url}/add-checkpoint", body.encode())
    except HTTPError as http_error:
        response = http_error
    with response:
        return SimpleNamespace(
            status=response.status, text=response.read().decode(), headers=response.headers
        )


def test_witness_responses_match_recorded_vectors(vectors, tmp_path, serve_witness):
    recorded_time = datetime.fromtimestamp(1798891200, UTC)
    witness = Witness(
        tmp_path / "w", [LogKey.parse(vectors["log_vkey"])], None, lambda: recorded_time
    )
    url = serve_witness(witness)
    for index, step in enumerate(vectors["steps"]):
        response = post_checkpoint(url, step["body"])
        # For an unknown origin the recording predates the specification's 404.
        assert response.status == (404 if index == 2 else step["status"]), index
        if response.status == 409:
            assert (response.text, response.headers["Content-Type"]) == (
                step["response"],
                "text/x.tlog.size",
            )
        if response.status == 200:
            assert find_cosignature(
                AddCheckpointRequest.parse(step["body"]).note + response.text, witness.key
            )
            assert b64decode(response.text.split()[2])[4:12].hex() == "000000006b38e6c0"
    assert [post_checkpoint(url, body).status for body in ("old x\n\n", "x" * 70_000)] == [400, 413]


def test_client_requests_match_recorded_vectors(vectors, tmp_path, serve_witness, monkeypatch):
    witness = Witness(tmp_path / "w", [LogKey.parse(vectors["log_vkey"])], None)
    sent_bodies, original_add = [], witness.add_checkpoint
    monkeypatch.setattr(
        witness,
        "add_checkpoint",
        lambda body: (sent_bodies.append(body.decode()), original_add(body))[1],
    )
    client, tree = WitnessClient(serve_witness(witness), witness.key), MerkleTree()
    tree.extend([bytes([42, n]).ljust(32, b"\0") for n in range(5)])
    bodies = [step["body"] for step in vectors["steps"]]
    for step, assumed_size in ((0, 0), (5, 1), (7, 1)):
        client.add_checkpoint(AddCheckpointRequest.parse(bodies[step]).note, tree, assumed_size)
    assert sent_bodies == [bodies[step] for step in (0, 5, 6, 7)]
    client.add_checkpoint(
        AddCheckpointRequest.parse(bodies[8]).note, tree, 0
    )  # as after a reply that was lost
    assert sent_bodies[4] == bodies[8]
    with pytest.raises(CosignatureRefused):
        client.add_checkpoint(AddCheckpointRequest.parse(bodies[5]).note, tree, 0)


@pytest.mark.parametrize("new_entry_count", [0, 2, 3])
def test_witness_rejection_blocks_writes(
    bank, witness_anchor, snapshot, monkeypatch, new_entry_count
):
    """The ledger is shorter than, as long as, or longer than the history that was cosigned."""
    roll_back = snapshot()
    bank.request_refund(), bank.request_refund()
    bank.owner.add_anchor(**witness_anchor.settings)
    roll_back()
    monkeypatch.setattr(
        WitnessClient, "fetch_latest_checkpoint", lambda *_: None
    )  # not every witness offers it
    bank.open()
    for _ in range(new_entry_count):
        bank.request_refund()
    assert bank.owner.add_anchor(**witness_anchor.settings).state == "contradicted"
    with pytest.raises(Invalidated, match="forked" if new_entry_count else "truncated"):
        bank.request_refund()


def test_add_anchor_rejects_cosignature_by_other_key(bank, witness_anchor, tmp_path):
    other = Witness(tmp_path / "other", [], "witness.example")
    with pytest.raises(Unavailable, match="cosignature"):
        bank.owner.add_anchor(witness_anchor.settings["address"], witness_key=str(other.key))
    assert bank.owner.status().unanchored == 9


def test_witness_resumes_after_rotation_with_new_log_key(bank, witness_anchor):
    bank.owner.add_anchor(**witness_anchor.settings)
    bank.owner.rotate()
    assert "does not know this ledger's key" in bank.owner.publish_anchors()[0].error
    witness_anchor.log_keys[:] = [LogKey.parse(bank.owner.status().log_key)]
    assert bank.owner.publish_anchors()[0].reach == 10


def test_witness_command_serves_checkpoints_to_auditor(cli, bank, tmp_path):
    log_key = cli("anchor", "key").out.strip()
    command = [sys.executable, "-m", "attestory_console.cli", "witness", tmp_path / "w", "--json"]
    options = ["--log-key", log_key, "--listen", "127.0.0.1:0"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as process:
        try:
            witness = (
                json.loads(process.stdout.readline())["url"],
                "--witness-key",
                "w/witness.vkey",
            )
            cli("anchor", "add", *witness)
            fetched = cli("anchor", "fetch", *witness, "--log-key", log_key).out
        finally:
            process.terminate()
    cli("export", "out")
    cli("verify", "out", "--checkpoint", "-", stdin=fetched)


def test_witness_fails_to_start_without_private_key(tmp_path):
    Witness(tmp_path, [], None)
    (tmp_path / "witness.key").unlink()
    with pytest.raises(BadInput, match="private key"):
        Witness(tmp_path, [], None)
