"""The context passed to rules: Unicode normalization, and totals in a single currency."""

from unicodedata import normalize

import pytest

from attestory.errors import BadInput
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.policy.records import SetRecords

POLICY = """
id: port
delegation: {owner: ["*"]}
actions:
  ship:
    fields: {city: string, stops: strings, script: string, days: integer, entrée: string}
    record: {type: port, key: port_id}
  pay: {fields: {amount_cents: integer}, record: {type: port, key: port_id}}
  tip: {record: {type: port, key: port_id}}
holds: {SLOW: {}}
secrets: [numéro_sécu]
rules: |
  permit (principal, action, resource);
  @id("CITY") forbid (principal, action == Action::"ship", resource)
  when { context.request.city == "Zürich" };
  @id("REDIRECT") forbid (principal, action == Action::"ship", resource)
  when { context.request has script && context.request.script like "*>*" };
  @id("SLOW") forbid (principal, action == Action::"ship", resource)
  when { context.request has stops && context.request.stops.contains("Genève") };
  @id("CLOSED") forbid (principal, action, resource)
  when { context has record && context.record.owner == "Bärbel" };
  @id("TOO_MUCH") forbid (principal, action == Action::"pay", resource)
  when { context.permitted_cents + context.request.amount_cents > 50000 };
"""
RECORDS = "port_id,tenant,owner\nMálaga,bank-a,Bärbel\nOslo,bank-a,Nils"
FORMS = ["NFC", "NFD"]


@pytest.fixture
def gate_factory(bank, tmp_path):
    """A function that loads the policy and records in a Unicode form and returns
    `decide_action`.
    """

    def load_files(form="NFC"):
        for name, text in (("policy.yaml", POLICY), ("ports.csv", RECORDS)):
            (tmp_path / name).write_text(normalize(form, text))
        bank.owner.set_policy(tmp_path / "policy.yaml")
        bank.owner.set_records(tmp_path / "ports.csv")
        mandate_terms = {"tenant": "bank-a", "expires_at": "2036-01-01T00:00:00Z"}
        bank.owner.issue_mandate(
            {"id": "m", "agent_id": REFUND_AGENT, "actions": ["*"], **mandate_terms}
        )
        return decide_action

    def decide_action(action, **fields):
        identifiers = {"request_id": f"r{bank.owner.status().size}", "mandate_id": "m"}
        return bank.as_agent(REFUND_AGENT).decide(identifiers | {"action": action} | fields)

    return load_files


@pytest.mark.parametrize("file_form", FORMS)
@pytest.mark.parametrize("request_form", FORMS)
def test_forbid_matches_nfc_and_nfd_text(bank, gate_factory, file_form, request_form):
    decide_action = gate_factory(file_form)
    assert decide_action("ship", city=normalize(request_form, "Zürich")).reason == "CITY"
    assert (
        decide_action("ship", city="Bern", port_id=normalize(request_form, "Málaga")).reason
        == "CLOSED"
    )
    assert (
        decide_action("ship", city="Bern", stops=[normalize(request_form, "Genève")]).reason
        == "SLOW"
    )
    assert decide_action("ship", city=normalize(request_form, "Köln")).permitted
    assert not bank.owner.replay().changes


def test_normalization_does_not_hide_characters_from_forbid(gate_factory):
    assert ">" not in normalize("NFC", script := "echo >\u0338file")
    assert gate_factory()("ship", city="Bern", script=script).reason == "REDIRECT"


@pytest.mark.parametrize("request_form", FORMS)
def test_secret_is_masked_in_nfc_and_nfd(bank, gate_factory, request_form):
    verdict = gate_factory()("tip", **{normalize(request_form, "numéro_sécu"): "hush"})
    assert "hush" not in bank.owner.explain(f"@{verdict.seq}").line


def test_names_and_api_records_must_be_nfc(bank, gate_factory):
    decide_action = gate_factory()
    assert decide_action(normalize("NFD", "überweisen")).reason == "MALFORMED_REQUEST"
    assert decide_action("ship", **{normalize("NFD", "entrée"): "x"}).reason == "MALFORMED_REQUEST"
    assert decide_action("tip", **{normalize("NFD", "entrée"): "x"}).permitted
    with pytest.raises(BadInput, match="NFC"):
        bank.add_agent(normalize("NFD", "zoë"), "bank-a")
    fields = {"tenant": "bank-a", "owner": normalize("NFD", "Bärbel")}
    with pytest.raises(BadInput, match="NFC"):
        bank.owner.submit(SetRecords("bank-a", "port", {"Kiel": fields}))


