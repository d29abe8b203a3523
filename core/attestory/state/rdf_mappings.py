"""The RDF mappings of the entry types, in the vocabulary of `ontology/governance.ttl`.

Only the entry that creates a node describes it; other entries refer to it. A later change is a
separate node, so the graph is append-only.
"""

import msgspec

from attestory.authority.statement import compute_digest
from attestory.ledger.entry_graph import (
    TRIPLE_PATTERN,
    TRUE_LITERAL,
    EntryGraph,
    Fields,
    RdfMapping,
    format_datetime,
    format_integer,
    format_optional_integer,
    format_optional_string,
    format_string,
)
from attestory.policy.document import Policy


def describe_enrichment(graph: EntryGraph, act: Fields) -> None:
    graph.source_class = "PROPOSED"
    lines = act["triples"].split("\n") if graph.includes_enrichment else ()
    graph.triples += [line[:-2] for line in lines if TRIPLE_PATTERN.fullmatch(line)]


def _get_writer_iri(graph: EntryGraph, body: Fields) -> str | None:
    return graph.build_optional_iri("agent", body.get("agent_id")) or graph.build_optional_iri(
        "human", body.get("human_id")
    )


def describe_genesis(graph: EntryGraph, body: Fields) -> None:
    graph.source_class = "AUTHORITATIVE"
    _add_human(graph, body["owner"])


def describe_person(graph: EntryGraph, act: Fields) -> None:
    _add_human(graph, act["name"])
    _add_change(graph, [graph.build_iri("human", act["name"])], act)


def _add_human(graph: EntryGraph, name: str) -> None:
    node = graph.build_iri("human", name)
    graph.add_triples(node, "Human", id=format_string(name), documentedBy=graph.iri)


def describe_agent(graph: EntryGraph, act: Fields) -> None:
    graph.add_triples(
        graph.build_optional_iri("agent", act["agent_id"]),
        "Agent",
        id=format_string(act["agent_id"]),
        documentedBy=graph.iri,
    )
    _add_change(graph, [graph.build_iri("agent", act["agent_id"])], act)


def describe_policy(graph: EntryGraph, act: Fields) -> None:
    policy = msgspec.convert(act["policy"], Policy)
    sha256, specs = compute_digest(policy), [spec for spec in policy.actions.values() if spec]
    node = graph.build_iri("policy", sha256)
    graph.add_triples(
        node,
        "Policy",
        id=format_string(policy.id),
        digest=format_string(sha256),
        documentedBy=graph.iri,
    )
    for control in dict.fromkeys(control for spec in specs for control in spec.controls):
        graph.add_triples(graph.build_iri("control", control), "Control", id=format_string(control))
        graph.add_triples(node, None, requiresControl=graph.build_iri("control", control))
    for risk in dict.fromkeys(spec.risk for spec in specs if spec.risk):
        graph.add_triples(graph.build_iri("risk", risk), "Risk", id=format_string(risk))
        controls = [
            graph.build_iri("control", control)
            for spec in specs
            if spec.risk == risk
            for control in spec.controls
        ]
        graph.add_triples(graph.build_iri("risk", risk), None, mitigatedBy=controls)
        graph.add_triples(node, None, addressesRisk=graph.build_iri("risk", risk))
    _add_change(graph, [node], act)


def describe_mandate(graph: EntryGraph, act: Fields) -> None:
    mandate = act["mandate"]
    graph.add_triples(
        graph.build_iri("mandate", mandate["id"]),
        "Mandate",
        id=format_string(mandate["id"]),
        issuedBy=graph.signer,
        delegatesTo=graph.build_iri("agent", mandate["agent_id"]),
        allowsAction=[format_string(action) for action in mandate["actions"]],
        purpose=format_optional_string(mandate.get("purpose")),
        currency=format_optional_string(mandate.get("currency")),
        maxAmountCents=format_optional_integer(mandate.get("max_amount_cents")),
        maxTotalCents=format_optional_integer(mandate.get("max_total_cents")),
        maxUses=format_optional_integer(mandate.get("max_uses")),
        notBefore=mandate.get("not_before") and format_datetime(mandate["not_before"]),
        expiresAt=format_datetime(mandate["expires_at"]),
        documentedBy=graph.iri,
    )


def describe_decision(graph: EntryGraph, body: Fields) -> None:
    get, action, decision = (
        body.get,
        graph.build_local_iri("action"),
        graph.build_local_iri("decision"),
    )
    request = get("request")
    records = [record for record in (get("record"), *get("inherited_records", ())) if record]
    cited = request.get("relies_on") if type(request) is dict else None
    graph.source_class = "AUTHORITATIVE"
    graph.add_triples(
        action,
        "Action",
        hasDecision=decision,
        requestId=format_optional_string(get("request_id")),
        actionName=format_optional_string(get("action")),
        requestedBy=graph.build_optional_iri("agent", get("agent_id")),
        underMandate=graph.build_optional_iri("mandate", get("mandate_id")),
        onAuthorityOf=graph.build_optional_iri("human", get("human_id")),
        amountCents=format_optional_integer(get("amount_cents")),
        currency=format_optional_string(get("currency")),
        reliesOn=[
            graph.build_belief_iri(*node.partition(":")[::2]) for node in cited if type(node) is str
        ]
        if type(cited) is list
        else None,
    )
    graph.add_triples(
        decision,
        "Decision",
        outcome=format_string(body["decision"]),
        reason=format_string(body["reason"]),
        documentedBy=graph.iri,
        usedPolicy=graph.build_optional_iri("policy", get("policy_sha256")),
        revocationRevision=format_optional_integer(get("revocation_revision")),
        carriesRisk=graph.build_optional_iri("risk", get("risk")),
        appliedControl=[graph.build_iri("control", control) for control in get("controls", ())],
        consulted=[
            graph.build_iri("record", graph.tenant, consulted["type"], consulted["key"])
            for consulted in records
        ],
        recordVersion=[
            iri
            for consulted in records
            if (iri := graph.build_seq_iri("entry", consulted["version"]))
        ],
        replays=graph.build_seq_iri("decision", get("first_receipt")),
        onHold=graph.build_seq_iri("hold", get("hold")),
        approvedThrough=[f"<{graph.base_iri}vote:{seq:d}>" for seq in get("approvals", ())],
    )
    if get("hold") == graph.seq:
        _add_hold(graph, body, action)


