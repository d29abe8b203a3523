"""A caller limited to one tenant receives no data of another tenant, on any route.

Every string of the other tenant contains MARKER. Each operation is called with its required
arguments, and then with each value of `build_argument_values` in turn. The test fails for an
operation that requires an argument with no value there, or that never returns 200.
"""

import json
import re
from base64 import b64decode
from urllib.parse import quote

import duckdb
import msgspec
import pytest

from attestory.authority.agents import GrantAgent, RemoveAgent
from attestory.authority.integration_settings import SetWebhook
from attestory.authority.mandates import RevokeMandate
from attestory.authority.state import BUILT_IN_ROLES
from attestory.fixtures.demo.bank import build_case_record
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from attestory.memory.schema import read_schema
from attestory.operations import OPERATIONS
from attestory.operations.access import Access
from attestory.policy.record_files import build_record_acts
from attestory.review.votes import Approve
from tests.memory.helpers import SALES, make_batch, make_note, propose_notes
from tests.policy_helpers import set_case
from tests.server.loopback_server import LoopbackServer

MARKER = "zqx"
TENANT, AGENT, MANDATE, REQUEST, GAP = "bank-zqx", "agent-zqx", "mandate-zqx", "r-zqx", "gap-zqx"
SELECT_ALL = "SELECT * { { ?s ?p ?o } UNION { GRAPH ?g { ?s ?p ?o } } }"
WRITE_OPERATIONS = {
    "enrich",
    "set_webhook",
    "try_webhook",
    "publish_anchors",
    "vote",
    "submit",
    "submit_all",
}
"""Operations that write or send. Their error responses are still searched for the marker."""


@pytest.fixture
def other_tenant_seqs(bank, tmp_path):
    """Populate the other tenant. Return the seqs of its permit, held action and held fact."""
    owner, alex = bank.owner, bank.as_person("h-alex")
    owner.set_schema(SALES / "schema.yaml")
    agent = bank.add_agent(AGENT, TENANT)
    for agent_id in (AGENT, REFUND_AGENT):
        owner.submit(GrantAgent(agent_id, "memory"))
    record = build_case_record("cust-zqx", 900_000) | {"tenant": TENANT}
    for act in build_record_acts([("case", "case-zqx", record)]):
        owner.submit(act)
    alex.issue_mandate(load_example("mandate", id=MANDATE, agent_id=AGENT, tenant=TENANT))
    base_request = load_example("request", mandate_id=MANDATE, tenant=TENANT, case_id="case-zqx")
    base_request |= {"customer_id": "cust-zqx"}
    permit = agent.decide(base_request | {"request_id": REQUEST})
    held = agent.decide(base_request | {"request_id": "held-zqx", "amount_cents": 46_000})
    agent.decide(base_request | {"request_id": "denied-zqx", "action": "act-zqx"})
    agent.outcome(REQUEST, "done-zqx")
    company_fields = {"companies": ["Globex zqx"]}
    claims = [
        make_note(f"{n}_zqx", f"The zqx budget is {n} million.", **company_fields)
        for n in ("4", "9")
    ]
    agent.propose(make_batch(*claims, **company_fields, source="call zqx"))
    unmapped = [
        make_note(f"{n}_zqx", f"Odd zqx {n}.", topic=..., unmapped_gap=GAP, **company_fields)
        for n in "ab"
    ]
    bank.as_person("h-sam").approve(propose_notes(agent, unmapped[0]).hold, "real zqx")
    fact = propose_notes(agent, unmapped[1]).hold
    assert permit.permitted and held.hold and fact
    add_follow_up_entries(bank, agent, base_request, permit.seq, company_fields, tmp_path)
    bank.request_refund(), bank.request_refund(amount_cents=46_000)
    bank.add_person("h-one", *BUILT_IN_ROLES, "refund-manager", tenants=["bank-a"])
    return permit.seq, held.hold, fact


