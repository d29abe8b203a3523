"""Interoperability with third-party S3 stores and witnesses."""

import struct
import threading
from base64 import b64encode
from hashlib import md5
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey

from attestory.admin.anchor_checkpoints import read_verifier_key
from attestory.anchors import witness
from attestory.anchors.s3 import S3ObjectStore
from attestory.anchors.witness_client import find_cosignature, parse_witness_key
from attestory.errors import BadInput
from attestory.ledger.checkpoint import Checkpoint, LogKey, format_signature_line

PRIVATE_KEY = MLDSA44PrivateKey.generate()
KEY = LogKey("pq.example", PRIVATE_KEY.public_key().public_bytes_raw(), b"\6")


def cosign_with_ml_dsa(note, _signer, time):
    origin, size, root = Checkpoint.parse_unchecked(note)
    layout = f">12s11pQ{len(origin) + 1}pQQ32s"
    message = struct.pack(
        layout, b"subtree/v1\n", b"pq.example", time, origin.encode(), 0, size, root
    )
    return format_signature_line(KEY, time.to_bytes(8) + PRIVATE_KEY.sign(message))


def test_ml_dsa_witness_anchors_ledger(bank, witness_anchor, monkeypatch, tmp_path):
    monkeypatch.setattr(witness, "cosign_checkpoint", cosign_with_ml_dsa)
    (path := tmp_path / "witness.vkey").write_text(f"{KEY}\n")
    assert (
        read_verifier_key(str(path), parse_witness_key)
        == read_verifier_key(str(KEY), parse_witness_key)
        == str(KEY)
    )
    bank.owner.add_anchor(**witness_anchor.settings | {"witness_key": str(KEY)})
    assert [anchor.state for anchor in bank.owner.status().anchors] == ["current"]
    assert bank.owner.verify().state == "verified"


def test_ml_dsa_cosignature_covers_checkpoint():
    note = f"log.example\n5\n{b64encode(bytes(32)).decode()}\n\n— log.example AAAAAAAA\n"
    line = cosign_with_ml_dsa(note, None, 1_800_000_000)
    assert find_cosignature(note + line, KEY) == line
    for old, new in (("\n5\n", "\n6\n"), ("log.", "other."), ("\nA", "\nB"), ("log.", "x" * 300)):
        assert find_cosignature(note.replace(old, new) + line, KEY) is None


def test_key_size_must_match_key_type():
    with pytest.raises(BadInput, match="not a verifier key"):
        LogKey.parse(str(KEY))
    with pytest.raises(BadInput, match="not a witness's key"):
        parse_witness_key(str(KEY._replace(algorithm=b"\4")))


@pytest.mark.parametrize("checksum_setting", ["when_supported", "when_required"])
def test_locked_upload_has_only_content_md5_checksum(monkeypatch, checksum_setting):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            requests.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response_only(200)
            self.send_header("connection", "close")
            self.end_headers()

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", checksum_setting)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = f"s3://audit/a?endpoint=http://127.0.0.1:{server.server_port}&region=us-east-1"
        S3ObjectStore(address, 1).put_object("name", b"checkpoint")
    [(headers, body)] = requests
    assert body == b"checkpoint"
    assert headers["content-md5"] == b64encode(md5(body).digest()).decode()
    assert not [name for name in headers if "checksum" in name.lower()]
