"""Each named question, against an answer derived from the scripted history without a query."""

import json

import duckdb
import pytest

from attestory.admin.recovery import LossAcceptance, recover_ledger
from attestory.authority.agents import GrantAgent
from attestory.errors import BadInput, NotAllowed, NotFound
from attestory.fixtures.scenario import BANK_DIRECTORY, load_example
from attestory.graph.questions import load_questions
from attestory.paths import LEDGER_FILE
from tests.graph.history import REFUND, get_last_seq, propose_batch
from tests.memory.helpers import SALES, make_note

REQUIRED_PARAMETERS = {
    "policy": "REFUND-POLICY-2.0",
    "request": "c",
    "person": "h-alex",
    "belief": "note:cap",
}

# name, parameters, columns, and the rows that the script implies
CASES = [
    (
        "permits-without-outcome",
        {},
        "seq request",
        lambda seqs: [(seqs.large_permit, "c"), (seqs.off_hours_permit, "n")],
    ),
    ("permits-without-outcome", {"minutes": 11}, "seq", lambda seqs: [(seqs.large_permit,)]),
    (
        "under-policy",
        {"policy": "REFUND-POLICY-2.0"},
        "seq verdict",
        lambda seqs: [
            (seqs.other_tenant_denial, "DENY"),
            (seqs.off_hours_permit, "PERMIT"),
            (seqs.revoked_denial, "DENY"),
        ],
    ),
    (
        "policy-versions",
        {},
        "seq set_by permits denials holds",
        lambda seqs: [(seqs.policy1, "h-root", 3, 2, 3), (seqs.policy2, "h-root", 1, 2, 0)],
    ),
    ("controls-without-evidence", {}, "seq control", lambda seqs: [(seqs.policy2, "CTRL-NEW")]),
    (
        "self-approvals",
        {},
        "seq person hold because",
        lambda seqs: [(seqs.self_approval, "h-alex", seqs.held, "issued the mandate")],
    ),
    (
        "relied-on-overturned-belief",
        {},
        "seq belief how overturned_in",
        lambda seqs: [(seqs.first_permit, "note:cap", "supersede", seqs.cap2)],
    ),
    (
        "relied-on-missing-belief",
        {},
        "seq belief",
        lambda seqs: [(seqs.failed_permit, "note:unheard")],
    ),
    (
        "who-authorised",
        {"request": "c"},
        "seq verdict mandate issued_by approved_by policy",
        lambda seqs: [
            (seqs.held, "HOLD", "mandate-101", "h-alex", None, "REFUND-POLICY-1.0"),
            (seqs.large_permit, "PERMIT", "mandate-101", "h-alex", "h-alex", "REFUND-POLICY-1.0"),
        ],
    ),
    (
        "denials-by-reason",
        {},
        "reason denials seq",
        lambda seqs: [
            ("REPLAYED_REQUEST", 2, seqs.replay),
            ("CASE_NOT_VERIFIED_OR_MISMATCH", 1, seqs.other_tenant_denial),
            ("REVOKED_MANDATE", 1, seqs.revoked_denial),
        ],
    ),
    (
        "replayed-requests",
        {},
        "seq replays last_replay",
        lambda seqs: [(seqs.first_permit, 2, seqs.replay)],
    ),
    (
        "requests-after-revocation",
        {},
        "agent mandate requests latest",
        lambda seqs: [(REFUND, "mandate-101", 1, "2026-11-04T19:00:00Z")],
    ),
    (
        "spend-by-agent",
        {},
        "agent permits total_cents currency",
        lambda seqs: [(REFUND, 3, 49000, "USD"), ("night", 1, 300, "USD")],
    ),
    (
        "large-permits",
        {"cents": "2000"},
        "seq approved_hold",
        lambda seqs: [(seqs.large_permit, seqs.held), (seqs.failed_permit, None)],
    ),
    (
        "failed-actions",
        {},
        "seq reported_in released_in",
        lambda seqs: [(seqs.failed_permit, seqs.failure, seqs.release)],
    ),
    ("repeat-permits", {}, "record permits total_cents", lambda seqs: [("case-77", 4, 49300)]),
    ("repeat-permits", {"times": 5}, "record", lambda seqs: []),
    ("off-hours-permits", {}, "seq", lambda seqs: [(seqs.off_hours_permit,)]),
    (
        "off-hours-permits",
        {"opens": 11, "closes": 2},
        "seq",
        lambda seqs: [(seqs.first_permit,), (seqs.failed_permit,)],
    ),
    ("unused-mandates", {}, "mandate", lambda seqs: [("m-retired",), ("m-brief",), ("m-other",)]),
    (
        "idle-agents",
        {"days": 0},
        "agent seq",
        lambda seqs: [
            ("night", seqs.off_hours_permit),
            ("other", seqs.other_tenant_denial),
            (REFUND, seqs.revoked_denial),
        ],
    ),
    ("idle-agents", {"days": 1}, "agent", lambda seqs: []),
    (
        "approver-activity",
        {},
        "person approvals rejections median_seconds",
        lambda seqs: [("h-alex", 1, 0, 120), ("h-sam", 0, 1, 600)],
    ),
    ("holds-without-vote", {}, "seq subject", lambda seqs: [(seqs.open_hold, "e")]),
    ("memory-writers", {}, "writer revisions held blocked", lambda seqs: [(REFUND, 4, 0, 1)]),
    (
        "agents-on-withdrawn-authority",
        {},
        "seq agent mandate withdrawn_by",
        lambda seqs: [
            (seqs.removal, "night", "m-night", "person.remove"),
            (seqs.find_revocation, REFUND, "mandate-101", "mandate.revoke"),
        ],
    ),
    (
        "audit-trail",
        {},
        "request outcome human",
        lambda seqs: [
            ("a", "PERMIT", "h-alex"),
            ("a", "DENY", None),
            ("a", "DENY", None),
            ("b", "PERMIT", "h-alex"),
            ("c", "HOLD", "h-alex"),
            ("c", "PERMIT", "h-alex"),
            ("d", "HOLD", "h-alex"),
            ("e", "HOLD", "h-alex"),
            ("o", "DENY", "h-alex"),
            ("n", "PERMIT", "h-gone"),
            ("f", "DENY", "h-alex"),
        ],
    ),
    (
        "reach-of-person",
        {"person": "h-alex"},
        "mandate agent action",
        lambda seqs: [("m-other", "other", "refund.create")],
    ),
    ("mandates-without-budget", {}, "seq max_amount_cents", lambda seqs: [(seqs.m_other, 50000)]),
    (
        "self-granted-roles",
        {},
        "seq person role",
        lambda seqs: [(seqs.self_grant, "h-root", "refund-manager")],
    ),
    (
        "belief-history",
        {"belief": "note:cap"},
        "seq revision written by source_class",
        lambda seqs: [
            (seqs.cap1, 1, "create", REFUND, "PROPOSED"),
            (seqs.cap2, 2, "supersede", REFUND, "PROPOSED"),
        ],
    ),
    (
        "disputed-beliefs",
        {},
        "seq belief",
        lambda seqs: [
            (seqs.contradiction_entry, "note:cap"),
            (seqs.contradiction_entry, "note:rival"),
        ],
    ),
]


