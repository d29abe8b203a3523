"""A stored bundle's verification depends on its own bytes, and never on display wording."""

import shutil
from pathlib import Path

import pytest

from attestory.authority.statement import Act
from attestory.bundles import verification
from attestory.ledger.entry import Body
from attestory.verification.verifier import read_evidence

STORED_DIRECTORIES = sorted(path.parent for path in Path(__file__).parent.glob("*/bundle"))


@pytest.fixture(params=STORED_DIRECTORIES, ids=lambda path: path.name)
def stored_directory(request):
    return request.param


@pytest.fixture(autouse=True)
def reworded_release(monkeypatch):
    """Simulate a later version that has reworded every summary."""
    monkeypatch.setattr(verification, "version", lambda _: "9.0.0")
    pending = [Body, Act]
    while pending:
        body_type = pending.pop()
        pending += body_type.__subclasses__()
        monkeypatch.setattr(body_type, "format_summary", lambda _: "reworded")


def verify_copy(bundle_directory, stored_directory):
    evidence = [read_evidence(stored_directory / "export/checkpoint")]
    report = verification.verify_bundle(bundle_directory, evidence)
    return report.state, report.report.state


def test_stored_bundle_is_verified(stored_directory):
    assert verify_copy(stored_directory / "bundle", stored_directory) == ("verified", "verified")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("report.html", b"DENY", b"PERMIT"),
        ("report.html", b"started the ledger", b"reworded"),
        ("report.html", b"does not prove", b"proves"),
        ("entries.csv", b"DENY", b"PERMIT"),
        ("entries.csv", b"started the ledger", b"reworded"),
    ],
)
def test_edited_stored_bundle_is_invalidated(stored_directory, tmp_path, name, old, new):
    copy = shutil.copytree(stored_directory / "bundle", tmp_path / "bundle")
    content = (copy / name).read_bytes()
    assert old in content
    (copy / name).write_bytes(content.replace(old, new, 1))
    assert verify_copy(copy, stored_directory) == ("invalidated", "invalidated")
