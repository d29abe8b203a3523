from concurrent.futures import ThreadPoolExecutor

import pytest

from attestory.authority.people import RotateKey
from attestory.errors import Conflict, NotAllowed, Unauthenticated
from attestory.fixtures.scenario import load_example
from attestory.ledger.checkpoint import Checkpoint, LogKey
from attestory.ledger.trust import Evidence
from attestory.operations import ledger_keys
from attestory.storage.key_store import KeyStore
from attestory.verification.tampering import tamper_with_log
from attestory.workspace import verify_workspace


def test_exports_verify_across_rotation_and_old_key_is_retired(bank, create_backup):
    old_key = bank.owner.status().log_key
    old_signer = KeyStore(bank.directory).load_signer(LogKey.parse(old_key))
    exports, evidence = [], []
    for step in (bank.request_refund, bank.owner.rotate, bank.request_refund):
        step()
        exports.append(create_backup(f"to-{len(exports)}"))
        evidence.append(Evidence("kept", bank.owner.checkpoint()))
        assert verify_workspace(exports[-1], evidence, [old_key]).state == "verified"
    assert bank.owner.status().log_key != old_key
    assert KeyStore(bank.directory).load_signer(old_signer.key) is None
    late_checkpoint = Checkpoint.parse_unchecked(evidence[-1].note).sign_note(*old_signer)
    assert verify_workspace(exports[-1], [Evidence("late", late_checkpoint)]).state == "invalidated"
    bank.close()
    assert verify_workspace(bank.directory).state == "verified"
    with tamper_with_log(bank.directory) as forgery:
        forgery.sign_checkpoints(old_signer)
    assert "not signed by the ledger's key" in verify_workspace(bank.directory).integrity.summary


def test_writes_continue_during_rotation(bank):
    with ThreadPoolExecutor(1) as pool:
        decision_future = pool.submit(lambda: [bank.request_refund().seq for _ in range(20)])
        rotated = [bank.owner.rotate().seq for _ in range(3)]
    assert sorted(decision_future.result() + rotated) == list(range(9, 32))
    assert bank.owner.verify().state == "verified"


def test_rotation_needs_owner_and_current_key(bank):
    with pytest.raises(NotAllowed):
        bank.as_person("h-kim").rotate()
    stale = bank.owner.sign(bank.owner.call(ledger_keys.prepare_rotation))
    bank.owner.rotate()
    with pytest.raises(Conflict):
        bank.owner.call(ledger_keys.rotate_ledger_key, stale)
    assert bank.request_refund().permitted


def test_person_key_rotation_preserves_logged_mandates_and_votes(bank):
    offline = bank.as_person("h-alex").sign_mandate(load_example("mandate", id="offline"))
    hold = bank.request_refund(amount_cents=46000).hold
    bank.as_person("h-sam").approve(hold, "checked")
    for name in ("h-alex", "h-sam"):
        bank.as_person(name).rotate_own_key(bank.get_key(f"{name}-new"))
    bank.close()
    bank.open()
    assert bank.request_refund(mandate_id=..., mandate=offline).reason == "ISSUER_NOT_AUTHORIZED"
    assert bank.request_refund(amount_cents=46000).permitted
    with pytest.raises(Unauthenticated):
        bank.as_person("h-alex").revoke_mandate("mandate-101")
    bank.owner.replace_key("h-alex", bank.get_key("h-alex-third").public)
    assert bank.request_refund().reason == "ISSUER_NOT_AUTHORIZED"


def test_rotating_other_person_key_is_rejected(bank):
    with pytest.raises(NotAllowed, match="only h-alex"):
        bank.owner.submit(RotateKey("h-alex", bank.get_key("mine").public))


def test_rotate_commands(cli, bank):
    assert cli("rotate", "--json").get_column("log_key") == [bank.owner.status().log_key]
    cli("key", "rotate", "new")
    assert cli("whoami", "--key", "new", "--json").get_column("name") == ["h-root"]
    cli("key", "rotate", "newer", code=3)
    cli("verify")
