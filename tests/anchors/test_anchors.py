import shutil
import subprocess
import threading
import time

import pytest

from attestory.admin.recovery import recover_ledger, restore_ledger
from attestory.anchors import object_store
from attestory.anchors.addresses import open_object_store
from attestory.anchors.git import BRANCH
from attestory.engine.background_tasks import TaskKind
from attestory.errors import BadInput, Conflict, Invalidated, NotAllowed, Unavailable
from attestory.fixtures.scenario import Scenario
from attestory.ledger.trust import parse_checkpoint_size
from attestory.server.anchor_scheduler import AnchorScheduler
from attestory.storage.key_store import KeyStore
from attestory.verification.verifier import read_evidence
from attestory.workspace import verify_workspace

OBJECT_STORE_TYPES = ["directory", "git", "s3"]
for_each_object_store = pytest.mark.parametrize("settings", OBJECT_STORE_TYPES, indirect=True)
for_each_anchor_type = pytest.mark.parametrize(
    "settings", [*OBJECT_STORE_TYPES, "witness"], indirect=True
)


@for_each_anchor_type
def test_anchor_detects_rollback_with_pin_and_blocks_writes(bank, settings, snapshot):
    assert bank.owner.status().unanchored == 9
    assert bank.owner.add_anchor(**settings).reach == 9
    roll_back = snapshot()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    assert bank.owner.status().unanchored == 1
    assert [(a.state, a.reach) for a in bank.owner.publish_anchors()] == [("current", 10)]
    assert (bank.owner.status().unanchored, bank.owner.verify().anchored) == (0, 10)
    roll_back()
    [fault] = verify_workspace(bank.directory).faults
    assert (fault.seq, fault.problem[:21]) == (9, "truncated: the anchor")
    bank.open()
    with pytest.raises(Invalidated):
        bank.request_refund()
    assert bank.owner.anchors()[0].state == "contradicted"


@for_each_object_store
def test_verify_detects_fork_behind_later_checkpoint(bank, settings, snapshot, tmp_path):
    roll_back = snapshot()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    bank.owner.add_anchor(**settings)
    bank.owner.export(tmp_path / "true")
    assert (
        verify_workspace(tmp_path / "true", [read_evidence(settings["address"])]).state
        == "verified"
    )
    roll_back()
    bank.open()
    assert bank.request_refund().permitted and bank.request_refund()
    object_store.put_checkpoint(open_object_store(settings["address"]), bank.owner.checkpoint())
    bank.owner.export(tmp_path / "fork")
    report = verify_workspace(tmp_path / "fork", [read_evidence(settings["address"])])
    assert [(c.relation, c.size) for c in report.comparisons] == [("forked", 10)]
    assert bank.owner.add_anchor(**settings).state == "contradicted"
    with pytest.raises(Invalidated):
        bank.request_refund()


@for_each_object_store
def test_anchored_entries_recover_and_restore_ledger(bank, settings, snapshot, tmp_path):
    bank.owner.add_anchor(**settings, entries=True)
    roll_back = snapshot()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    roll_back()  # the server publishes before it shuts down
    assert recover_ledger(bank.directory).outcome == "refilled"
    bank.open()
    assert bank.request_refund().reason == "REVOKED_MANDATE"
    assert bank.owner.publish_anchors()[0].state == "current"
    assert restore_ledger(settings["address"], tmp_path / "again").entries == 11


def test_unreachable_anchor_makes_ledger_unverified(bank, tmp_path):
    bank.owner.add_anchor(str(tmp_path / "share"))
    (tmp_path / "share").rename(tmp_path / "unmounted")
    assert bank.owner.publish_anchors()[0].state == "unreached"
    report = bank.owner.verify()
    assert (report.state, report.faults) == ("unverified", [])
    assert report.completeness.summary.startswith("could not read the anchor share")
    assert bank.request_refund().permitted
    (tmp_path / "unmounted").rename(tmp_path / "share")
    assert bank.owner.verify().state == "verified"
    assert bank.owner.anchors()[0].error is None


def test_same_disk_directory_does_not_count_as_anchored(bank, tmp_path):
    assert bank.owner.add_anchor(str(tmp_path / "share")).same_machine
    assert (bank.owner.status().unanchored, bank.owner.verify().anchored) == (9, 0)


def test_blocked_anchor_does_not_delay_decisions(bank, tmp_path, monkeypatch):
    bank.owner.add_anchor(str(tmp_path / "share"), every=60)
    entered, released, original_put = (
        threading.Event(),
        threading.Event(),
        object_store.DirectoryObjectStore.put_object,
    )
    monkeypatch.setattr(
        object_store.DirectoryObjectStore,
        "put_object",
        lambda *a: (entered.set(), released.wait(), original_put(*a)),
    )
    schedule = AnchorScheduler(bank.owner.transport.engine)
    tasks = bank.owner.transport.engine.tasks
    bank.request_refund()
    schedule.publish_due(0)
    assert entered.wait(60)
    assert bank.request_refund(case_id="case-78").seq == 10
    released.set()
    for now, anchored_size in ((59, 10), (60, 11)):
        tasks.join_tasks(TaskKind.ANCHOR_PUBLICATION, time.monotonic() + 60)
        schedule.publish_due(now)
        tasks.join_tasks(TaskKind.ANCHOR_PUBLICATION, time.monotonic() + 60)
        assert bank.owner.anchors()[0].reach == anchored_size


