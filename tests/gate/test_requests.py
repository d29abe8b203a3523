import json

import pytest

from attestory.errors import Conflict, NotAllowed, NotFound, Unauthenticated
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from tests.policy_helpers import make_bank_policy, set_case

FORBID = '@id("{}") forbid (principal, action, resource) when {{ {} }};'


def get_receipt_body(bank, verdict):
    return json.loads(bank.owner.explain(f"@{verdict.seq}").line)["body"]


def test_receipt_records_all_verdict_inputs(bank):
    receipt = get_receipt_body(bank, bank.request_refund())
    assert receipt["mandate_sha256"] == bank.owner.mandates()[0].sha256
    assert receipt["policy_sha256"] == bank.owner.policy().sha256
    assert receipt["record"] == {"type": "case", "key": "case-77", "version": 7}
    assert receipt["controls"] == ["CTRL-AUTH-01", "CTRL-EVID-02"]
    assert (receipt["risk"], receipt["gate"], receipt["human_id"]) == (
        "financial-loss",
        2,
        "h-alex",
    )
    bank.owner.revoke("h-lee", "approver")
    assert (
        get_receipt_body(bank, bank.request_refund())["revocation_revision"]
        == receipt["revocation_revision"] + 1
    )


@pytest.mark.parametrize(
    "body",
    [
        '{"amount":', "null", "[]", "", '"text"', "{}", "[" * 100_000,
        '{"a":NaN}', '{"a":"\\ud800"}',
        '{"a":1e999}', '{"a":' + "9" * 5000 + "}",
        json.dumps(load_example("request"))[:-1] + ', "amount_cents": 1}',
        json.dumps(load_example("request"))[:-1] + ', "x": "\\u0022\\u0022", "amount_cents": 1}',
        json.dumps(load_example("request", deep=json.loads("[" * 70 + "]" * 70))),
        json.dumps(load_example("request", request_id="two\nlines")),
        json.dumps(load_example("request", customer_id=9)),
        json.dumps(load_example("request", case_id=["case-77"])),
        json.dumps(load_example("request", amount_cents=2**53)),
        json.dumps(load_example("request", relies_on="a:b")),
        json.dumps(load_example("request", customer_id="x" * 4 * 2**20)),
    ],
    ids=lambda body: body[:12] + body[-22:],
)  # fmt: skip
def test_malformed_body_is_denied_with_receipt(bank, body):
    verdict = bank.as_agent().decide(body)
    assert (verdict.decision, verdict.reason, verdict.seq) == ("DENY", "MALFORMED_REQUEST", 9)
    assert bank.owner.explain("@9").checks[-1].result == "failed"


def test_request_id_is_consumed_only_by_permit_per_agent(bank):
    assert bank.request_refund(request_id="r", currency="EUR").reason == "CURRENCY_MISMATCH"
    permit = bank.request_refund(request_id="r")
    replay = bank.request_refund(request_id="r", amount_cents=1)
    assert (replay.reason, replay.first_receipt) == ("REPLAYED_REQUEST", permit.seq)
    other = bank.add_agent("other", "bank-a")
    bank.as_person("h-alex").issue_mandate(load_example("mandate", id="m2", agent_id="other"))
    assert other.decide(load_example("request", request_id="r", mandate_id="m2")).permitted


def test_request_ids_and_budgets_persist_across_restart(bank):
    assert bank.request_refund(request_id="r").permitted
    assert bank.request_refund().permitted
    bank.close()
    bank.open()
    assert bank.request_refund(request_id="r").reason == "REPLAYED_REQUEST"
    assert bank.request_refund(amount_cents=16_001).reason == "CASE_NOT_VERIFIED_OR_MISMATCH"
    assert bank.request_refund(amount_cents=16_000).permitted


def test_record_total_persists_across_versions(bank):
    assert bank.request_refund().permitted
    set_case(bank, max_refund_cents=50_000)
    assert bank.request_refund(amount_cents=8_001).decision == "DENY"
    assert bank.request_refund(amount_cents=8_000).permitted


def test_request_without_mandate_id_selects_mandate(bank):
    assert bank.request_refund(mandate_id=...).permitted
    assert bank.request_refund(mandate_id=..., action="wire.send").reason == "UNKNOWN_MANDATE"
    bank.as_person("h-alex").issue_mandate(load_example("mandate", id="second"))
    assert bank.request_refund(mandate_id=...).permitted
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    assert get_receipt_body(bank, bank.request_refund(mandate_id=...))["mandate_id"] == "second"
    bank.as_person("h-alex").revoke_mandate("second")
    assert bank.request_refund(mandate_id=...).reason == "REVOKED_MANDATE"


