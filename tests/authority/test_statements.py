import msgspec
import pytest
from msgspec import Raw
from msgspec.structs import replace

from attestory import Workspace
from attestory.authority.keys import generate_key
from attestory.authority.ledger_config import SetRecoveryKey
from attestory.authority.people import GrantRole
from attestory.authority.statement import encode_canonical, sign_act
from attestory.errors import BadInput, Conflict, NotAllowed, NotFound, Overtaken
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.operations import statements
from attestory.policy.records import SetRecords
from tests.policy_helpers import make_bank_policy, set_case

GRANT = GrantRole("h-sam", "owner")


def submit_envelope(bank, envelope):
    return bank.owner.call(statements.submit_statement, envelope)


def test_canonical_json_follows_rfc_8785():
    assert (
        encode_canonical({"😀": 1.0, "\ufb33": 1e-7, "a": 1})
        == '{"a":1,"😀":1,"\ufb33":1e-7}'.encode()
    )


def test_duplicate_statement_is_logged_once(bank):
    envelope = bank.owner.sign(GRANT)
    assert submit_envelope(bank, envelope) == submit_envelope(bank, envelope)
    bank.owner.revoke("h-sam", "owner")
    submit_envelope(bank, envelope)
    assert "owner" not in bank.as_person("h-sam").status().me.roles


def test_submit_rejects_altered_expired_stale_or_foreign_statement(bank):
    envelope, size = bank.owner.sign(GRANT), bank.owner.status().size
    altered = replace(
        envelope, statement=Raw(bytes(envelope.statement).replace(b"h-sam", b"h-lee"))
    )
    with pytest.raises(NotAllowed, match="signature"):
        submit_envelope(bank, altered)
    terms = bank.owner.call(statements.get_terms, GRANT.get_subject())
    with pytest.raises(NotAllowed, match="another ledger"):
        submit_envelope(
            bank, sign_act(GRANT, replace(terms, ledger="0" * 64), bank.get_key("h-root"))
        )
    with pytest.raises(NotAllowed, match="not that of h-root"):
        submit_envelope(bank, sign_act(GRANT, terms, bank.get_key("h-sam")))
    bank.owner.grant("h-sam", "auditor")
    with pytest.raises(Overtaken):
        submit_envelope(bank, envelope)
    expired_envelope = bank.owner.sign(GRANT)
    bank.advance_clock(minutes=11)
    with pytest.raises(Conflict, match="submitted by"):
        submit_envelope(bank, expired_envelope)
    assert bank.owner.status().size == size + 1


@pytest.mark.parametrize(
    "attempt",
    [
        lambda client: client.grant("h-sam", "owner"),
        lambda client: client.remove_person("h-lee"),
        lambda client: client.add_agent("new"),
        lambda client: client.rotate_token(REFUND_AGENT),
        lambda client: client.remove_agent(REFUND_AGENT),
        lambda client: client.set_policy(make_bank_policy()),
        lambda client: client.remove_records("case", ["case-77"], "bank-a"),
        lambda client: client.correct_clock("because"),
    ],
)
def test_act_requires_role(bank, attempt):
    for name in ("h-sam", "h-kim", "h-alex"):
        with pytest.raises(NotAllowed):
            attempt(bank.as_person(name))


def test_last_owner_is_retained_and_names_and_keys_are_unique(bank, tmp_path):
    for attempt in (
        lambda: bank.owner.remove_person("h-root"),
        lambda: bank.owner.revoke("h-root", "owner"),
    ):
        with pytest.raises(Conflict, match="last owner"):
            attempt()
    bank.owner.remove_person("h-lee")
    bank.owner.remove_agent(REFUND_AGENT)
    with pytest.raises(Conflict):
        bank.owner.add_person("h-lee", generate_key(tmp_path / "k").public, ["approver"])
    with pytest.raises(Conflict, match="h-sam"):
        bank.owner.add_person("twin", bank.get_key("h-sam").public, ["approver"])
    with pytest.raises(Conflict):
        bank.owner.add_agent(REFUND_AGENT)


def test_tenant_owner_is_limited_to_own_tenant(bank, tmp_path):
    tenant_owner = bank.add_person("h-bo", "owner", "operator", "records", tenants=["bank-b"])
    tenant_owner.add_agent("b-agent", "bank-b")
    for attempt in (
        lambda: tenant_owner.add_agent("a-agent", "bank-a"),
        lambda: tenant_owner.set_policy(make_bank_policy()),
        lambda: tenant_owner.add_person("h-wide", generate_key(tmp_path / "k").public, ["owner"]),
        lambda: tenant_owner.remove_records("case", ["case-77"], "bank-a"),
    ):
        with pytest.raises(NotAllowed):
            attempt()
    with pytest.raises(NotFound):
        tenant_owner.revoke_mandate("mandate-101")
    with pytest.raises(NotFound):
        tenant_owner.remove_agent(REFUND_AGENT)


def test_recovery_key_can_only_appoint_owner(bank, tmp_path):
    key = generate_key(tmp_path / "recovery")
    bank.owner.submit(SetRecoveryKey(key.public))
    recovery = bank.owner.acting_as(key)
    with pytest.raises(NotAllowed):
        recovery.grant("h-kim", "approver")
    with pytest.raises(NotAllowed):
        recovery.add_agent("new")
    recovery.grant("h-kim", "owner")
    bank.as_person("h-kim").remove_person("h-root")
    assert bank.as_person("h-kim").verify().state == "verified"


def test_records_with_floats_and_nulls_verify_after_reopen(bank):
    set_case(bank, score=0.25, whole=1.0, note=None, tags=["a"], owner={"name": "é😀"})
    assert bank.request_refund().permitted
    bank.close()
    with Workspace.open(bank.directory, embed=True) as reopened:
        assert reopened.status().trust == "verified"
        assert reopened.records()[0].fields["score"] == 0.25


def test_set_records_rejects_secret_and_type_mismatch(bank):
    with pytest.raises(BadInput, match="password is a secret"):
        set_case(bank, password="x")
    with pytest.raises(BadInput, match="customer_id has the type integer"):
        set_case(bank, customer_id=9)
    with pytest.raises(BadInput, match="tenant"):
        bank.owner.submit(SetRecords("bank-a", "case", {"c": {"tenant": "bank-b"}}))


def test_submit_rejects_non_canonical_statement(bank):
    from base64 import b64encode

    from attestory.authority.statement import SIGNATURE_PREFIX, Envelope

    non_canonical = msgspec.json.format(bytes(bank.owner.sign(GRANT).statement), indent=0)
    signature = b64encode(bank.get_key("h-root").sign(SIGNATURE_PREFIX + non_canonical)).decode()
    with pytest.raises(BadInput, match="RFC 8785"):
        submit_envelope(bank, Envelope(Raw(non_canonical), signature))
