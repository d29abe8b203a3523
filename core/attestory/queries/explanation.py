"""Explain an entry along its chain: human → mandate → agent → action → policy → outcome."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from attestory.authority.mandates import IssueMandate, Mandate
from attestory.authority.statement import SignedStatement
from attestory.errors import BadInput, NotFound
from attestory.gate.decision import Consulted, Decision
from attestory.ledger.entry import Entry
from attestory.ledger.trust import TrustState
from attestory.memory.entries import Held, NodeEntryBody, Revised
from attestory.memory.findings import Finding
from attestory.memory.state import Node
from attestory.queries.checklist import CheckRow, build_checklist, describe_record
from attestory.queries.citations import Cited, list_cited_beliefs
from attestory.queries.context import Moment, ReadContext, Row, parse_position
from attestory.queries.match_cache import build_visible_condition
from attestory.queries.request_summary import list_policy_fields
from attestory.queries.revisions import Belief, build_belief
from attestory.state.fold import State
from attestory.state.registry import get_payload, get_references
from attestory.timestamps import format_display_time

MAX_RELATED = 50

_IS_RETRY_SQL = "type = 'decision' AND verdict <> 'PERMIT' AND hold IS DISTINCT FROM seq"


class Circumstance(Struct, frozen=True):
    """One input to a verdict: its value at the verdict, and its value as of the read."""

    name: str
    then: str
    now: str


class InheritedRecord(Struct, frozen=True):
    """A record that a less specific action pattern looked up, as it was at the verdict."""

    record: Consulted
    fields: dict[str, Any] | None


class Explanation(Struct, frozen=True, kw_only=True):
    """The fields after `line` are filled in for a decision, and a few for a signed statement."""

    moment: Moment
    seq: int
    at: datetime | None
    type: str
    tenant: str | None
    summary: str
    integrity: TrustState
    line: str
    """The stored entry, exactly."""
    signer: str | None = None
    decision: str | None = None
    reason: str | None = None
    detail: str | None = None
    request_id: str | None = None
    agent_id: str | None = None
    action: str | None = None
    amount_cents: int | None = None
    currency: str | None = None
    human_id: str | None = None
    human_roles: tuple[str, ...] = ()
    mandate_id: str | None = None
    mandate_sha256: str | None = None
    mandate: Mandate | None = None
    policy_id: str | None = None
    policy_sha256: str | None = None
    record: Consulted | None = None
    record_fields: dict[str, Any] | None = None
    inherited_records: tuple[InheritedRecord, ...] = ()
    risk: str | None = None
    controls: tuple[str, ...] = ()
    hold: int | None = None
    approvers: tuple[str, ...] = ()
    """The people whose approvals a permit depends on."""
    outcome: str | None = None
    """The latest outcome status that the agent reported."""
    request: Any = None
    """Agent-supplied, and validated only by the checks in `checks`."""
    relies_on: tuple[Cited, ...] = ()
    node: Node | None = None
    """The node that a memory entry is about."""
    belief: Belief | None = None
    """The revision that it wrote."""
    findings: tuple[Finding, ...] = ()
    """The write gate's findings."""
    checks: tuple[CheckRow, ...] = ()
    circumstances: tuple[Circumstance, ...] = ()
    related: tuple[Row, ...] = ()
    """Other attempts, votes, outcomes and the mandate's own entries."""


def resolve_seq(context: ReadContext, name: str) -> int:
    """Resolve `@seq` or a request id to a position: the request's permit, else its last verdict."""
    if (seq := parse_position(name)) is not None:
        return seq
    where, parameters = build_visible_condition((), context.reader.tenants, 0, context.size)
    sql = f"""SELECT verdict = 'PERMIT', seq, agent FROM timeline
              WHERE {where} AND request = ? AND type = 'decision' ORDER BY ALL"""
    seq_by_agent = {agent: seq for _, seq, agent in context.query_views(sql, [*parameters, name])}
    if not seq_by_agent:
        hint = f"; for the entry at that position, write @{name}" if name.isdigit() else ""
        raise NotFound(f"no request has the id {name}{hint}")
    if len(seq_by_agent) > 1:
        choices = ", ".join(f"@{seq} ({agent})" for agent, seq in [*seq_by_agent.items()][:10])
        raise BadInput(f"several agents used the id {name}; choose one of {choices}")
    return int(*seq_by_agent.values())


def explain_entry(context: ReadContext, seq: int) -> Explanation:
    line = context.get_line(seq)
    try:
        entry: Entry[Any] | None = context.get_entry(seq)
    except BadInput:
        entry = None
    row = context.build_row(seq, entry)
    extra_fields: dict[str, Any] = {}
    if entry and isinstance(entry.body, Decision):
        extra_fields = _get_receipt_fields(context, entry)
    elif entry:
        body, references = get_payload(entry), get_references(entry)
        linked_seqs = {references[column] for column in ("hold", "permit", "cause")} - {None, seq}
        extra_fields = {
            "signer": entry.body.parsed.signer if isinstance(entry.body, SignedStatement) else None,
            "mandate": body.mandate if isinstance(body, IssueMandate) else None,
            "mandate_id": references["mandate"],
            "hold": references["hold"],
            "related": tuple(context.get_rows(sorted(linked_seqs))),
        }
        if isinstance(body, NodeEntryBody):
            extra_fields |= _get_memory_fields(context, entry)
    return Explanation(
        moment=context.moment,
        seq=seq,
        at=row.at,
        type=row.type,
        tenant=row.tenant,
        summary=row.summary,
        integrity=context.head.get_entry_trust(seq),
        line=line.decode(errors="replace"),
        **extra_fields,
    )