def test_money_limit_requires_amount_and_currency(bank):
    assert bank.request_refund(amount_cents=...).reason == "AMOUNT_OUT_OF_SCOPE"
    assert bank.request_refund(currency=...).reason == "CURRENCY_MISMATCH"


def test_only_release_restores_budget(bank):
    alex = bank.as_person("h-alex")
    alex.issue_mandate(load_example("mandate", id="once", max_uses=1))
    permit = bank.request_refund(mandate_id="once", request_id="r")
    bank.as_agent().outcome("r", "failed")
    assert bank.request_refund(mandate_id="once").reason == "BUDGET_EXHAUSTED"
    with pytest.raises(NotAllowed):
        bank.as_person("h-sam").release(permit.seq, "it failed")
    alex.release(permit.seq, "it failed")
    with pytest.raises(Conflict):
        alex.release(permit.seq, "again")
    assert bank.request_refund(mandate_id="once", request_id="r").reason == "REPLAYED_REQUEST"
    assert bank.request_refund(mandate_id="once", amount_cents=45_000).permitted
    assert bank.request_refund(amount_cents=45_000).permitted
    [single_use_mandate] = [row for row in bank.owner.mandates() if row.id == "once"]
    assert (single_use_mandate.uses, single_use_mandate.spent_cents) == (1, 45_000)


def test_outcome_requires_agents_own_permit(bank):
    bank.request_refund(request_id="denied", currency="EUR")
    bank.request_refund(request_id="r")
    with pytest.raises(NotFound):
        bank.as_agent().outcome("denied", "succeeded")
    with pytest.raises(NotFound):
        bank.add_agent("other", "bank-a").outcome("r", "succeeded")
    with pytest.raises(Unauthenticated):
        bank.owner.outcome("r", "succeeded")
    bank.as_agent().outcome("r", "succeeded")
    assert bank.owner.explain("r").outcome == "succeeded"


def test_rotated_or_removed_token_is_denied_immediately(bank):
    old = bank.as_agent()
    bank.tokens[REFUND_AGENT] = bank.owner.rotate_token(REFUND_AGENT)
    assert old.decide(load_example("request")).reason == "UNKNOWN_WORKLOAD"
    assert bank.request_refund().permitted
    bank.owner.remove_agent(REFUND_AGENT)
    assert bank.request_refund().reason == "UNKNOWN_WORKLOAD"


def test_secrets_are_absent_from_workspace_and_export(bank, tmp_path):
    bank.owner.set_policy(make_bank_policy(secrets=["iban"]))
    secrets = {
        "api_key": "plain-1",
        "IBAN": "plain-2",
        "options": {
            "headers": [{"name": "Authorization", "value": "plain-3"}],
            "dbPassword": "plain-4",
        },
    }
    for changes in ({}, {"amount_cents": 46_000}, {"amount_cents": "bad"}, {}):
        verdict = bank.request_refund(**secrets, **changes, max_tokens=7)
    bank.as_agent().decide('{"api_key": "plain-5"')
    bank.owner.acting_as(token="att_unknown").decide(load_example("request", note="plain-6"))
    assert get_receipt_body(bank, verdict)["request"]["max_tokens"] == 7
    bank.owner.export(tmp_path / "export")
    bank.close()
    for file in [*bank.directory.iterdir(), *(tmp_path / "export").iterdir()]:
        assert b"plain-" not in file.read_bytes()
        assert bank.tokens[REFUND_AGENT].encode() not in file.read_bytes()


def test_long_value_is_stored_only_for_holds(bank):
    text = "x" * 500_000
    permitted = get_receipt_body(
        bank, bank.request_refund(file={"path": "a.txt", "content": text}, ratio=0.5, none=None)
    )
    assert permitted["request"]["file"]["path"] == "a.txt"
    assert permitted["request"]["file"]["content"]["length"] == len(text)
    assert (
        get_receipt_body(bank, bank.request_refund(amount_cents=46_000, content=text))["request"][
            "content"
        ]
        == text
    )


