import json

import pytest

from attestory.authority.keys import generate_key
from attestory.authority.mandates import read_mandate
from attestory.errors import BadInput, Conflict, NotAllowed, NotFound
from attestory.fixtures.scenario import load_example
from tests.policy_helpers import make_bank_policy


def test_issue_mandate_requires_delegating_role_and_matching_human_id(bank):
    with pytest.raises(NotAllowed, match="refund-manager"):
        bank.owner.issue_mandate(load_example("mandate", id="m", human_id=...))
    with pytest.raises(NotAllowed, match="human_id"):
        bank.owner.issue_mandate(load_example("mandate", id="m"))
    with pytest.raises(NotAllowed):
        bank.as_person("h-alex").issue_mandate(
            load_example("mandate", id="m", actions=["refund.*"])
        )


def test_issue_mandate_requires_fully_delegated_pattern(bank):
    bank.owner.set_policy(make_bank_policy(delegation={"refund-manager": ["refund.*"]}))
    alex = bank.as_person("h-alex")
    alex.issue_mandate(load_example("mandate", id="m", actions=["refund.cr*"]))
    assert bank.request_refund(mandate_id="m").permitted
    with pytest.raises(NotAllowed):
        alex.issue_mandate(load_example("mandate", id="wide", actions=["*"]))


def test_issue_mandate_rejects_duplicate_id(bank):
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    with pytest.raises(Conflict):
        bank.as_person("h-alex").issue_mandate(load_example("mandate"))


def test_mandate_times_require_time_zone(bank, tmp_path):
    bank.as_person("h-alex").issue_mandate(
        load_example("mandate", id="m", not_before="2026-11-04T13:00:00+01:00")
    )
    bank.set_time("11:59:59")
    assert bank.request_refund(mandate_id="m").reason == "MANDATE_OUTSIDE_VALIDITY"
    bank.set_time("12:00")
    assert bank.request_refund(mandate_id="m").permitted
    file = tmp_path / "m.json"
    file.write_text(json.dumps(load_example("mandate", id="n", expires_at="2030-01-01T00:00:00")))
    with pytest.raises(BadInput, match=r"m\.json: expires_at: .*zone"):
        bank.as_person("h-alex").issue_mandate(file)


def test_revoke_mandate_requires_issuer_or_operator_and_known_id(bank):
    with pytest.raises(NotAllowed):
        bank.as_person("h-sam").revoke_mandate("mandate-101")
    with pytest.raises(NotFound, match="did you mean mandate-101"):
        bank.owner.revoke_mandate("mandate-1O1")
    bank.owner.revoke_mandate("mandate-101")
    assert bank.request_refund().reason == "REVOKED_MANDATE"


def test_replace_key_invalidates_signed_mandates(bank, tmp_path):
    offline = bank.as_person("h-alex").sign_mandate(load_example("mandate", id="offline"))
    bank.owner.replace_key("h-alex", generate_key(tmp_path / "new").public)
    assert bank.request_refund().reason == "ISSUER_NOT_AUTHORIZED"
    assert bank.request_refund(mandate_id=..., mandate=offline).reason == "ISSUER_NOT_AUTHORIZED"


def test_offline_mandate_is_logged_once_at_first_valid_use(bank):
    inline_mandate = {
        "mandate_id": ...,
        "mandate": bank.as_person("h-alex").sign_mandate(load_example("mandate", id="o")),
    }
    assert bank.request_refund(**inline_mandate, currency="EUR").reason == "CURRENCY_MISMATCH"
    assert [row.id for row in bank.owner.mandates()] == ["mandate-101"]
    bank.advance_clock(days=30)
    held = bank.request_refund(**inline_mandate, amount_cents=46_000)
    assert held.hold == held.seq
    assert bank.request_refund(**inline_mandate).permitted
    assert bank.owner.timeline("type:mandate.issue mandate:o").total == 1
    assert bank.owner.verify().state == "verified"


def test_unlogged_mandate_revocation_requires_issuer_or_operator(bank):
    alex = bank.as_person("h-alex")
    first, second = (alex.sign_mandate(load_example("mandate", id=name)) for name in ("a", "b"))
    alex.revoke_mandate("a")
    with pytest.raises(NotAllowed, match="its issuer or an operator"):
        bank.add_person("h-bo", "owner").revoke_mandate("c", unlogged=True)
    bank.add_person("h-cy", "refund-manager").revoke_mandate("b", unlogged=True)
    assert bank.request_refund(mandate_id=..., mandate=first).reason == "REVOKED_MANDATE"
    assert bank.request_refund(mandate_id=..., mandate=second).permitted


@pytest.mark.parametrize(
    "inline_mandate", [{}, {"statement": 1, "signature": 2}, {"statement": {}, "signature": "é"}]
)
def test_malformed_inline_mandate_is_denied(bank, inline_mandate):
    assert (
        bank.request_refund(mandate_id=..., mandate=inline_mandate).reason
        == "INVALID_MANDATE_SIGNATURE"
    )


def test_issuer_without_role_can_revoke_offline_mandate(bank):
    inline_mandate = bank.as_person("h-alex").sign_mandate(load_example("mandate", id="offline"))
    bank.owner.revoke("h-alex", "refund-manager")
    bank.as_person("h-alex").revoke_mandate("offline")
    bank.owner.grant("h-alex", "refund-manager")
    assert bank.request_refund(mandate_id=..., mandate=inline_mandate).reason == "REVOKED_MANDATE"


@pytest.mark.parametrize(
    ("field", "raw_value", "message"),
    [
        ("not_before", "20270101", "zone"),
        ("expires_at", "202611040800", "zone"),
        ("expires_at", '"9999-12-31T23:59:59-05:00"', "year"),
        ("max_amount_cents", "500.00", "whole cents"),
    ],
)
@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_read_mandate_rejects_ambiguous_value(tmp_path, field, raw_value, message, suffix):
    text = json.dumps(load_example("mandate", **{field: "?"})).replace('"?"', raw_value)
    file = tmp_path / f"m.{suffix}"
    file.write_text(text if suffix == "json" else f"# a mandate\n{text}")
    with pytest.raises(BadInput, match=f"{field}: .*{message}"):
        read_mandate(file)


def test_read_mandate_rejects_blank_limit_with_quoted_key(tmp_path):
    fields = load_example("mandate").items()
    lines = [f'"{name}": {json.dumps(value)}' for name, value in fields]
    (tmp_path / "m.yaml").write_text("\n".join([*lines, '"max_uses":']))
    with pytest.raises(BadInput, match="max_uses: it has no value"):
        read_mandate(tmp_path / "m.yaml")
