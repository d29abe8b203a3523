import shutil
from pathlib import Path

import pytest

from attestory.admin.recovery import LossAcceptance, recover_ledger, restore_ledger
from attestory.errors import BadInput, Invalidated, NotAllowed, Unverified
from attestory.fixtures.scenario import BANK_DIRECTORY, REFUND_AGENT, Scenario, load_example
from attestory.ledger.checkpoint import LogKey
from attestory.ledger.trust import Evidence
from attestory.paths import LEDGER_FILE
from attestory.storage.key_store import KeyStore
from attestory.verification.tampering import tamper_with_log
from attestory.verification.verifier import read_evidence
from attestory.workspace import Workspace, verify_workspace


def make_tamper_function(change):
    def tamper_with_ledger(directory):
        with tamper_with_log(directory) as forgery:
            change(forgery)

    return tamper_with_ledger


def read_entries(directory):
    return Path(directory, "entries.jsonl").read_bytes()


DAMAGE = {
    "edited": make_tamper_function(lambda f: f.flip_verdict(9)),
    "last edited": make_tamper_function(lambda f: f.replace_in_line(11, b"req-003", b"req-004")),
    "first edited": make_tamper_function(lambda f: f.replace_in_line(0, b"bank-a", b"bank-b")),
    "gaps and a swap": make_tamper_function(
        lambda f: (f.swap_lines(1, 2), f.delete_lines(4, 5, 9))
    ),
    "cut": make_tamper_function(lambda f: f.drop_tail(3)),
    "relinked": make_tamper_function(lambda f: (f.flip_verdict(9), f.relink_chain())),
    "will not open": lambda directory: (directory / LEDGER_FILE).write_bytes(b"noise" * 999),
    "gone": lambda directory: (directory / LEDGER_FILE).unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_recover_restores_exact_bytes_and_saves_corrupt_files(bank, create_backup, damage):
    bank.request_refund(), bank.request_refund(), bank.request_refund()
    copy = create_backup()
    bank.close()
    DAMAGE[damage](bank.directory)
    damaged = {file.name: file.read_bytes() for file in bank.directory.glob("*.duckdb")}
    result = recover_ledger(bank.directory, [copy])
    assert (result.outcome, result.state, result.entries) == ("refilled", "verified", 12)
    assert {name: Path(result.saved, name).read_bytes() for name in damaged} == damaged
    bank.open()
    assert read_entries(create_backup("after")) == read_entries(copy)
    assert bank.request_refund(request_id="req-001").reason == "REPLAYED_REQUEST"


def test_older_corrupt_copy_repairs_prefix_and_keeps_tail(bank, create_backup):
    copy = create_backup()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    bank.close()
    make_tamper_function(lambda f: f.replace_in_line(2, b"h-sam", b"h-eve"))(bank.directory)
    make_tamper_function(lambda f: f.replace_in_line(3, b"h-lee", b"h-eve"))(Path(copy))
    assert recover_ledger(bank.directory, [copy]).entries == 10
    assert recover_ledger(bank.directory).outcome == "sound"
    assert len(list((bank.directory / "damaged").iterdir())) == 1
    bank.open()
    assert bank.request_refund().reason == "REVOKED_MANDATE"


def test_longer_copy_forged_with_real_key_is_skipped(bank, create_backup):
    bank.request_refund()
    valid_backup = create_backup("true")
    signer = KeyStore(bank.directory).load_signer(LogKey.parse(bank.owner.status().log_key))
    pin = (KeyStore(bank.directory).directory / "pin").read_bytes()
    bank.request_refund()
    forged = create_backup("forged")
    bank.close()
    make_tamper_function(
        lambda f: (f.raise_amount(9), f.relink_chain(), f.sign_checkpoints(signer))
    )(Path(forged))
    (KeyStore(bank.directory).directory / "pin").write_bytes(pin)
    DAMAGE["will not open"](bank.directory)
    with pytest.raises(Invalidated, match="nothing was changed"):
        recover_ledger(bank.directory, [forged])
    assert recover_ledger(bank.directory, [forged, valid_backup]).entries == 10


@pytest.fixture
def stale_backup(bank, create_backup, tmp_path):
    """Corrupt the ledger, and return a backup that lacks a revocation and a removal."""
    bank.owner.add_anchor(str(tmp_path / "share"), off_machine=True)
    bank.offline = bank.as_person("h-alex").sign_mandate(load_example("mandate", id="offline"))
    bank.hold = bank.request_refund(amount_cents=46000).hold
    bank.as_person("h-sam").approve(bank.hold, "checked")
    bank.old_key = bank.owner.status().log_key
    copy = create_backup()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    bank.owner.remove_person("h-lee")
    bank.owner.rotate()
    bank.last = Evidence("the last", bank.owner.checkpoint())
    bank.close()
    DAMAGE["will not open"](bank.directory)
    return copy


def test_only_owner_accepts_loss(bank, stale_backup):
    before = sorted(bank.directory.iterdir())
    with pytest.raises(Invalidated, match="keeps #0 to #10"):
        recover_ledger(bank.directory, [stale_backup])
    with pytest.raises(NotAllowed):
        recover_ledger(
            bank.directory,
            [stale_backup],
            accept_loss=LossAcceptance(bank.get_key("h-sam"), "why not"),
        )
    assert sorted(bank.directory.iterdir()) == before


def test_accepted_loss_revokes_all_earlier_authority(bank, stale_backup, acceptance):
    result = recover_ledger(
        bank.directory, [stale_backup], accept_loss=acceptance, clock=bank.clock
    )
    assert (result.outcome, result.state, result.lost, result.unproven) == (
        "carried on",
        "verified",
        3,
        0,
    )
    bank.open()
    head = bank.owner.transport.engine.snapshot
    assert head.state.genesis_hash == head.tree.get_leaf(0).hex() != bank.owner.status().ledger
    assert bank.request_refund().reason == "UNKNOWN_WORKLOAD"
    assert [p.name for p in bank.owner.people() if p.roles] == ["h-root"]
    assert not bank.owner.records()
    bank.tokens[REFUND_AGENT] = bank.owner.rotate_token(REFUND_AGENT)
    bank.owner.grant("h-alex", "refund-manager")
    bank.owner.grant("h-sam", "approver")
    bank.owner.set_policy(BANK_DIRECTORY / "policy.yaml")
    bank.owner.set_records(BANK_DIRECTORY / "records.yaml")
    assert bank.request_refund().reason == "REVOKED_MANDATE"
    assert bank.request_refund(mandate_id=..., mandate=bank.offline).reason == "UNKNOWN_MANDATE"
    bank.as_person("h-alex").issue_mandate(load_example("mandate", id="anew"))
    assert bank.request_refund(mandate_id="anew", amount_cents=46000).hold not in (None, bank.hold)
    assert bank.request_refund(mandate_id="anew").permitted
    assert bank.owner.verify().state == "verified"


@pytest.mark.parametrize("is_served", [False, True])
def test_pin_does_not_verify_abandoned_checkpoint(bank, stale_backup, acceptance, is_served):
    recover_ledger(bank.directory, [stale_backup], accept_loss=acceptance, clock=bank.clock)
    bank.open()
    accepted = Evidence("its latest", bank.owner.checkpoint())
    assert not any(agent.has_token for agent in bank.owner.agents())
    if not is_served:
        bank.close()
    report = verify_workspace(bank.directory, [bank.last])
    assert (report.state, bank.last.source in report.completeness.summary) == ("unverified", True)
    assert verify_workspace(bank.directory, [bank.last, accepted]).state == "verified"
    assert verify_workspace(bank.directory).state == "verified"


def test_verify_reports_whether_gate_stopped(bank, run, tmp_path):
    (tmp_path / "later").write_text(bank.owner.checkpoint())
    bank.close()
    with Scenario.bank(tmp_path / "other", tmp_path / "other-keys") as other:
        stdout = run("verify", other.directory, "--checkpoint", "later", code=5).out
        assert "The gate keeps running" in stdout and other.request_refund().permitted
    DAMAGE["will not open"](bank.directory)
    stdout = run("verify", bank.directory, "--checkpoint", "later", code=5).out
    assert "Nothing is permitted or written now" in stdout


def test_verify_reports_accepted_loss(bank, stale_backup, acceptance, create_backup, tmp_path):
    recover_ledger(bank.directory, [stale_backup], accept_loss=acceptance, clock=bank.clock)
    bank.open()
    assert bank.owner.publish_anchors()[0].state == "current"
    after, anchor = create_backup("after"), read_evidence(tmp_path / "share")
    assert verify_workspace(after, [anchor]).state == "unverified"
    accepted = Evidence("its latest", bank.owner.checkpoint())
    report = verify_workspace(after, [anchor, accepted])
    assert report.state == "verified"
    assert "h-root signed in #11 that a history of 14 entries" in report.completeness.summary
    assert verify_workspace(after, [bank.last]).state == "unverified"
    assert verify_workspace(after, [accepted], [bank.old_key]).state == "unverified"


def test_recover_without_copy_keeps_valid_prefix(bank, acceptance):
    bank.request_refund(), bank.request_refund()
    bank.close()
    for seq in (9, 5):  # the second edit also discards the first recovery
        make_tamper_function(lambda f, seq=seq: f.replace_in_line(seq, b'"v":1,', b'"v":1, '))(
            bank.directory
        )
        result = recover_ledger(bank.directory, accept_loss=acceptance)
        assert (result.entries, result.unproven, result.state) == (seq + 1, 0, "verified")


def test_recover_rejects_other_ledger_as_source(bank, tmp_path, acceptance):
    with Scenario(tmp_path / "other", bank.key_directory, bank.now) as other:
        other.owner.export(tmp_path / "theirs")
    bank.close()
    DAMAGE["will not open"](bank.directory)
    with pytest.raises(Invalidated, match="first entry"):
        recover_ledger(bank.directory, [str(tmp_path / "theirs")], accept_loss=acceptance)


def test_latest_backup_restored_in_place_is_writable(bank, create_backup):
    copy = create_backup()
    with pytest.raises(BadInput, match="already contains a ledger"):
        restore_ledger(copy, bank.directory)
    bank.close()
    shutil.rmtree(bank.directory)
    assert restore_ledger(copy, bank.directory).state == "verified"
    bank.open()
    assert bank.request_refund().permitted


def test_restore_rejects_older_backup_at_any_path(bank, stale_backup, tmp_path):
    shutil.rmtree(bank.directory)
    for directory in (bank.directory, tmp_path / "elsewhere"):
        with pytest.raises(Invalidated, match="may have revoked"):
            restore_ledger(stale_backup, directory)
        assert not directory.exists()


def test_restore_on_new_machine_needs_evidence_or_owner(bank, stale_backup, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "new machine"))
    with pytest.raises(Invalidated):
        restore_ledger(stale_backup, tmp_path / "new", [read_evidence(tmp_path / "share")])
    assert restore_ledger(stale_backup, tmp_path / "new").state == "unverified"
    token = bank.tokens[REFUND_AGENT]
    with Workspace.open(
        tmp_path / "new", key=bank.get_key("h-root"), token=token, embed=True
    ) as workspace:
        with pytest.raises(Unverified):
            workspace.decide(load_example("request"))
        assert workspace.add_anchor(str(tmp_path / "share")).state == "contradicted"
        with pytest.raises(Invalidated):
            workspace.adopt()