def test_contradiction_persists_after_anchor_is_emptied(bank, tmp_path, snapshot):
    bank.owner.add_anchor(str(tmp_path / "share"))
    roll_back = snapshot()
    bank.request_refund()
    roll_back()
    bank.open()
    assert bank.owner.publish_anchors()[0].state == "contradicted"
    for file in (tmp_path / "share/checkpoints").iterdir():
        file.unlink()
    assert bank.owner.verify().state == "invalidated"
    with pytest.raises(Conflict):
        bank.owner.remove_anchor("share")
    bank.owner.remove_anchor("share", disregard=True)
    assert bank.request_refund().permitted


@pytest.mark.parametrize("change", ["deleteall", "R checkpoints archive"])
def test_git_anchor_reads_deleted_or_moved_checkpoints(bank, git_remote, change):
    bank.owner.add_anchor(str(git_remote))
    commit = f"commit {BRANCH}\ncommitter x <> 0 +0000\ndata 0\nfrom {BRANCH}^0\n{change}\n"
    subprocess.run(
        ["git", "-C", git_remote, "fast-import", "--quiet"], input=commit.encode(), check=True
    )
    assert parse_checkpoint_size(read_evidence(f"git+{git_remote}").note) == 9


def test_s3_anchor_ignores_delete_marker_and_newer_version(bank, s3):
    name, address = s3.create_bucket()
    bank.owner.add_anchor(address)
    [stored] = s3.client.list_object_versions(Bucket=name)["Versions"]
    with pytest.raises(s3.client.exceptions.ClientError, match="WORM"):
        s3.client.delete_object(Bucket=name, Key=stored["Key"], VersionId=stored["VersionId"])
    s3.client.put_object(Bucket=name, Key=stored["Key"], Body=b"nothing to see")
    s3.client.delete_object(Bucket=name, Key=stored["Key"])
    assert read_evidence(address).note == bank.owner.checkpoint()


def test_add_anchor_rejects_bucket_without_object_lock(bank, s3):
    with pytest.raises(BadInput, match="no Object Lock"):
        bank.owner.add_anchor(s3.create_bucket(locked=False)[1])
    assert bank.owner.anchors() == []


def test_add_anchor_rejects_invalid_address(bank, tmp_path):
    with Scenario(tmp_path / "other", tmp_path / "keys", bank.now) as other:
        other.owner.add_anchor(str(tmp_path / "theirs"))
    for address, error, message in [
        (str(tmp_path / "theirs"), BadInput, "another ledger's"),
        (str(bank.directory / "anchor"), BadInput, "outside the workspace"),
        (str(tmp_path / "absent.git"), Unavailable, "git fetch failed"),
        ("git+https://user:secret@127.0.0.1/x", BadInput, "no credential"),
        ("ftp://127.0.0.1/x", BadInput, "must be a directory"),
        ("deploy@127.0.0.1:audit/bank", BadInput, "must be a directory"),
        ("http://127.0.0.1:1", BadInput, "witness-key"),
    ]:
        with pytest.raises(error, match=message):
            bank.owner.add_anchor(address)
    with pytest.raises(NotAllowed):
        bank.as_person("h-kim").add_anchor(str(tmp_path / "share"))
    assert bank.owner.anchors() == [] and bank.request_refund().permitted


def test_new_ledger_at_reused_path_has_no_anchors(bank, tmp_path):
    bank.owner.add_anchor(str(tmp_path / "share"))
    bank.close()
    shutil.rmtree(bank.directory)
    with Scenario(bank.directory, bank.key_directory, bank.now) as new:
        assert (new.owner.anchors(), new.owner.verify().state) == ([], "verified")


def test_missing_pin_requires_adoption_despite_anchor(bank, tmp_path):
    bank.owner.add_anchor(str(tmp_path / "share"))
    bank.close()
    (KeyStore(bank.directory).directory / "pin").unlink()
    bank.open()
    assert "adopt" in bank.owner.status().cannot_write


def test_anchor_commands_add_publish_fetch_and_remove(cli, bank, tmp_path):
    cli("anchor", "publish", code=2)
    assert cli("anchor", "add", "share", "--off-machine", "--json").get_column("reach") == [9]
    bank.request_refund()
    assert "behind" in cli("anchor", "list").out
    assert cli("anchor", "publish", "--json").get_column("state") == ["current"]
    assert cli("anchor", "fetch", "share").out == bank.owner.checkpoint()
    cli("export", "out")
    assert "matches the anchor at share" in cli("verify", "out", "--checkpoint", "share").out
    shutil.rmtree(tmp_path / "share")
    assert "unreachable" in cli("anchor", "publish", code=1).out
    cli("verify", code=4)
    cli("anchor", "remove", "share")
    cli("verify")
