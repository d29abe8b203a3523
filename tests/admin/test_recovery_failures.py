"""Recovery that is interrupted, or that follows another failure."""

import errno
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from attestory.admin.recovery import recover_ledger, restore_ledger
from attestory.anchors import sync
from attestory.errors import Invalidated, Unavailable
from attestory.fixtures.scenario import Scenario
from attestory.ledger.checkpoint import LogKey
from attestory.ledger.trust import Evidence
from attestory.paths import LEDGER_FILE
from attestory.storage import anchor_registry
from attestory.storage.database import Database
from attestory.storage.duckdb_log import LogStore
from attestory.storage.key_store import KeyStore
from attestory.verification.tampering import tamper_with_log
from attestory.workspace import Workspace, verify_workspace

NEWER_VERSION_EDITS = {
    "format": (b'"v":1,', b'"v":3,'),
    "type": (b'"type":"decision"', b'"type":"decisioo"'),
}


def edit_entry(directory, seq, old, new):
    with tamper_with_log(directory) as forgery:
        forgery.replace_in_line(seq, old, new)


def interrupt_ledger_replacement(patch):
    replace = Path.replace

    def replace_or_interrupt(path, target):
        if Path(target).name == LEDGER_FILE:
            raise KeyboardInterrupt
        return replace(path, target)

    patch.setattr(Path, "replace", replace_or_interrupt)


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_new_ledger_at_same_path_does_not_hide_old_pin(bank, create_backup, tmp_path):
    backup_path = create_backup()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    bank.close()
    shutil.rmtree(bank.directory)
    Scenario(bank.directory, bank.key_directory, bank.now).close()
    with pytest.raises(Invalidated, match="may have revoked"):
        restore_ledger(backup_path, tmp_path / "elsewhere")


@pytest.mark.parametrize("field_name", NEWER_VERSION_EDITS)
def test_corruption_resembling_newer_version_is_repaired(
    bank, create_backup, acceptance, field_name
):
    bank.request_refund(), bank.request_refund()
    backup_path = create_backup()
    bank.close()
    edit_entry(bank.directory, 10, *NEWER_VERSION_EDITS[field_name])
    assert recover_ledger(bank.directory, [backup_path]).state == "verified"
    edit_entry(bank.directory, 9, *NEWER_VERSION_EDITS[field_name])
    result = recover_ledger(bank.directory, accept_loss=acceptance)
    assert (result.entries, result.state) == (10, "verified")


def test_unpinned_copy_has_first_entry_repaired(bank, create_backup, tmp_path):
    backup_path = create_backup()
    restore_ledger(backup_path, tmp_path / "moved")
    edit_entry(tmp_path / "moved", 0, b"bank-a", b"bank-b")
    assert recover_ledger(tmp_path / "moved", [backup_path]).outcome == "refilled"


def test_interrupted_accept_loss_reports_full_loss(bank, create_backup, acceptance, monkeypatch):
    backup_path = create_backup()
    bank.request_refund(), bank.request_refund(), bank.request_refund()
    last_evidence = Evidence("the auditor's", bank.owner.checkpoint())
    bank.close()
    (bank.directory / LEDGER_FILE).write_bytes(b"noise")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_ledger_replacement(patch)
        recover_ledger(bank.directory, [backup_path], accept_loss=acceptance)
    assert recover_ledger(bank.directory, [backup_path], accept_loss=acceptance).entries == 10
    report = verify_workspace(bank.directory, [last_evidence])
    assert (verify_workspace(bank.directory).state, report.state) == ("verified", "unverified")
    assert "a history of 12 entries" in report.completeness.summary


def test_interrupted_recovery_preserves_wal_entries(bank, create_backup, monkeypatch):
    backup_path = create_backup()
    bank.close()
    with monkeypatch.context() as patch:
        patch.setattr(LogStore, "flush_wal", lambda _: None)  # as when the server is killed
        bank.open()
        bank.as_person("h-alex").revoke_mandate("mandate-101")
        bank.close()
    with closing(Database(bank.directory)) as database:
        LogStore(database).open_file(writable=True)
        database.run_query("DELETE FROM ledger.entries WHERE seq = 2")
    assert (bank.directory / f"{LEDGER_FILE}.wal").exists()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_ledger_replacement(patch)
        recover_ledger(bank.directory, [backup_path])
    assert recover_ledger(bank.directory, [backup_path]).entries == 10


def test_full_disk_leaves_no_partial_copy(bank, create_backup, monkeypatch):
    backup_path = create_backup()
    bank.close()
    (bank.directory / LEDGER_FILE).write_bytes(b"noise")
    before = {*bank.directory.rglob("*")}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("attestory.admin.recovery.fsync_path", raise_disk_full)
        recover_ledger(bank.directory, [backup_path])
    assert {*bank.directory.rglob("*")} - {bank.directory / "damaged"} == before


