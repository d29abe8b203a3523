"""Pins, adoption, proofs and time."""

import shutil
import threading
import time
from base64 import b64encode

import pytest

from attestory.client.export import export_ledger
from attestory.errors import BadInput, Conflict, Invalidated, NotAllowed, Unverified
from attestory.fixtures.scenario import load_example
from attestory.ledger.checkpoint import Checkpoint, LogKey, StoredCheckpoint
from attestory.ledger.proof import Proof
from attestory.ledger.trust import Evidence
from attestory.storage.key_store import KeyStore
from attestory.verification.tampering import tamper_with_log
from attestory.workspace import Workspace, verify_workspace


def get_log_key(bank):
    return LogKey.parse(bank.owner.status().log_key)


def move_workspace(bank, tmp_path):
    bank.close()
    bank.directory = shutil.copytree(bank.directory, tmp_path / "moved")
    bank.open()


def test_copied_workspace_is_read_only_until_adopted(bank, tmp_path):
    assert bank.request_refund().permitted
    move_workspace(bank, tmp_path)
    assert bank.owner.status().trust == "unverified"
    with pytest.raises(Unverified, match="adopt"):
        bank.request_refund()
    with pytest.raises(NotAllowed):
        bank.as_person("h-sam").adopt()
    bank.owner.adopt()
    assert bank.request_refund(request_id="req-001").reason == "REPLAYED_REQUEST"
    assert bank.owner.verify().state == "verified"
    with pytest.raises(Conflict):
        bank.owner.adopt()


def test_close_after_adoption_flushes_wal(bank, tmp_path):
    move_workspace(bank, tmp_path)
    bank.owner.adopt()
    bank.close()
    assert not (bank.directory / "ledger.duckdb.wal").exists()


def test_extra_checkpoint_signatures_do_not_corrupt_pin(bank):
    bank.close()
    with tamper_with_log(bank.directory) as forgery:
        size, note, leaf = forgery.checkpoints[-1]
        forgery.checkpoints[-1] = StoredCheckpoint(size, note + f"— stranger {'A' * 400}\n", leaf)
    file = bank.directory / "ledger.duckdb"
    older = file.read_bytes()
    bank.open()
    assert bank.request_refund().permitted
    bank.close()
    assert verify_workspace(bank.directory).state == "verified"
    file.write_bytes(older)
    assert verify_workspace(bank.directory).state == "invalidated"


def test_adopt_replaces_corrupt_pin_of_any_length(bank):
    bank.close()
    (KeyStore(bank.directory).directory / "pin").write_text("damaged" * 100)
    bank.open()
    bank.owner.adopt()
    assert bank.request_refund().permitted


def test_adopt_rejects_invalidated_copy(bank, tmp_path):
    bank.request_refund()
    move_workspace(bank, tmp_path)
    with tamper_with_log(bank.directory) as forgery:
        forgery.flip_verdict(9)
    bank.owner.verify()
    with pytest.raises(Invalidated):
        bank.owner.adopt()


def test_ledger_verifies_before_at_and_after_key_change(bank, tmp_path):
    old_key, notes = get_log_key(bank), [bank.owner.checkpoint()]
    old_signer = KeyStore(bank.directory).load_signer(old_key)
    move_workspace(bank, tmp_path)
    for write in (bank.owner.adopt, bank.request_refund):
        write()
        notes.append(bank.owner.checkpoint())
    assert get_log_key(bank) != old_key
    for size, note in enumerate(notes, 9):
        export_ledger(bank.owner, directory := tmp_path / f"up-to-{size}")
        with tamper_with_log(directory) as forgery:
            del forgery.lines[size:]
            forgery.checkpoints[-1] = forgery.checkpoints[-1]._replace(size=size, note=note)
        (directory / "log.vkey").unlink()
        assert (
            verify_workspace(directory, [Evidence("it", notes[0])], [str(old_key)]).state
            == "verified"
        )
    with tamper_with_log(directory) as forgery:
        forgery.sign_checkpoints(old_signer)
    assert verify_workspace(directory).integrity.state == "invalidated"
    old_key_evidence = Evidence("the old key", forgery.checkpoints[-1].note)
    assert bank.owner.verify((old_key_evidence,)).comparisons[-1].relation == "forked"


@pytest.mark.parametrize("file_pattern", ["pin", "*.key"])
def test_missing_pin_or_key_blocks_writes_until_adoption(bank, file_pattern):
    bank.close()
    for file in KeyStore(bank.directory).directory.glob(file_pattern):
        file.write_bytes(b"\xff")
    bank.open()
    with pytest.raises(Unverified):
        bank.request_refund()
    bank.owner.adopt()
    assert bank.request_refund().permitted