def add_follow_up_entries(bank, agent, base_request, permit, company_fields, scratch):
    """Add later acts on the other tenant's entries, which also belong to that tenant."""
    owner, alex, sam = bank.owner, bank.as_person("h-alex"), bank.as_person("h-sam")
    owner.release(permit, "bounced zqx")
    large = base_request | {"request_id": "stale-zqx", "amount_cents": 47_000}
    stale = agent.decide(large).hold
    set_case(bank, "case-zqx", tenant=TENANT, customer_id="cust-zqx", max_refund_cents=800_000)
    sam.reject(stale, "no zqx")
    set_case(bank, "gone-zqx", tenant=TENANT)
    owner.remove_records("case", ["gone-zqx"], TENANT)
    alex.issue_mandate(load_example("mandate", id="old-zqx", agent_id=AGENT, tenant=TENANT))
    alex.revoke_mandate("old-zqx", "ended zqx")
    alex.revoke_mandate("unlogged-zqx", unlogged=True, tenant=TENANT)
    bank.add_agent("gone-zqx", TENANT)
    owner.rotate_token("gone-zqx")
    owner.remove_agent("gone-zqx")
    agent.propose(make_batch(make_note("7_zqx", "The zqx budget is 7 million.", **company_fields)))
    sam.dismiss(owner.contradictions().rows[0].id, "both zqx")
    for suffix in ("Inc", "Ltd"):
        sam.alias(
            propose_notes(agent, companies=[f"Globex zqx {suffix}"]).hold, "Globex zqx", "one zqx"
        )
    owner.undo_alias(owner.aliases()[0].node.id, "two zqx")
    (scratch / "more.nt").write_text('<urn:example:zqx> <urn:example:is> "zqx" .\n')
    owner.enrich(scratch / "more.nt", TENANT, "source zqx")
    owner.rotate()


def build_argument_values(bank, seqs, signer):
    """Map `argument` or `operation.argument` to test values. Near misses trigger suggestions."""
    permit, hold, _ = seqs
    acts = [
        RemoveAgent(AGENT),
        RemoveAgent("agent-zqy"),
        RevokeMandate("mandate-zqy"),
        SetWebhook(),
    ]
    acts += [RevokeMandate(MANDATE), Approve(hold, "0" * 64, "no")]
    to_builtins = msgspec.to_builtins
    envelopes = [json.loads(msgspec.json.encode(signer.sign(act))) for act in acts]
    names = [REQUEST, "r-zqy", *(f"@{seq}" for seq in seqs), "note:4_zqx", "note:4_zqy"]
    base_request = load_example("request", request_id=REQUEST, case_id="case-zqx")
    questions = bank.owner.call(OPERATIONS["questions"])
    return {
        "as_of": [f"@{seqs[-1]}"],
        "filter": [f"tenant:{TENANT}", f"agent:{AGENT}", "verdict:hold", "tenant:bank-zqy"],
        "tenant": [TENANT, "bank-zqy"],
        "id": names,
        **dict.fromkeys(["hold.id", "hold_row.id", "hold", "seq", "permit", "around"], seqs),
        "through": [permit],
        **dict.fromkeys(["by", "buckets", "version", "start"], (1,)),
        "end": [seqs[-1]],
        "slug": [GAP, "gap-zqy"],
        "term": ["decision.new_term"],
        "promotion.category": ["decision"],
        **dict.fromkeys(["text", "question"], ("Globex budget",)),
        **dict.fromkeys(["reason", "status"], ("because",)),
        "request_id": [REQUEST],
        "requests": [
            [json.dumps(base_request), json.dumps(base_request | {"mandate_id": "mandate-zqy"})]
        ],
        "subject": [f"agent {AGENT}"],
        "rehearse.type": ["agent.remove"],
        "act": [to_builtins(act) for act in acts[:2]],
        "envelope": envelopes,
        "envelopes": [[envelope] for envelope in envelopes],
        "batch": [
            make_batch(
                make_note("x", "The budget is 5 million."), companies=["Globex zqy", "Globex"]
            )
        ],
        "files": [to_builtins(read_schema(SALES / "schema.yaml"))],
        "query": [SELECT_ALL],
        "question.name": [question.name for question in questions],
        "familiar.names": [["Globex zqy"]],
        "familiar.ids": [["note:4_zqx"]],
        "await_change.seconds": [0],
    }


def build_calls(operation, argument_values):
    fields = msgspec.structs.fields(operation.input_type)
    choices = {
        f.name: argument_values.get(f"{operation.name}.{f.name}", argument_values.get(f.name))
        for f in fields
    }
    missing = [f.name for f in fields if f.required and not choices[f.name]]
    assert not missing, f"add argument values for {missing} of {operation.name}"
    base = {f.name: choices[f.name][0] for f in fields if f.required}
    varied = [
        base | {name: value} for name, candidates in choices.items() for value in candidates or ()
    ]
    return [base, *(arguments for arguments in varied if arguments != base)]


