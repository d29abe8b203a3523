"""Correctness of filters, previews, comparisons and questions."""

import shutil
from datetime import timedelta

import pytest
import yaml

from attestory.authority.agents import GrantAgent, RemoveAgent, RevokeGrant, RotateToken
from attestory.authority.keys import Key, generate_key
from attestory.errors import BadInput, KeyLocked
from attestory.fixtures.scenario import BANK_DIRECTORY, REFUND_AGENT, load_example
from attestory.timestamps import format_duration
from attestory_console.cli import session
from tests.cli.test_onboarding import server_url  # noqa: F401
from tests.memory.conftest import scout  # noqa: F401
from tests.memory.helpers import SALES, make_note, propose_notes

UNMAPPED = {"topic": ..., "unmapped_gap": "data-residency", "unmapped_reason": "none fits"}
SECOND_RULE = """
  @id("SECOND_RULE")
  forbid (principal, action == Action::"refund.create", resource)
  when { context.request.amount_cents > 48000 };
"""


def write_policy(directory, *replacements, extra_rules=""):
    text = (BANK_DIRECTORY / "policy.yaml").read_text()
    for old, new in replacements:
        text = text.replace(old, new)
    (path := directory / "policy.yaml").write_text(text + extra_rules)
    return path


def set_two_rule_policy(bank, directory):
    declaration = ("holds:\n", "holds:\n  SECOND_RULE: {role: approver, quorum: 2, expires: 72h}\n")
    bank.owner.set_policy(write_policy(directory, declaration, extra_rules=SECOND_RULE))


@pytest.fixture
def collision_hold(scout):  # noqa: F811
    propose_notes(scout, make_note("n", "First."))
    return propose_notes(scout, make_note("n", "Second.")).hold


@pytest.fixture
def request_payment(bank, tmp_path):
    """Requests a payment in any currency. One above 50,000 minor units is held."""
    (tmp_path / "pay.yaml").write_text("""
id: PAY
delegation: {refund-manager: [pay]}
actions:
  pay: {fields: {amount_cents: integer, currency: string}}
holds:
  LARGE: {role: approver, quorum: 1, expires: 72h}
rules: |
  @id("pay") permit (principal, action, resource);
  @id("LARGE") forbid (principal, action, resource) when { context.request.amount_cents > 50000 };
""")
    bank.owner.set_policy(tmp_path / "pay.yaml")
    unlimited = dict.fromkeys(("currency", "max_amount_cents", "purpose"), ...)
    bank.as_person("h-alex").issue_mandate(
        load_example("mandate", id="m", actions=["pay"], **unlimited)
    )
    return lambda cents, currency: bank.request_refund(
        action="pay", mandate_id="m", amount_cents=cents, currency=currency
    )


def test_amount_filter_refuses_several_currencies(bank, request_payment):
    dollars = request_payment(50000, "USD").seq
    assert bank.owner.timeline("amount:500..").total == 1
    request_payment(600, "JPY")
    for text in ("amount:500..", "not:amount:..5", "amount:500.. currency:usd,jpy"):
        for read in (bank.owner.timeline, bank.owner.breakdown):
            with pytest.raises(BadInput, match=r"USD, JPY cannot be compared.*currency:USD"):
                read(text)
    assert bank.owner.timeline("amount:500.. currency:usd").total == 1
    assert bank.owner.timeline("amount:500..", f"@{dollars}").total == 1


def test_amount_filter_uses_iso_4217_exponents(bank, request_payment):
    request_payment(12345, "CLF")
    assert bank.owner.timeline("amount:1.2345").total == 1


def test_queue_amount_filter_considers_only_open_holds(bank, request_payment):
    request_payment(600, "JPY")
    request_payment(60000, "USD")
    assert bank.owner.queue("amount:500..").total == 1
    request_payment(60000, "JPY")
    with pytest.raises(BadInput, match="USD, JPY"):
        bank.owner.queue("amount:500..")


def test_large_permits_needs_currency_if_there_are_several(bank, request_payment):
    dollars = request_payment(40000, "USD").seq
    request_payment(45000, "JPY")
    with pytest.raises(BadInput, match="currency=USD"):
        bank.owner.question("large-permits", {"cents": 100})
    answer = bank.owner.question("large-permits", {"cents": 100, "currency": "usd"})
    assert [row["seq"] for row in answer.to_records()] == [dollars]


def test_queue_filters_match_memory_holds_and_every_rule(bank, collision_hold, tmp_path):
    set_two_rule_policy(bank, tmp_path)
    refund = bank.request_refund(amount_cents=49000).hold
    expected = {
        **dict.fromkeys(["reason:collision", "reason:COLL*", "action:remember"], (collision_hold,)),
        **dict.fromkeys(
            ["topic:decision.budget", "scope:harbour", "agent:scout"], (collision_hold,)
        ),
        **dict.fromkeys(["reason:second_rule", "reason:LARGE_REFUND"], (refund,)),
        **dict.fromkeys(["not:reason:collision", "action:refund.*"], (refund,)),
        "verdict:hold": (refund, collision_hold),
        "reason:[c]ollision": (),
    }
    actual = {text: tuple(row.id for row in bank.owner.queue(text).holds) for text in expected}
    assert actual == expected
    for reason, seq in (("collision", collision_hold), ("SECOND_RULE", refund), ("LARGE*", refund)):
        assert [row.seq for row in bank.owner.timeline(f"reason:{reason}").rows] == [seq]