def test_adopt_rejects_copy_behind_other_pin(bank, tmp_path):
    bank.close()
    copy = shutil.copytree(bank.directory, tmp_path / "copy")
    bank.open()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    with (
        Workspace.open(copy, key=bank.get_key("h-root"), embed=True) as stale,
        pytest.raises(Invalidated, match="not the latest"),
    ):
        stale.adopt()
    assert recover_ledger(copy, [str(bank.directory)]).entries == 10
    with Workspace.open(copy, key=bank.get_key("h-root"), embed=True) as recovered:
        assert recovered.adopt().seq == 10


def test_backup_restore_and_recover_commands(cli, bank):
    assert cli("backup", "monday", "--json").get_column("entries") == [9]
    assert "adopt" in cli("restore", "monday", "trial", code=4).err
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    bank.close()
    DAMAGE["will not open"](bank.directory)
    assert "--accept-loss" in cli("recover", "--from", "monday", code=5).err
    cli("recover", "--from", "tuesday", code=2)
    cli("recover", "--from", "monday", "--accept-loss", code=2)
    result = cli("recover", "--from", "monday", "--accept-loss", "--reason", "the disk failed")
    assert "Reissue them" in result.err
    assert "given up" in cli("verify").out


def test_anchor_with_both_origins_returns_new_origin(cli, bank, acceptance, tmp_path):
    bank.owner.add_anchor(str(tmp_path / "share"))
    bank.close()
    make_tamper_function(lambda f: f.delete_lines(5))(bank.directory)
    recover_ledger(bank.directory, accept_loss=acceptance, clock=bank.clock)
    bank.open()
    bank.owner.remove_anchor("share", disregard=True)
    assert bank.owner.add_anchor(str(tmp_path / "share"), entries=True).state == "current"
    cli("anchor", "fetch", "share", code=2)
    fetched = cli("anchor", "fetch", "share", "--log-key", bank.owner.status().log_key)
    assert fetched.out == bank.owner.checkpoint()
    assert restore_ledger(str(tmp_path / "share"), tmp_path / "again").entries == 6


def test_restore_does_not_truncate_to_older_checkpoint(bank, create_backup, tmp_path, monkeypatch):
    older = bank.owner.checkpoint()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    Path(copy := create_backup(), "checkpoint").write_text(older)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "new machine"))
    with pytest.raises(Invalidated, match="unsigned"):
        restore_ledger(copy, tmp_path / "new")
