"""No interface writes a secret to the workspace, and masking changes no verdict for the better."""

import json
import logging
import re

import pytest

from attestory.authority.agents import GrantAgent
from attestory.authority.mandates import RevokeMandate
from attestory.authority.statement import sign_act
from attestory.errors import BadInput, describe_exception
from attestory.masking.log_formatter import MaskingFormatter
from attestory.operations import statements
from tests.memory.helpers import SALES, make_batch, make_note, propose_notes
from tests.policy_helpers import make_bank_policy, set_case

SECRET = "Xk29fLq07v"
URL = f"postgres://app:{SECRET}@db.example/orders"


def assert_no_secret_in_workspace(bank):
    assert bank.owner.replay().differing == 0
    bank.close()
    for path in bank.directory.iterdir():
        assert SECRET.encode() not in path.read_bytes()


def set_note_rule(bank, pattern, **changes):
    rule = (
        '@id("NOTE") forbid (principal, action, resource) '
        f'when {{ context.request has note && context.request.note like "{pattern}" }};'
    )
    fields = make_bank_policy().actions["refund.create"].fields | {"note": "string"}
    bank.owner.set_policy(make_bank_policy(more_rules=rule, action={"fields": fields}, **changes))


def get_logged_request(bank, verdict):
    return json.loads(bank.owner.explain(f"@{verdict.seq}").line)["body"]["request"]


def test_gate_masks_text_in_permits_holds_and_denials(bank):
    for amount_cents in (100, 46_000, 90_000):
        verdict = bank.request_refund(
            amount_cents=amount_cents,
            database_url=URL,
            token_count=512,
            arguments={"argv": ["az", "login", "-p", SECRET], "script": f"{'x ' * 2000}{URL}"},
        )
        request = get_logged_request(bank, verdict)
        assert re.fullmatch(
            r"postgres://app:\[secret:\w{32}]@db.example/orders", request["database_url"]
        )
        assert request["token_count"] == 512
    assert_no_secret_in_workspace(bank)


def test_rule_reads_field_that_only_describes_a_secret(bank):
    rule = '@id("TOKENS") forbid (principal, action, resource) '
    rule += "when { context.request.token_count > 500 };"
    fields = make_bank_policy().actions["refund.create"].fields | {"token_count": "integer"}
    bank.owner.set_policy(make_bank_policy(more_rules=rule, action={"fields": fields}))
    assert bank.request_refund(token_count=512).reason == "TOKENS"
    assert bank.request_refund(token_count=12).permitted


def test_approval_binds_masked_secret(bank):
    held = bank.request_refund(amount_cents=46_000, note=URL)
    bank.as_person("h-sam").approve(held.hold, "Checked")
    assert bank.request_refund(amount_cents=46_000, note=URL.replace("Xk", "Yk")).decision == "HOLD"
    assert bank.request_refund(amount_cents=46_000, note=URL).reason == "APPROVED"
    assert_no_secret_in_workspace(bank)


def test_forbid_that_matches_only_the_secret_denies(bank):
    set_note_rule(bank, "*:Xk29*")
    verdict = bank.request_refund(note=URL)
    assert (verdict.decision, verdict.reason) == ("DENY", "NOTE")
    assert bank.request_refund(note=URL.replace("Xk", "Yk")).permitted
    assert bank.owner.replay(policy=make_bank_policy()).unknown == 1
    assert_no_secret_in_workspace(bank)


@pytest.mark.parametrize("pattern", ["*:Xk29*", "*[secret:*"])
def test_hold_rule_that_matches_one_form_needs_its_quorum(bank, pattern):
    set_note_rule(bank, pattern, holds={"NOTE": {"quorum": 2}, "LARGE_REFUND": {}})
    request = {"note": URL, "attachment": "x " * 2000}
    held = bank.request_refund(**request)
    assert get_logged_request(bank, held)["attachment"] == request["attachment"]
    bank.as_person("h-sam").approve(held.hold, "Checked")
    assert bank.request_refund(**request).decision == "HOLD"
    bank.as_person("h-lee").approve(held.hold, "Checked")
    assert bank.request_refund(**request).reason == "APPROVED"
    assert_no_secret_in_workspace(bank)


def test_outcomes_and_reasons_are_masked(bank):
    permit, held = bank.request_refund(request_id="r"), bank.request_refund(amount_cents=46_000)
    assert "db.example" in bank.as_agent().outcome("r", "failed", f"Cannot reach {URL}").summary
    bank.as_person("h-sam").reject(held.hold, f"Do not use {URL}")
    bank.as_person("h-alex").release(permit.seq, f"The password is {SECRET}")
    bank.as_person("h-alex").revoke_mandate("mandate-101", f"It leaked {URL}")
    assert_no_secret_in_workspace(bank)


def test_server_refuses_signed_reason_with_secret(bank, monkeypatch):
    monkeypatch.setattr("attestory.authority.statement.mask_free_text", lambda act: act)
    owner = bank.owner
    act = RevokeMandate("mandate-101", URL)
    terms = bank.as_person("h-alex").call(statements.get_terms, act.get_subject())
    with pytest.raises(BadInput, match="reason contains a secret"):
        owner.call(statements.submit_statement, sign_act(act, terms, bank.get_key("h-alex")))
    assert_no_secret_in_workspace(bank)


def test_record_with_secret_is_refused(bank):
    with pytest.raises(BadInput, match="contains a secret"):
        set_case(bank, note=URL)
    assert_no_secret_in_workspace(bank)


def test_memory_items_are_masked(bank):
    bank.owner.set_schema(SALES / "schema.yaml")
    agent = bank.add_agent("scout", "default")
    bank.owner.submit(GrantAgent("scout", "memory"))
    bank.owner.propose(make_batch(companies=["Globex"]))
    for tag, writer in (("by-person", bank.owner), ("by-agent", agent)):
        result = propose_notes(writer, make_note(tag, f"They use {URL}"), source=URL)
        assert "secret_masked" in [finding.check for finding in result.findings]
    assert propose_notes(agent, make_note(URL)).action == "blocked"
    assert len(bank.owner.recall("db.example").beliefs) == 2
    assert_no_secret_in_workspace(bank)


def test_error_messages_omit_secrets():
    assert str(BadInput(f"cannot read {URL}")).endswith("app:[secret]@db.example/orders")
    with pytest.raises(KeyError) as raised:
        {}[SECRET]
    assert describe_exception(raised.value).startswith("unexpected KeyError in tests.masking")
    exc_info = (KeyError, raised.value, raised.tb)
    record = logging.LogRecord("n", logging.ERROR, "", 0, "%s failed", (URL,), exc_info)
    for text in (describe_exception(raised.value), MaskingFormatter().format(record)):
        assert "KeyError" in text
        assert SECRET not in text