def test_reason_filter_matches_blocked_item(bank, scout):  # noqa: F811
    propose_notes(scout, make_note("n", companies=["Unheard"]))
    assert [row.type for row in bank.owner.timeline("reason:refs_exist").rows] == ["memory.blocked"]


@pytest.mark.parametrize("act", [RemoveAgent("scout"), RevokeGrant("scout", "memory")])
def test_memory_preview_of_unauthorised_writer(cli, bank, collision_hold, act):
    bank.owner.submit(act)
    assert "nothing is written, and the hold closes" in cli("queue", collision_hold).out
    assert "gets revision 2" in bank.owner.hold(collision_hold, f"@{collision_hold}").if_approved
    assert bank.as_person("h-sam").approve(collision_hold, "ok").state == "closed"


@pytest.mark.parametrize(
    "change", [{"supersede": True}, {"statement": "Third.", "protected": True}]
)
def test_memory_preview_agrees_with_vote_after_revision(bank, scout, collision_hold, change):  # noqa: F811
    propose_notes(
        bank.owner if "protected" in change else scout, make_note("n", "Second.") | change
    )
    for row in bank.owner.queue().holds:
        if row.id != collision_hold:
            bank.as_person("h-lee").approve(row.id, "ok")
    hold = bank.owner.hold(collision_hold)
    assert hold.row.state == "closed" or hold.has_obstacle
    if hold.row.state == "open":
        assert bank.as_person("h-sam").approve(collision_hold, "ok").state == "closed"


def test_memory_preview_reports_newer_similar_key(bank, scout):  # noqa: F811
    held = propose_notes(scout, companies=[{"name": "Initech Systems", "supersedes": 1}]).hold
    assert not bank.owner.hold(held).has_obstacle
    assert propose_notes(scout, companies=["Initech Systems Inc"]).action == "create"
    assert "it now looks like company:Initech Systems Inc" in bank.owner.hold(held).if_approved
    assert bank.as_person("h-sam").approve(held, "ok").action == "held"


def test_action_preview_counts_missing_approvals(bank, tmp_path):
    held = bank.request_refund(amount_cents=49000).hold
    set_two_rule_policy(bank, tmp_path)
    assert bank.owner.hold(held).if_approved.startswith("after 1 more besides yours")
    assert bank.as_person("h-sam").approve(held, "ok").state == "open"
    assert bank.owner.hold(held).if_approved.startswith(f"{REFUND_AGENT} may run")


def test_compare_lists_records_beliefs_holds_grants_and_budgets(bank, collision_hold, tmp_path):
    as_of = f"@{collision_hold}"
    records = tmp_path / "records.yaml"
    records.write_text((BANK_DIRECTORY / "records.yaml").read_text().replace("100000", "90000"))
    bank.owner.set_records(records)
    bank.as_person("h-sam").approve(collision_hold, "ok")
    bank.owner.submit(GrantAgent("scout", "derived"))
    bank.request_refund()
    bank.owner.submit(RotateToken("scout", "0" * 64))
    changes = {item.name: (item.then, item.now) for item in bank.owner.compare(as_of)}
    expected = {
        "record case case-77 (bank-a)": ("max_refund_cents=100000", "max_refund_cents=90000"),
        "belief note:n (default)": ("revision 1: First.", "revision 2: Second."),
        f"hold {collision_hold} on note:n": ("open, 0 of 1 approvals", "used"),
        "budget of mandate-101": ("unused", "1 use, USD 420.00"),
        "token of scout": ("set", "replaced"),
    }
    assert {name: changes.get(name) for name in expected} == expected
    assert "derived" in changes["agent scout"][1]
    limited = bank.add_person("h-bea", "auditor", tenants=["bank-b"]).compare(as_of)
    assert {item.name for item in limited} == {"entries", "person h-bea"}


def test_compare_counts_rows_that_it_omits(bank, tmp_path, monkeypatch):
    monkeypatch.setattr("attestory.queries.comparison.MAX_ROWS_PER_KIND", 2)
    as_of = f"@{bank.owner.status().size - 1}"
    (tmp_path / "orders.csv").write_text(
        "order_id,state\n" + "".join(f"o{n},new\n" for n in range(5))
    )
    bank.owner.set_records(tmp_path / "orders.csv")
    last = bank.owner.compare(as_of)[-1]
    assert (last.name, last.now) == ("other records", "3 more changed")


def test_replay_separates_changed_reasons_from_changed_verdicts(cli, bank, tmp_path):
    bank.as_person("h-sam").approve(bank.request_refund(amount_cents=46000).hold, "ok")
    assert bank.request_refund(amount_cents=46000).permitted
    out = cli("replay", "--policy", write_policy(tmp_path, ("> 45000", "> 49000"))).out
    assert "would change 1 of 2 verdicts" in out and "1 more would keep the verdict" in out
    assert "was APPROVED, now PERMITTED" in " ".join(out.split())