def test_rule_evaluation_error_denies(bank):
    rule = FORBID.format("RISKY", "context.request.risky")
    field_types = make_bank_policy().actions["refund.create"].fields | {"risky": "boolean"}
    bank.owner.set_policy(make_bank_policy(more_rules=rule, action={"fields": field_types}))
    assert bank.request_refund(risky=False, amount_cents=1).permitted
    missing = bank.request_refund(amount_cents=1)
    assert missing.reason == "POLICY_ERROR"
    assert "RISKY" in missing.detail
    assert bank.request_refund(risky="true").reason == "MALFORMED_REQUEST"
    assert (
        bank.request_refund(risky={"__entity": {"type": "A", "id": "b"}}).reason
        == "MALFORMED_REQUEST"
    )
    assert bank.request_refund(risky=True).reason == "RISKY"


def test_record_field_type_mismatch_denies(bank):
    set_case(bank, frozen="true")
    rule = FORBID.format("FROZEN", "context has record && context.record.frozen == true")
    bank.owner.set_policy(make_bank_policy(more_rules=rule))
    verdict = bank.request_refund()
    assert verdict.reason == "POLICY_ERROR"
    assert "frozen" in verdict.detail


def test_hold_rule_does_not_mask_missing_permit(bank):
    bank.as_person("h-alex").issue_mandate(load_example("mandate", id="any", purpose=...))
    verdict = bank.request_refund(mandate_id="any", purpose="gift", amount_cents=46_000)
    assert (verdict.decision, verdict.reason) == ("DENY", "NOT_PERMITTED_BY_POLICY")


def test_relies_on_does_not_affect_verdict(bank):
    verdict = bank.request_refund(relies_on=["entity:Nobody"])
    assert verdict.permitted
    assert get_receipt_body(bank, verdict)["request"]["relies_on"] == ["entity:Nobody"]


@pytest.mark.parametrize(
    "pair",
    [
        {"name": "DB_PASSWORD", "value": "plain"},
        {"arg_key": "api_key", "arg_value": "plain"},
        {"env": [{"Name": "GITHUB_TOKEN", "Value": "plain"}]},
        {"env": [{"ParameterKey": "DBPassword", "ParameterValue": "plain"}]},
        {"env": {"name": "Billing", "key": "STRIPE_SECRET", "value": "plain"}},
        {"headers": [["Accept", "text/html"], ["Authorization", "plain"]]},
    ],
    ids=str,
)
def test_secret_in_key_value_pair_is_always_masked(bank, pair):
    for _ in range(2):
        verdict = bank.as_agent().decide(load_example("request") | pair)
        assert "plain" not in json.dumps(get_receipt_body(bank, verdict))


def test_non_secret_key_value_pair_is_stored(bank):
    fields = {"key": "REGION", "value": "eu", "columns": ["token", "owner"], "rows": [["a", "b"]]}
    assert (
        get_receipt_body(bank, bank.request_refund(**fields))["request"].items() >= fields.items()
    )


def test_inline_mandate_is_accepted_when_signature_is_secret_name(bank):
    bank.owner.set_policy(make_bank_policy(secrets=["signature", "key"]))
    inline_mandate = bank.as_person("h-alex").sign_mandate(load_example("mandate", id="offline"))
    verdict = bank.request_refund(mandate_id=..., mandate=inline_mandate, signature="plain")
    assert verdict.permitted
    forged = bank.request_refund(mandate={"statement": {"password": "plain"}, "signature": ""})
    assert "plain" not in json.dumps(
        [get_receipt_body(bank, verdict), get_receipt_body(bank, forged)]
    )


@pytest.mark.parametrize(
    ("field", "key"),
    [("agent_id", REFUND_AGENT), ("tenant", "bank-a"), ("mandate_id", "mandate-101")],
)
def test_record_lookup_uses_derived_key_omitted_from_request(bank, field, key):
    rules = (
        "permit (principal, action, resource);"
        + FORBID.format("CAP", "context.permitted_cents + context.request.amount_cents > 90000")
        + FORBID.format("LARGE_REFUND", "context has record && context.record.watched")
    )
    lookup = {"record": {"type": "case", "key": field}}
    bank.owner.set_policy(make_bank_policy(rules=rules, action=lookup))
    assert bank.request_refund(**{field: ...}).permitted
    set_case(bank, key, watched=True)
    held = bank.request_refund(**{field: ...})
    assert [(row.id, row.stale) for row in bank.owner.queue().holds] == [(held.hold, False)]
    bank.as_person("h-sam").approve(held.hold, "yes")
    assert bank.request_refund(**{field: ...}).reason == "APPROVED"
    assert bank.request_refund(**{field: ...}).reason == "CAP"
    assert bank.owner.replay().differing == 0