def _get_memory_fields(context: ReadContext, entry: Entry[NodeEntryBody]) -> dict[str, Any]:
    body, node = entry.body, entry.body.get_node(entry.tenant)
    if isinstance(body, Revised):
        revision = context.state.revisions.as_of(entry.seq).get(node)
        belief = build_belief(context, revision) if revision and revision.seq == entry.seq else None
        return {"node": node, "belief": belief, "findings": body.notes}
    evaluated = body.proposal if isinstance(body, Held) else body
    return {"node": node, "findings": getattr(evaluated, "findings", ())}


_RECEIPT_FIELDS = (
    *("decision", "reason", "detail", "request_id", "agent_id", "action", "amount_cents"),
    *("currency", "human_id", "mandate_id", "mandate_sha256", "policy_id", "policy_sha256"),
    *("record", "risk", "controls", "hold"),
)


def _get_receipt_fields(context: ReadContext, entry: Entry[Decision]) -> dict[str, Any]:
    receipt, past_state = entry.body, context.state.as_of(entry.seq)
    issued = past_state.mandates.get(receipt.mandate_id or "")
    mandate = issued.mandate if issued and issued.sha256 == receipt.mandate_sha256 else None
    human = past_state.people.get(receipt.human_id or "")
    revoked = issued.find_revocation(context.state) if issued and mandate else None
    mandate_seqs = [issued.seq if issued and mandate else None, revoked.seq if revoked else None]
    related = context.get_rows(
        sorted(
            {*_find_related_seqs(context, entry), *(seq for seq in mandate_seqs if seq is not None)}
        )
    )
    outcomes = [row for row in related if row.type == "outcome"]
    request, beliefs = msgspec.json.decode(receipt.request), None
    if isinstance(request, dict):
        beliefs = request.get("relies_on")
        request = dict.fromkeys(list_policy_fields(past_state.config.policy, request)) | request
    hold = past_state.holds.get(receipt.hold) if receipt.hold and receipt.approvals else None
    ballots = hold.ballots if hold else ()
    before = _describe_circumstances(past_state, entry, entry.time)
    after = _describe_circumstances(context.state, entry, context.moment.time)
    return {name: getattr(receipt, name) for name in _RECEIPT_FIELDS} | {
        "human_roles": human.roles if human else (),
        "mandate": mandate,
        "approvers": tuple(ballot.person for ballot in ballots if ballot.seq in receipt.approvals),
        "record_fields": _get_record_fields(past_state, entry, receipt.record),
        "inherited_records": tuple(
            InheritedRecord(record, _get_record_fields(past_state, entry, record))
            for record in receipt.inherited_records
        ),
        "outcome": getattr(context.get_entry(outcomes[-1].seq).body, "status", None)
        if outcomes and receipt.decision == "PERMIT"
        else None,
        "request": request,
        "relies_on": tuple(list_cited_beliefs(context, entry.seq, entry.tenant or "", beliefs)),
        "checks": tuple(build_checklist(context, entry, mandate)),
        "circumstances": tuple(Circumstance(name, before[name], after[name]) for name in before),
        "related": tuple(related),
    }


def _get_record_fields(
    state: State, entry: Entry[Decision], consulted: Consulted | None
) -> dict[str, Any] | None:
    record = consulted and state.records.get((entry.tenant or "", consulted.type, consulted.key))
    return record.fields if record else None


def _find_related_seqs(context: ReadContext, entry: Entry[Decision]) -> list[int]:
    """Return the positions of related entries. Retries are unbounded, so they are dropped first."""
    receipt = entry.body
    links: list[tuple[str, list[Any]]] = [
        ("request = ? AND agent = ?", [receipt.request_id, receipt.agent_id]),
        ("hold = ?", [receipt.hold]),
        ("permit = ?", [entry.seq if receipt.decision == "PERMIT" else None]),
    ]
    links = [(sql, values) for sql, values in links if None not in values]
    if not links:
        return []
    any_link = " OR ".join(f"({sql})" for sql, _ in links)
    sql = f"""SELECT seq FROM timeline WHERE ({any_link}) AND seq < ? AND seq <> ?
              ORDER BY {_IS_RETRY_SQL}, seq DESC LIMIT {MAX_RELATED}"""
    values = [value for _, link_values in links for value in link_values]
    return [seq for (seq,) in context.query_views(sql, [*values, context.size, entry.seq])]


def _describe_circumstances(state: State, entry: Entry[Decision], time: datetime) -> dict[str, str]:
    receipt = entry.body
    facts: dict[str, str] = {}
    if receipt.mandate_id:
        issued = state.mandates.get(receipt.mandate_id)
        revoked = issued.find_revocation(state) if issued else None
        facts["mandate"] = issued.get_state(state, time) if issued else "not logged"
        if revoked:
            facts["mandate"] = f"revoked by {revoked.by} at {format_display_time(revoked.at)}"
        problem = issued.find_issuer_error(state) if issued else "not known"
        facts["issuer"] = problem or f"{receipt.human_id} may delegate this"
    if receipt.agent_id:
        facts["agent"] = "active" if state.find_active_agent(receipt.agent_id) else "removed"
    policy = state.config.policy
    facts["policy"] = f"{policy.document.id} {policy.sha256[:12]}" if policy else "none"
    for consulted in filter(None, (receipt.record, *receipt.inherited_records)):
        record = state.records.get((entry.tenant or "", consulted.type, consulted.key))
        label = (
            "record" if consulted is receipt.record else f"{consulted.type} record {consulted.key}"
        )
        facts[label] = describe_record(consulted.key, record.version if record else None)
    return facts