def test_log_json_identifies_outcomes_and_votes(cli, bank):
    bank.request_refund(request_id="r")
    bank.as_agent().outcome("r", "succeeded")
    bank.as_person("h-sam").reject(held := bank.request_refund(amount_cents=46000).hold, "no")
    [row] = cli("log", "type:outcome", "--json").objects
    assert (row["request_id"], row["agent_id"], row["status"]) == ("r", REFUND_AGENT, "succeeded")
    assert cli("log", "type:hold", "--json").get_column("hold") == [held]
    assert cli("log", "type:mandate", "--json").get_column("mandate_id") == ["mandate-101"]
    assert len(cli("log", "--json").objects) == bank.owner.status().size


def test_durations_round_to_nearest_unit(cli, bank, request_payment):
    request_payment(60000, "USD")
    bank.advance_clock(seconds=2)
    assert "in 3d " in cli("queue").out
    expected = {-3: "0s", 59: "59s", 59.7: "1m", 3599: "1h", 12000: "3h 20m", 216000: "2d 12h"}
    assert {item: format_duration(timedelta(seconds=item)) for item in expected} == expected


@pytest.mark.parametrize(
    ("name", "parameter", "suggestion"),
    [
        ("who-authorised", "request=req-01", "req-001"),
        ("under-policy", "policy=REFUND-POLICY-1", "REFUND-POLICY-1.0"),
        ("reach-of-person", "person=h-alx", "h-alex"),
        ("belief-history", "belief=note:m", "note:n"),
    ],
)
def test_question_names_unknown_value(cli, bank, collision_hold, name, parameter, suggestion):
    bank.request_refund()
    assert f"did you mean {suggestion}?" in cli("questions", name, parameter).err


def test_question_note_is_absent_for_known_name_and_hides_other_tenants(bank):
    bank.request_refund()
    assert bank.owner.question("reach-of-person", {"person": "h-sam"}).note is None
    limited = bank.add_person("h-bea", "auditor", tenants=["bank-b"])
    answer = limited.question("who-authorised", {"request": "req-001"})
    assert answer.note == "the ledger has no request req-001"


def test_questions_credit_term_to_owner_who_gave_it(bank, scout):  # noqa: F811
    held = propose_notes(scout, make_note("n", **UNMAPPED)).hold
    bank.as_person("h-sam").approve(held, "ok")
    bank.owner.map_gap("data-residency", "decision.budget")
    history = bank.owner.question("belief-history", {"belief": "note:n"}).to_records()
    assert [row["by"] for row in history] == ["scout", "h-root"]
    writers = bank.owner.question("memory-writers").to_records()
    assert {row["writer"]: row["revisions"] for row in writers} == {"h-root": 1, "scout": 2}


def test_key_asks_again_after_wrong_passphrase(tmp_path):
    generate_key(tmp_path / "key", "sesame")
    assert len(Key(tmp_path / "key", lambda: "sesmae", lambda: "sesame").sign(b"x")) == 64
    answers = iter("abc")
    with pytest.raises(KeyLocked, match="wrong passphrase"):
        Key(tmp_path / "key", lambda: "no", lambda: next(answers)).unlock()
    assert list(answers) == ["c"]


def test_question_filter_does_not_hide_revocation(bank):
    def count_rows(name, **parameters):
        return len(bank.owner.question(name, parameters, filter="agent:refund").rows)

    assert count_rows("mandates-without-budget") == 1
    assert count_rows("reach-of-person", person="h-alex") == 1
    bank.as_person("h-alex").revoke_mandate("mandate-101", "under review")
    assert count_rows("mandates-without-budget") == 0
    assert count_rows("reach-of-person", person="h-alex") == 0
    assert count_rows("agents-on-withdrawn-authority") == 1


def test_memory_preview_after_schema_change(bank, scout, tmp_path):  # noqa: F811
    held = propose_notes(scout, make_note("n", **UNMAPPED)).hold
    directory = shutil.copytree(SALES, tmp_path / "sales")
    schema = yaml.safe_load((directory / "schema.yaml").read_text())
    schema["node_kinds"]["note"]["implicit_create"] = False
    (directory / "schema.yaml").write_text(yaml.safe_dump(schema))
    bank.owner.set_schema(directory / "schema.yaml")
    assert "hold closes (now blocked, implicit_create_guard" in bank.owner.hold(held).if_approved
    assert bank.as_person("h-sam").approve(held, "ok").state == "closed"


def test_connect_asks_again_after_wrong_passphrase(run, server_url, monkeypatch, tmp_path):  # noqa: F811
    generate_key(tmp_path / "key", "sesame")
    answers, prompts = iter(["sesmae", "sesame"]), []
    monkeypatch.setattr(session, "getpass", lambda text: prompts.append(text) or next(answers))
    assert "person add" in run("connect", server_url, "--key", tmp_path / "key", typed=True).out
    assert prompts[1].startswith("Wrong passphrase")
