"""Generate a short history with every entry type, and store it as a format fixture.

    python -m tests.format.generate_history tests/format/v2

A stored directory is never regenerated. A new format or entry type gets a new directory.
"""

import json
import lzma
import os
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.algorithms import OKPAlgorithm

from attestory.admin.recovery import LossAcceptance, recover_ledger
from attestory.authority.agents import GrantAgent, RevokeGrant
from attestory.authority.ledger_config import SetRecoveryKey
from attestory.fixtures.scenario import BANK_DIRECTORY, REFUND_AGENT, Scenario, load_example
from attestory.paths import LEDGER_FILE, VIEWS_FILE, write_private_file
from attestory.storage.key_store import KeyStore
from tests.memory.helpers import SALES, make_note, propose_notes
from tests.policy_helpers import set_case

STORED_FILES = (LEDGER_FILE, VIEWS_FILE)


def write_owner_key(directory):
    """Write h-root's deterministic key, so that later versions can write to the stored ledger."""
    private_key = Ed25519PrivateKey.from_private_bytes(sha256(b"a fictional owner").digest())
    key_format = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
    write_private_file(
        directory / "h-root", private_key.private_bytes(*key_format, serialization.NoEncryption())
    )
    return directory / "h-root"


def write_identity_entries(bank, temp_directory):
    owner = bank.owner
    owner.submit(SetRecoveryKey(bank.get_key("recovery").public))
    bank.add_person("h-zoë", "auditor", tenants=["bank-a"])
    owner.grant("h-zoë", "operator")
    owner.revoke("h-zoë", "operator")
    owner.replace_key("h-zoë", bank.get_key("h-zoë-new").public)
    owner.remove_person("h-zoë")
    bank.add_agent("intern", "bank-a")
    owner.submit(GrantAgent("intern", "memory"))
    owner.submit(RevokeGrant("intern", "memory"))
    owner.remove_agent("intern")
    jwk = OKPAlgorithm.to_jwk(Ed25519PrivateKey.generate().public_key(), as_dict=True)
    (temp_directory / "keys.json").write_text(json.dumps({"keys": [jwk]}))
    owner.set_issuer(
        "spire", temp_directory / "keys.json", "attestory", ["spiffe://acme.example/*"]
    )
    owner.remove_issuer("spire")
    owner.remove_webhook()


def write_action_entries(bank):
    alex, sam = bank.as_person("h-alex"), bank.as_person("h-sam")
    permit = bank.request_refund(request_id="first", api_key="fictional", comment='"é"\n😀')
    bank.as_agent().outcome("first", "failed")
    bank.owner.release(permit.seq, "the payment bounced")
    bank.request_refund(request_id="first")
    bank.request_refund(amount_cents=60_000)
    bank.request_refund(case_id="case-78")
    bank.as_agent().decide("not JSON")
    bank.owner.acting_as(token="nobody").decide(load_example("request"))
    offline = alex.sign_mandate(load_example("mandate", id="offline"))
    bank.request_refund(mandate_id=..., mandate=offline, amount_cents=100)
    alex.revoke_mandate("offline", "no longer needed")
    sam.reject(bank.request_refund(amount_cents=47_000).hold, "too much")
    hold = bank.request_refund(amount_cents=46_000).hold
    set_case(bank, max_refund_cents=200_000)
    sam.approve(hold, "checked")
    bank.request_refund(amount_cents=46_000)
    bank.owner.remove_records("case", ["case-78"], "bank-a")


def write_memory_entries(bank, temp_directory):
    owner, sam = bank.owner, bank.as_person("h-sam")
    owner.set_schema(SALES / "schema.yaml")
    scout = bank.add_agent("scout", "default")
    owner.submit(GrantAgent("scout", "memory"))
    propose_notes(owner, companies=["Globex"])
    propose_notes(
        scout, make_note("a", "The cap is 500 dollars"), make_note("b", "The cap is 900 dollars")
    )
    sam.dismiss(scout.contradictions().rows[0].id, "two caps")
    propose_notes(scout, make_note("a", "The cap is 600 dollars", supersede=True))
    propose_notes(scout, make_note("c", topic="no.such_term"))
    sam.alias(propose_notes(scout, companies=["Globex Inc"]).hold, "Globex", "one company")
    owner.undo_alias(owner.aliases()[0].node.id, "two companies")
    for slug in ("data-residency", "payroll-automation", "office-plants"):
        sam.approve(
            propose_notes(scout, make_note(slug, topic=..., unmapped_gap=slug)).hold, "real"
        )
    owner.promote(owner.promotion("data-residency", "decision.residency", "Decision", "Local."))
    owner.map_gap("payroll-automation", "need.payroll")
    owner.decline_gap("office-plants", "beside the point")
    (temp_directory / "sector.nt").write_text(
        '<urn:example:globex> <urn:example:sector> "Energy" .\n'
    )
    owner.enrich(temp_directory / "sector.nt")


def write_key_entries(bank):
    bank.owner.rotate()
    bank.as_person("h-alex").rotate_own_key(bank.get_key("h-alex-new"))
    bank.keys["h-alex"] = bank.get_key("h-alex-new")
    bank.request_refund(amount_cents=200)
    bank.close()
    (KeyStore(bank.directory).directory / "pin").unlink()
    bank.open()
    bank.owner.adopt()
    bank.advance_clock(hours=-1)
    bank.request_refund()
    bank.owner.correct_clock("it ran ahead")


def lose_entries(bank, temp_directory, before_loss=lambda: None):
    """Lose entries and recover from a backup. Return the last checkpoint before the loss."""
    bank.owner.export(temp_directory / "backup")
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    before_loss()
    lost_checkpoint = bank.owner.checkpoint()
    bank.close()
    (bank.directory / LEDGER_FILE).unlink()
    acceptance = LossAcceptance(bank.get_key("h-root"), "the disk failed")
    recover_ledger(
        bank.directory, [str(temp_directory / "backup")], accept_loss=acceptance, clock=bank.clock
    )
    bank.open()
    return lost_checkpoint


def reissue_authority(bank):
    bank.tokens[REFUND_AGENT] = bank.owner.rotate_token(REFUND_AGENT)
    bank.owner.grant("h-alex", "refund-manager")
    bank.owner.set_policy(BANK_DIRECTORY / "policy.yaml")
    bank.owner.set_records(BANK_DIRECTORY / "records.yaml")
    bank.as_person("h-alex").issue_mandate(load_example("mandate", id="anew", max_uses=2))


def write_full_history(temp_directory):
    """Write the full history and return the open scenario."""
    write_owner_key(temp_directory / "keys")
    bank = Scenario.bank(temp_directory / "bank", temp_directory / "keys")
    write_identity_entries(bank, temp_directory)
    bank.set_time("10:00")
    write_action_entries(bank)
    bank.set_time("11:00")
    write_memory_entries(bank, temp_directory)
    write_key_entries(bank)
    lose_entries(bank, temp_directory)
    reissue_authority(bank)
    bank.request_refund()
    bank.request_refund(request_id="last", mandate_id="anew", amount_cents=300)
    return bank


def store_history(directory):
    directory.mkdir()
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ.update(
            HOME=temp_directory, XDG_CONFIG_HOME=temp_directory, XDG_STATE_HOME=temp_directory
        )
        with write_full_history(Path(temp_directory)) as bank:
            bank.owner.export(directory / "export")
        for name in STORED_FILES:
            (directory / f"{name}.xz").write_bytes(
                lzma.compress((bank.directory / name).read_bytes())
            )


if __name__ == "__main__":
    store_history(Path(sys.argv[1]))