def decode_entries(text):
    """Decode base64 entries in proofs. Drop hashes and keys, which may contain MARKER."""

    def decode_match(match):
        content = b64decode(match[0][: len(match[0]) // 4 * 4])
        return (
            decode_entries(content.decode(errors="replace")) if content.startswith(b'{"v"') else ""
        )

    return re.sub(r"[A-Za-z0-9+/]{40,}", decode_match, text)


def find_leak(reply, arguments):
    """Return the text around the first MARKER that does not echo a name in `arguments`."""
    text, sent = decode_entries(json.dumps(reply)).lower(), json.dumps(arguments)
    for name in (TENANT, AGENT, MANDATE, REQUEST, GAP, "4_zqx", "case-zqx"):
        text = text.replace(name, "") if name in sent else text
    index = text.find(MARKER)
    return text[max(index - 150, 0) : index + 50] if index >= 0 else None


def iter_leaks(http_server, bearer, argument_values, operations):
    for operation in operations:
        for arguments in build_calls(operation, argument_values):
            status, reply = http_server.send_http(f"/v1/{operation.name}", arguments, bearer)
            assert status != 503 or operation.name in WRITE_OPERATIONS, (operation.name, reply)
            if excerpt := find_leak(reply, arguments):
                yield operation.name, arguments, excerpt


def test_no_operation_reveals_another_tenant(bank, other_tenant_seqs, http_server):
    argument_values = build_argument_values(bank, other_tenant_seqs, bank.as_person("h-one"))
    remote = [op for op in OPERATIONS.values() if op.access is not Access.LOCAL]
    reads = [
        op for op in remote if op.access is not Access.AGENT and op.name not in WRITE_OPERATIONS
    ]
    owner, other_tenant_token = (
        http_server.connect_as_person("h-root").sign_in(),
        bank.tokens[AGENT],
    )
    for op in reads:
        replies = (
            http_server.send_http(f"/v1/{op.name}", candidates, owner)
            for candidates in build_calls(op, argument_values)
        )
        assert any(status == 200 for status, _ in replies), (
            f"no argument values succeed for {op.name}"
        )
    for name in (
        "timeline",
        "prove",
        "queue",
        "records",
        "recall",
        "gaps",
        "mandates",
        "contradictions",
    ):
        assert any(iter_leaks(http_server, owner, argument_values, [OPERATIONS[name]])), (
            f"{name} has no marker"
        )
    assert any(iter_leaks(http_server, other_tenant_token, argument_values, [OPERATIONS["recall"]]))

    limited_person = http_server.connect_as_person("h-one")
    assert limited_person.timeline("type:decision").total == 2
    assert (
        limited_person.breakdown()
        == bank.owner.breakdown("tenant:bank-a")
        != bank.owner.breakdown()
    )

    # What a caller sends to the gate is logged under its own tenant, so the agent goes last.
    remote.sort(key=lambda op: op.access is Access.AGENT)
    for bearer in (http_server.connect_as_person("h-one").sign_in(), bank.tokens[REFUND_AGENT]):
        for page in ("/metrics", f"/sparql?query={quote(SELECT_ALL)}"):
            assert not find_leak(http_server.send_http(page, bearer=bearer), {})
        assert list(iter_leaks(http_server, bearer, argument_values, remote)) == []


def test_corrupt_ledger_faults_reveal_no_other_tenant(bank, other_tenant_seqs):
    argument_values = build_argument_values(bank, other_tenant_seqs, bank.as_person("h-one"))
    bank.close()
    with duckdb.connect(bank.directory / "views.duckdb") as views:
        views.execute("UPDATE timeline SET agent = agent || '!' WHERE tenant = ?", [TENANT])
    operations = [OPERATIONS[name] for name in ("verify", "status", "timeline", "explain", "queue")]
    for damage in (
        "line",
        "replace(line, 'cust-zqx', 'other-zqx')",
        "replace(line, 'zqx\"', 'zqx')",
    ):
        with duckdb.connect(bank.directory / "ledger.duckdb") as database:
            database.execute(f"UPDATE entries SET line = {damage}")
        bank.open()
        assert bank.owner.verify().state == "invalidated"
        with LoopbackServer(bank) as http_server:
            assert (
                list(
                    iter_leaks(
                        http_server,
                        http_server.connect_as_person("h-one").sign_in(),
                        argument_values,
                        operations,
                    )
                )
                == []
            )
        bank.close()