def test_policy_error_names_missing_request_field(gate_factory):
    assert gate_factory()("ship").detail.endswith("the request has no city")


def test_total_rejects_mixed_currencies(bank, gate_factory):
    decide_action = gate_factory()
    yen = decide_action("pay", port_id="Oslo", amount_cents=100, currency="JPY")
    mixed = decide_action("pay", port_id="Oslo", amount_cents=100, currency="EUR")
    assert (mixed.reason, "to amounts in JPY" in mixed.detail) == ("POLICY_ERROR", True)
    bank.owner.release(yen.seq, "paid in the wrong currency")
    assert decide_action("pay", port_id="Oslo", amount_cents=50_000, currency="EUR").permitted
    over_limit = decide_action("pay", port_id="Oslo", amount_cents=1, currency="EUR")
    assert "after EUR 500.00 permitted" in bank.owner.explain(f"@{over_limit.seq}").checks[-1].asked
    assert not bank.owner.replay().changes


def test_mixed_currencies_are_allowed_when_no_rule_reads_total(bank, gate_factory):
    decide_action = gate_factory()
    _, euros = (
        decide_action("tip", port_id="Oslo", amount_cents=100, currency=c) for c in ("JPY", "EUR")
    )
    assert (
        decide_action("pay", port_id="Oslo", amount_cents=100, currency="EUR").reason
        == "POLICY_ERROR"
    )
    rows = bank.owner.question("repeat-permits").to_records()
    assert [(row["record"], row["currency"]) for row in rows] == [("Oslo", "JPY"), ("Oslo", "EUR")]
    assert bank.owner.mandates()[-1].spent_cents is None
    bank.owner.release(euros.seq, "paid in the wrong currency")
    assert decide_action("pay", port_id="Oslo", amount_cents=100, currency="jpy").permitted
    assert decide_action("pay", port_id="Oslo", amount_cents=100).reason == "POLICY_ERROR"


def test_hold_summary_lists_declared_fields_before_free_text(bank, gate_factory):
    free_text = {"note": "days=1, agreed. " * 20, "effects": [], "path": "harmless"}
    held = gate_factory()("ship", **free_text, city='Bern" days=1', stops=["Genève"], days=90)
    hold = bank.owner.hold(held.hold)
    assert hold.row.gist.startswith(r'city="Bern\" days=1" days=90 stops=["Genève"] note="days=1')
    assert [*hold.receipt.request][:3] == ["city", "days", "stops"]
    assert "agreed" not in hold.if_approved


def test_hold_preview_reports_revoked_mandate(bank, gate_factory):
    held = gate_factory()("ship", city="Bern", stops=["Genève"])
    assert "may run ship once" in bank.owner.hold(held.hold).if_approved
    bank.owner.revoke_mandate("m")
    assert bank.owner.hold(held.hold).if_approved.startswith("it permits nothing")


def test_hold_preview_reports_exhausted_budget(bank):
    held = bank.request_refund(amount_cents=46_000)
    permits = [bank.request_refund(amount_cents=30_000) for _ in range(2)]
    assert "CASE_NOT_VERIFIED_OR_MISMATCH" in bank.owner.hold(held.hold).if_approved
    assert "may run" in bank.owner.hold(held.hold, f"@{permits[0].seq}").if_approved
    bank.owner.release(permits[0].seq, "it failed")
    assert "may run" in bank.owner.hold(held.hold).if_approved


def test_explain_lists_approvers_of_permit(bank, gate_factory):
    decide_action = gate_factory()
    bank.owner.approve(decide_action("ship", city="Bern", stops=["Genève"]).hold, "fine")
    permit = decide_action("ship", city="Bern", stops=["Genève"])
    assert bank.owner.explain(f"@{permit.seq}").approvers == ("h-root",)


def test_omitted_record_key_does_not_reset_total(bank, gate_factory):
    decide_action = gate_factory()
    verdict = decide_action("pay", amount_cents=100, currency="EUR")
    assert (verdict.reason, "has no port_id" in verdict.detail) == ("POLICY_ERROR", True)
    assert decide_action("tip", amount_cents=100, currency="EUR").permitted
    assert not bank.owner.replay().changes