def test_interrupted_rotation_destroys_old_key(bank, monkeypatch):
    old = LogKey.parse(bank.owner.status().log_key)
    with monkeypatch.context() as patch:
        patch.setattr(KeyStore, "write_pin", raise_disk_full)
        with pytest.raises(Unavailable):
            bank.owner.rotate()
        bank.close()
    bank.open()
    assert bank.request_refund().permitted
    assert bank.owner.status().log_key != str(old)
    assert KeyStore(bank.directory).load_signer(old) is None


@pytest.mark.parametrize(
    "patch_target", [(sync, "lock_file"), (anchor_registry, "write_private_file")]
)
def test_verify_reports_unwritable_state_directory(bank, tmp_path, monkeypatch, patch_target):
    bank.owner.add_anchor(str(tmp_path / "share"))
    bank.close()
    monkeypatch.setattr(*patch_target, raise_disk_full)
    report = verify_workspace(bank.directory)
    assert (report.integrity.state, report.state) == ("verified", "unverified")
    assert "No space" in report.completeness.summary


def test_missing_anchor_error_names_other_copy_directory(bank, create_backup, tmp_path):
    bank.owner.add_anchor(str(tmp_path / "share"))
    restore_ledger(create_backup(), tmp_path / "moved")
    bank.close()
    shutil.rmtree(tmp_path / "share")
    with Workspace.open(tmp_path / "moved", key=bank.get_key("h-root"), embed=True) as moved:
        with pytest.raises(Unavailable, match=str(KeyStore(bank.directory).directory)):
            moved.adopt()
        shutil.rmtree(KeyStore(bank.directory).directory)
        assert moved.adopt().seq == 9


def test_longer_fork_does_not_replace_pinned_history(bank, acceptance, tmp_path):
    bank.owner.add_anchor(str(tmp_path / "share"), entries=True)
    bank.close()
    fork_directory = shutil.copytree(bank.directory, tmp_path / "thief")
    shutil.copytree(KeyStore(bank.directory).directory, KeyStore(fork_directory).directory)
    bank.open()
    bank.request_refund(request_id="true")
    bank.close()
    for published in (tmp_path / "share").glob("*/*"):
        published.unlink()
    KeyStore(bank.directory).anchors.path.write_bytes(
        KeyStore(fork_directory).anchors.path.read_bytes()
    )
    with Workspace.open(
        fork_directory, key=bank.get_key("h-root"), embed=True, clock=bank.clock
    ) as fork:
        fork.rotate(), fork.rotate()
        fork.publish_anchors()
    assert recover_ledger(bank.directory, accept_loss=acceptance).entries == 11
    bank.open()
    assert b'"true"' in bank.owner.transport.engine.read_lines([9])[9]


@pytest.fixture
def backup_newer_than_pin(bank, create_backup):
    """Delete the workspace, and return a backup that is newer than its pin."""
    pin = KeyStore(bank.directory).directory / "pin"
    older_pin = pin.read_bytes()
    bank.request_refund()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    backup_path = create_backup()
    bank.close()
    shutil.rmtree(bank.directory)
    pin.write_bytes(older_pin)
    return Path(backup_path)


def test_signed_entries_beyond_old_pin_are_not_dropped(bank, backup_newer_than_pin, acceptance):
    edit_entry(backup_newer_than_pin, 9, b"req-001", b"req-002")
    with pytest.raises(Invalidated, match="may have revoked"):
        restore_ledger(str(backup_newer_than_pin), bank.directory)
    assert (
        restore_ledger(str(backup_newer_than_pin), bank.directory, accept_loss=acceptance).lost == 2
    )


def test_restore_warns_of_omitted_unsigned_entries(bank, backup_newer_than_pin):
    (backup_newer_than_pin / "checkpoint").unlink()
    result = restore_ledger(str(backup_newer_than_pin), bank.directory)
    assert result.entries == 9
    assert "up to #10" in result.warnings[0]


def test_recover_rejects_ledger_continued_at_other_path(bank, create_backup, tmp_path):
    backup_path = create_backup()
    bank.close()
    (bank.directory / LEDGER_FILE).write_bytes(b"noise")
    restore_ledger(backup_path, tmp_path / "moved")
    key = bank.get_key("h-root")
    with Workspace.open(tmp_path / "moved", key=key, embed=True, clock=bank.clock) as moved:
        moved.adopt()
        moved.revoke_mandate("mandate-101")
    with pytest.raises(Invalidated, match="another copy's pin"):
        recover_ledger(bank.directory, [backup_path])
    result = recover_ledger(bank.directory, [str(tmp_path / "moved")])
    assert (result.entries, result.is_pinned) == (11, False)