def select_columns(answer, columns):
    return [tuple(map(row.get, columns.split())) for row in answer.to_records()]


def get_required_parameters(name):
    return {
        p: REQUIRED_PARAMETERS[p]
        for p in load_questions()[name].parameters
        if p in REQUIRED_PARAMETERS
    }


@pytest.mark.parametrize(
    ("name", "parameters", "columns", "expected"), CASES, ids=[c[0] for c in CASES]
)
def test_question_returns_expected_rows(history, name, parameters, columns, expected):
    bank, seqs = history
    answer = bank.as_person("h-kim").question(name, parameters)
    assert select_columns(answer, columns) == expected(seqs)
    assert all(answer.find_row_seq(row) is not None for row in answer.rows)


def test_cases_cover_every_question():
    assert {case[0] for case in CASES} == load_questions().keys()
    assert len(load_questions()) >= 20


def test_questions_exclude_later_entries_and_other_tenants(history):
    bank, seqs = history
    bank_a_seqs = {row.seq for row in bank.owner.timeline("tenant:bank-a", limit=1000).rows}
    for name in load_questions():
        past_answer = bank.owner.question(
            name, get_required_parameters(name), f"@{seqs.failed_permit}"
        )
        assert all(
            past_answer.find_row_seq(row) <= seqs.failed_permit for row in past_answer.rows
        ), name
        limited = bank.as_person("h-bea").question(name, get_required_parameters(name))
        assert not bank_a_seqs & set(map(limited.find_row_seq, limited.rows)), name
        assert REFUND not in json.dumps(limited.rows), name


def test_questions_respect_as_of_and_tenant(history):
    bank, seqs = history
    run_question = bank.owner.question
    assert select_columns(
        run_question("permits-without-outcome", as_of=f"@{seqs.failed_permit}"), "seq"
    ) == [(seqs.failed_permit,)]
    assert run_question("relied-on-overturned-belief", as_of="11:05").rows == []
    assert run_question("agents-on-withdrawn-authority", as_of="18:00").rows == []
    unlimited = select_columns(run_question("mandates-without-budget", as_of="09:30"), "mandate")
    assert unlimited == [("mandate-101",), ("m-brief",), ("m-other",)]
    versions = bank.as_person("h-bea").question("policy-versions")
    assert select_columns(versions, "permits denials") == [(0, 0), (0, 1)]