def _add_hold(graph: EntryGraph, body: Fields, subject_iri: str) -> None:
    rules = [format_string(need["rule"]) for need in body.get("needs", ())]
    graph.add_triples(
        graph.build_local_iri("hold"),
        "Hold",
        holds=subject_iri,
        rule=rules,
        proposedBy=_get_writer_iri(graph, body),
        documentedBy=graph.iri,
    )


def describe_memory_hold(graph: EntryGraph, body: Fields) -> None:
    graph.source_class = "AUTHORITATIVE"
    _add_hold(graph, body, graph.build_belief_iri(body["kind"], body["key"], body.get("scope", "")))


def make_vote_mapping(kind: str) -> RdfMapping:
    return lambda graph, act: graph.add_triples(
        graph.build_local_iri("vote"),
        kind,
        onHold=graph.build_seq_iri("hold", act["hold"]),
        madeBy=graph.signer,
        comment=format_string(act["reason"]),
        ownProposal=TRUE_LITERAL if act.get("alone") else None,
        documentedBy=graph.iri,
    )


def describe_outcome(graph: EntryGraph, body: Fields) -> None:
    graph.add_triples(
        graph.build_local_iri("outcome"),
        "Outcome",
        outcomeOf=graph.build_seq_iri("action", body["permit"]),
        status=format_string(body["status"]),
        reportedBy=graph.build_optional_iri("agent", body["agent_id"]),
        comment=format_optional_string(body.get("detail")),
        documentedBy=graph.iri,
    )


def describe_revision(graph: EntryGraph, body: Fields) -> None:
    content, number = body["content"], body["revision"]
    belief = graph.build_belief_iri(body["kind"], body["key"], body.get("scope", ""))
    graph.source_class = content["source_class"]
    if number == 1:
        name, scope = (
            f"{body['kind']}:{body['key']}",
            format_optional_string(body.get("scope") or None),
        )
        graph.add_triples(
            belief, "Belief", id=format_string(name), kind=format_string(body["kind"]), scope=scope
        )
    graph.add_triples(
        _build_revision_iri(belief, number),
        "Revision",
        revisionOf=belief,
        revision=format_integer(number),
        supersedes=_build_revision_iri(belief, number - 1) if number > 1 else None,
        written=format_string(body["action"]),
        content=format_string(msgspec.json.encode(content["fields"]).decode()),
        source=format_string(content["source"]),
        proposedBy=_get_writer_iri(graph, body),
        onHold=graph.build_seq_iri("hold", body.get("hold")),
        follows=graph.build_seq_iri("entry", body["cause"]),
        resolves=[f"<{graph.base_iri}contradiction:{seq:d}>" for seq in body.get("resolves", ())],
        documentedBy=graph.iri,
    )


def _build_revision_iri(belief: str, number: int) -> str:
    return f"{belief.replace(':belief:', ':revision:', 1)[:-1]}:{number:d}>"


def describe_contradiction(graph: EntryGraph, body: Fields) -> None:
    sides = zip(body["nodes"], body["revisions"], strict=True)
    graph.add_triples(
        graph.build_local_iri("contradiction"),
        "Contradiction",
        between=[
            _build_revision_iri(graph.build_belief_iri(kind, key, scope), number)
            for (_, scope, kind, key), number in sides
        ],
        detector=format_string(body["detector"]),
        comment=format_string(body["detail"]),
        documentedBy=graph.iri,
    )


def describe_recovery(graph: EntryGraph, act: Fields) -> None:
    _add_change(graph, [], act)


def make_change_mapping(kind: str, field: str) -> RdfMapping:
    """Map an act to a Change of the node of `kind` whose id is in `field`."""
    return lambda graph, act: _add_change(graph, [graph.build_iri(kind, str(act[field]))], act)


def make_record_mapping(field: str) -> RdfMapping:
    """Map an act to a Change of the records whose keys are in `field`."""
    return lambda graph, act: _add_change(
        graph,
        [graph.build_iri("record", graph.tenant, act["type"], key) for key in act[field]],
        act,
    )


def _add_change(graph: EntryGraph, changed: list[str], act: Fields) -> None:
    roles = [*act.get("roles", ()), *(act[name] for name in ("role", "grant") if name in act)]
    graph.add_triples(
        graph.build_local_iri("change"),
        "Change",
        changeType=format_string(graph.entry_type),
        changes=changed,
        role=[format_string(role) for role in roles],
        madeBy=graph.signer,
        comment=format_optional_string(act.get("reason")),
        documentedBy=graph.iri,
    )
