"""File locations, DuckDB storage versions, and their handling by `verify` and `recover`."""

import shutil
import struct
from contextlib import closing
from functools import reduce
from operator import xor

import pytest

from attestory.admin.recovery import LossAcceptance, recover_ledger
from attestory.errors import Invalidated, Unverified
from attestory.ledger.trust import Evidence
from attestory.paths import get_config_directory, get_state_directory
from attestory.storage import database
from attestory.storage.duckdb_log import LogStore
from attestory.storage.key_store import KeyStore
from attestory.verification.tampering import tamper_with_log
from attestory.workspace import Workspace, verify_workspace
from tests.engine.helpers import restart_server


def set_newer_storage_version(file, *, update_checksum=True):
    """Edit both database headers. Each is a 4 KiB block that starts with its checksum."""
    content = bytearray(file.read_bytes())
    for offset in (4096, 8192):
        struct.pack_into("<Q", content, offset + 56, 500)
        words = struct.unpack_from("<511Q", content, offset + 8)
        checksum = reduce(xor, (word * 0xBF58476D1CE4E5B9 % 2**64 for word in words), 5381)
        if update_checksum:
            struct.pack_into("<Q", content, offset, checksum)
    file.write_bytes(content)


def test_ledger_of_newer_duckdb_needs_upgrade_and_is_not_recovered(bank, cli):
    cli("backup", "backup")
    bank.close()
    set_newer_storage_version(file := bank.directory / "ledger.duckdb")
    content = file.read_bytes()
    recovery = ("recover", "--from", "backup")
    for command in (["verify"], recovery, [*recovery, "--accept-loss", "--reason", "r"]):
        assert "needs a newer version" in cli(*command, code=4).err
    bank.open()
    assert "needs a newer version" in cli("status", code=4).err
    with pytest.raises(Unverified, match="needs a newer version"):
        bank.request_refund()
    assert file.read_bytes() == content


def test_corrupt_storage_version_is_damage(bank):
    bank.close()
    set_newer_storage_version(bank.directory / "ledger.duckdb", update_checksum=False)
    assert verify_workspace(bank.directory).state == "invalidated"


def test_views_of_newer_duckdb_are_rebuilt(bank):
    bank.close()
    set_newer_storage_version(bank.directory / "views.duckdb")
    assert verify_workspace(bank.directory).state == "verified"
    bank.open()
    assert bank.owner.timeline("type:policy").total == 1
    restart_server(bank)
    assert bank.owner.verify().views.state == "verified"


def test_new_file_has_pinned_storage_version_and_keeps_it(tmp_path, monkeypatch):
    sql = "SELECT tags.storage_version FROM duckdb_databases() WHERE database_name = 'ledger'"
    with closing(database.Database(tmp_path)) as connection:
        with monkeypatch.context() as patch:
            patch.setattr(database, "STORAGE_VERSION", "v1.5.0")
            LogStore(connection).create_tables()
        LogStore(connection).open_file(writable=True)
        assert connection.run_query(sql) == [("v1.5.0+",)]


@pytest.mark.parametrize("value", ["", "state", "./state", "~/state"])
def test_relative_xdg_directory_is_ignored(home, monkeypatch, value):
    monkeypatch.setenv("XDG_STATE_HOME", value)
    monkeypatch.setenv("XDG_CONFIG_HOME", value)
    assert get_state_directory() == home / ".local/state/attestory"
    assert get_config_directory() == home / ".config/attestory"


def test_recover_reports_ranges_and_sources(bank, cli, tmp_path):
    cli("backup", "older")
    for _ in range(3):
        bank.request_refund(amount_cents=1)
    cli("backup", "newer")
    bank.close()
    with tamper_with_log(bank.directory) as forgery:
        forgery.delete_lines(2, 3, 6, 10)
    lines = cli("recover", "--from", "older", "--from", "newer").out.splitlines()
    assert lines[1:] == [
        f"Restored 3 entries from {tmp_path / 'older'}: #2 to #3, #6.",
        f"Restored 1 entry from {tmp_path / 'newer'}: #10.",
    ]
    with tamper_with_log(bank.directory) as forgery:
        forgery.flip_verdict(9)
    [result] = cli("recover", "--from", "newer", "--json").objects
    assert result["restored"] == [{"seq": 9, "through": 9, "source": str(tmp_path / "newer")}]
    assert cli("recover", "--from", "newer", "--json").get_column("restored") == [[]]


@pytest.fixture
def later_checkpoint(bank, tmp_path):
    """Roll the ledger and its pin back to before a revocation, and return the lost checkpoint."""
    bank.close()
    files = (bank.directory / "ledger.duckdb", KeyStore(bank.directory).directory / "pin")
    snapshot = {file: file.read_bytes() for file in files}
    bank.open()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    bank.owner.export(tmp_path / "backup")
    note = bank.owner.checkpoint()
    bank.close()
    (bank.directory / "views.duckdb").unlink()
    for file, content in snapshot.items():
        file.write_bytes(content)
    bank.open()
    return Evidence("the auditor's checkpoint", note)


def test_contradicting_checkpoint_stops_gate_until_recovery(bank, later_checkpoint, tmp_path):
    report = bank.owner.verify((later_checkpoint,))
    assert (report.state, report.only_by_given) == ("invalidated", False)
    for _ in range(2):
        with pytest.raises(Invalidated, match="truncated"):
            bank.request_refund()
        restart_server(bank)
    bank.close()
    with pytest.raises(Invalidated, match="no copy completes the ledger"):
        recover_ledger(bank.directory)
    recover_ledger(bank.directory, [str(tmp_path / "backup")])
    bank.open()
    assert "REVOKED" in bank.request_refund().reason


def test_accepted_loss_clears_contradicting_checkpoint(bank, later_checkpoint):
    bank.close()
    assert verify_workspace(bank.directory, [later_checkpoint]).state == "invalidated"
    result = recover_ledger(
        bank.directory, accept_loss=LossAcceptance(bank.get_key("h-root"), "rolled back")
    )
    assert (result.state, result.lost) == ("verified", 1)


def test_contradicting_checkpoint_prevents_adoption(bank, later_checkpoint, tmp_path):
    bank.close()
    shutil.copytree(bank.directory, tmp_path / "copy")
    assert verify_workspace(tmp_path / "copy", [later_checkpoint]).state == "invalidated"
    with (
        Workspace.open(tmp_path / "copy", key=bank.get_key("h-root"), embed=True) as copy,
        pytest.raises(Invalidated, match="truncated"),
    ):
        copy.adopt()


def test_checkpoint_without_valid_signature_does_not_stop_gate(bank, later_checkpoint):
    note = later_checkpoint.note.replace("\n10\n", "\n11\n")
    claimed_pin = Evidence("edited", note, first_entry=bank.owner.status().ledger)
    assert bank.owner.verify((claimed_pin,)).only_by_given
    assert bank.request_refund().permitted


def test_checkpoint_of_retired_key_does_not_stop_gate(bank, later_checkpoint):
    bank.owner.rotate()
    assert bank.owner.verify((later_checkpoint,)).only_by_given
    assert bank.request_refund().permitted