def test_sql_questions_read_only_scoped_views():
    def iter_tables(node):
        if isinstance(node, dict) and node.get("type") in ("BASE_TABLE", "TABLE_FUNCTION"):
            yield node.get("catalog_name"), node.get("schema_name"), node.get("table_name")
        for child in node.values() if isinstance(node, dict) else node:
            yield from iter_tables(child) if isinstance(child, dict | list) else ()

    for question in (q for q in load_questions().values() if q.language == "sql"):
        [(tree,)] = duckdb.execute("SELECT json_serialize_sql(?)", [question.text]).fetchall()
        table_names = set(iter_tables(json.loads(tree)))
        assert table_names, question.name
        for catalog, schema, table in table_names:
            assert (catalog, schema) == ("", ""), question.name
            assert table in ("timeline", "citations") or f"WITH {table} AS" in question.text


@pytest.mark.parametrize("name", ["audit-trail", "permits-without-outcome"])
def test_question_pages_concatenate_to_full_result(history, name, monkeypatch):
    owner = history[0].owner
    full_answer = owner.question(name)
    monkeypatch.setattr("attestory.client.graph.MAX_ROWS", 1)
    assert [page.rows[0] for page in owner.question_pages(name)] == full_answer.rows


@pytest.mark.parametrize("text", ['" } #', "' OR 1=1 --", "\\u0022 } #", "$now", "a\nb"])
def test_question_parameters_are_escaped(history, text):
    assert history[0].owner.question("reach-of-person", {"person": text}).rows == []
    assert history[0].owner.question("who-authorised", {"request": text}).rows == []


def test_question_errors_name_invalid_input(history):
    run_question = history[0].owner.question
    with pytest.raises(NotFound, match="did you mean self-approvals"):
        run_question("self-aprovals")
    with pytest.raises(BadInput, match="needs policy="):
        run_question("under-policy")
    with pytest.raises(BadInput, match="did you mean minutes"):
        run_question("permits-without-outcome", {"minute": 1})
    with pytest.raises(BadInput, match="whole number"):
        run_question("permits-without-outcome", {"minutes": "1h"})
    with pytest.raises(NotAllowed):
        history[0].as_person("h-sam").question("self-approvals")


def test_retraction_overturns_belief_but_gap_mapping_does_not(bank):
    bank.owner.set_schema(SALES / "schema.yaml")
    memory_agent = bank.add_agent("scribe", "bank-a")
    bank.owner.submit(GrantAgent("scribe", "memory"))
    gap = {"topic": ..., "unmapped_gap": "data-residency", "unmapped_reason": "none fits"}
    plan = propose_batch(
        memory_agent, make_note("a"), make_note("b", "Tea.", **gap), companies=["Globex"]
    )
    assert plan.items[-1].action == "held", plan.items
    bank.as_person("h-sam").approve(plan.items[-1].hold, "a real gap")
    permit = bank.request_refund(relies_on=["note:a", "note:b"]).seq
    bank.owner.map_gap("data-residency", "decision.budget")
    assert bank.owner.question("belief-history", {"belief": "note:b"}).rows[1:]
    propose_batch(memory_agent, {"tag": "a", "retract": True})
    retraction, later = get_last_seq(bank), bank.request_refund(relies_on=["note:a"]).seq
    overturned = bank.owner.question("relied-on-overturned-belief")
    assert select_columns(overturned, "seq belief how") == [(permit, "note:a", "retract")]
    missing = bank.owner.question("relied-on-missing-belief")
    assert select_columns(missing, "seq retracted_in") == [(later, retraction)]


def test_recovery_withdraws_earlier_mandates(bank):
    damaged = [bank.request_refund().seq, bank.request_refund().seq][0]
    bank.close()
    with duckdb.connect(bank.directory / LEDGER_FILE) as file:
        file.execute(f"DELETE FROM entries WHERE seq = {damaged}")
    recover_ledger(
        bank.directory, accept_loss=LossAcceptance(bank.get_key("h-root"), "lost"), clock=bank.clock
    )
    bank.open()
    assert bank.owner.question("controls-without-evidence").rows == []
    bank.owner.set_policy(BANK_DIRECTORY / "policy.yaml")
    bank.owner.grant("h-alex", "refund-manager")
    bank.as_person("h-alex").issue_mandate(load_example("mandate", id="anew"))
    withdrawn = bank.owner.question("agents-on-withdrawn-authority")
    assert select_columns(withdrawn, "mandate withdrawn_by") == [("mandate-101", "ledger.recover")]
    assert select_columns(bank.owner.question("mandates-without-budget"), "mandate") == [("anew",)]
    assert bank.owner.validate().conforms