def test_invalid_reader_evidence_does_not_affect_server(bank, template_factory):
    other, before = template_factory(20), bank.owner.status()
    report = bank.owner.verify((Evidence("theirs", other.note),), (other.log_key,), False)
    assert report.state == "invalidated"
    assert bank.owner.transport.engine._publisher.generation == 1
    assert bank.owner.status().trust == before.trust == "verified"
    assert bank.request_refund().permitted
    with pytest.raises(BadInput):
        bank.owner.verify((Evidence("junk", "junk"),))


def test_only_external_checkpoint_counts_as_anchored(bank):
    evidence = Evidence("the kept checkpoint", bank.owner.checkpoint())
    bank.request_refund()
    unanchored, anchored = bank.owner.verify(), bank.owner.verify((evidence,))
    assert "same machine" in unanchored.completeness.summary
    assert (unanchored.anchored, anchored.anchored) == (0, 9)
    assert [comparison.relation for comparison in anchored.comparisons] == ["equal", "grown"]


def test_prove_verify_and_rebuild_succeed_during_appends(bank):
    done, key = threading.Event(), get_log_key(bank)

    def append_entries():
        while not done.is_set():
            bank.request_refund(amount_cents=1)
            bank.owner.timeline(limit=1)

    (writer := threading.Thread(target=append_entries)).start()
    try:
        for _ in range(4):
            assert Proof.parse(bank.owner.prove(3)).verify_inclusion(key).size >= 9
            assert bank.owner.verify().faults == []
            bank.owner.rebuild()
    finally:
        done.set()
        writer.join()
    assert bank.owner.transport.engine._publisher.generation == 1


def test_proof_with_checkpoint_of_other_tree_is_rejected(bank):
    proof = Proof.parse(bank.owner.prove(3))
    bank.request_refund()
    with pytest.raises(Invalidated):
        Proof(proof.line, 3, proof.hashes, bank.owner.checkpoint()).verify_inclusion(
            get_log_key(bank)
        )


def test_unknown_signers_are_ignored_in_any_order(bank):
    text, ledger_signature = bank.owner.checkpoint().split("\n\n")
    witness_signatures = [
        f"— witness-{n} {b64encode(bytes([n]) * 76).decode()}\n" for n in range(16)
    ]
    note = f"{text}\n\n{witness_signatures[0]}{ledger_signature}{''.join(witness_signatures[1:])}"
    assert Checkpoint.parse_verified(note, get_log_key(bank)).size == 9
    assert bank.owner.verify((Evidence("cosigned", note),)).state == "verified"


def test_fractional_timestamp_verifies_in_other_time_zone(bank, monkeypatch):
    bank.advance_clock(microseconds=120_300)
    bank.request_refund()
    bank.close()
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-5:45")
        time.tzset()
        report = verify_workspace(bank.directory)
    time.tzset()
    assert (report.state, report.views.state) == ("verified", "verified")


def test_entry_time_is_monotonic_when_clock_steps_back(bank):
    bank.set_time("12:00")
    bank.request_refund(amount_cents=1)
    bank.advance_clock(seconds=-30)
    assert bank.request_refund(amount_cents=1).permitted
    first, second = bank.owner.timeline().rows[-2:]
    assert first.at == second.at


def test_clock_far_behind_denies_until_corrected(bank):
    bank.set_time("18:00")
    bank.request_refund(amount_cents=1)
    bank.set_time("12:00")
    assert bank.request_refund().reason == "CLOCK_BEHIND"
    with pytest.raises(NotAllowed):
        bank.as_person("h-sam").correct_clock("it ran fast")
    bank.owner.correct_clock("it ran fast")
    bank.close()
    bank.open()
    assert bank.request_refund().permitted
    assert bank.owner.timeline().rows[-1].at == bank.now
    assert bank.owner.verify().state == "verified"


def test_secret_is_absent_from_workspace_files(bank):
    bank.as_agent().decide(load_example("request", api_key="hunter2-hunter2"))
    bank.owner.timeline()
    assert b"api_key" in Proof.parse(bank.owner.prove(9)).line
    assert b"hunter2" not in Proof.parse(bank.owner.prove(9)).line
    assert not any(b"hunter2" in file.read_bytes() for file in bank.directory.iterdir())


def test_init_retries_after_crash_and_rejects_existing_ledger(bank, tmp_path):
    (directory := tmp_path / "half").mkdir()
    (directory / "ledger.duckdb.new").write_bytes(b"torn")
    Workspace.init(directory, "h-root", bank.get_key("h-root").public)
    assert verify_workspace(directory).state == "verified"
    for occupied_directory in (directory, bank.key_directory):
        with pytest.raises(BadInput):
            Workspace.init(occupied_directory, "h-root", bank.get_key("h-root").public)
