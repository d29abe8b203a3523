"""The ledger entry types that the write gate creates."""

from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from attestory.ledger.entry import Body, Entry
from attestory.memory.batch import Item
from attestory.memory.findings import Finding
from attestory.memory.state import (
    Content,
    Contradiction,
    MemoryState,
    Node,
    Revision,
    WriteAction,
    Writer,
)
from attestory.review.holds import ApprovalRequirement, Hold

PlanAction = WriteAction | Literal["unchanged", "held", "blocked"]

_SUMMARY_VERBS: dict[WriteAction, str] = {
    "create": "remembered",
    "create_unmapped": "remembered, with no term,",
    "supersede": "superseded",
    "retract": "retracted",
}


class IngestRun(Struct, frozen=True, omit_defaults=True):
    """The tenant, writer and header of one ingest file."""

    tenant: str
    writer: Writer
    header: dict[str, Any]
    """The file's top-level scalar values, such as source, date and scope."""


class Proposal(Struct, frozen=True, omit_defaults=True):
    """The inputs needed to plan a held item again, and the result of its original plan."""

    run: IngestRun
    item: Item
    node: Node
    content: Content
    replaces: int
    """The number of the revision that the item would replace, or 0."""
    findings: tuple[Finding, ...]
    similar_to: tuple[str, ...] = ()
    waits_for: tuple[Node, ...] = ()

    @staticmethod
    def from_hold(hold: Hold) -> Proposal:
        return _decode_proposal(hold.payload)


_decode_proposal = msgspec.json.Decoder(Proposal).decode


class Ingested(Body):
    """An ingest by an agent; a person's is a signed statement. An entry for each item follows."""

    TYPE = "memory.ingest"

    agent_id: str
    source: str
    items: int
    sha256: str

    def apply_to_state(self, state: MemoryState, entry: Entry[Any]) -> None:
        state.ingests[self.agent_id, self.sha256] = entry.seq, entry.time

    def format_summary(self) -> str:
        items = f"{self.items:,} item{'s' * (self.items != 1)}"
        return f"{self.agent_id} proposed {items} from {self.source}"


class NodeEntryBody(Body, kw_only=True):
    kind: str
    key: str
    scope: str = ""
    agent_id: str | None = None
    human_id: str | None = None

    def get_node(self, tenant: str | None) -> Node:
        return Node(tenant or "", self.scope, self.kind, self.key)


def build_node_fields(node: Node, writer: Writer) -> dict[str, Any]:
    writer_field = "agent_id" if writer.is_agent else "human_id"
    return {"kind": node.kind, "key": node.key, "scope": node.scope, writer_field: writer.name}


@lru_cache(maxsize=256)
def _intern_values[*Ts](*values: *Ts) -> tuple[*Ts]:
    """Return a cached tuple equal to `values`, so that the items of an ingest share one copy."""
    return values


_parse_timestamp = lru_cache(maxsize=1)(datetime.fromisoformat)


class Revised(NodeEntryBody, kw_only=True):
    TYPE = "memory.revision"

    action: WriteAction
    revision: int
    content: Content
    fingerprint: str
    cause: int
    """The `seq` of the ingest, approval or promotion that caused this revision."""
    hold: int | None = None
    notes: tuple[Finding, ...] = ()
    resolves: tuple[int, ...] = ()
    """The ids of the contradictions that this revision resolves."""

    def apply_to_state(self, state: MemoryState, entry: Entry[Any]) -> None:
        seq, content = entry.seq, self.content
        partition, written_at = (
            _intern_values(entry.tenant or "", self.scope, self.kind),
            _parse_timestamp(entry.at),
        )
        writer, source, date, scope = _intern_values(
            content.writer, content.source, content.date, content.scope
        )
        node = Node._make((*partition, self.key))
        content = replace(content, writer=writer, source=source, date=date, scope=scope)
        revision = Revision(node, self.revision, self.action, seq, written_at, content, self.hold)
        if state.indexes:
            state.indexes.replace_belief(state.get_belief(node), revision)
        if self.revision == 1:
            state.partitions.add(partition, seq, node)
        state.revisions.set(node, seq, revision)
        state.index_references(revision, seq)
        if content.gap:
            state.gap_nodes.add(content.gap, seq, node)
        if self.hold is not None and (hold := state.holds.get(self.hold)):
            state.holds.set(hold.id, seq, replace(hold, used_by=seq))
        for contradiction_id in self.resolves:
            outcome = "retracted" if content.retracted else "superseded"
            state.resolve_contradiction(contradiction_id, seq, f"{node.id} was {outcome}")

    def format_summary(self) -> str:
        number = f", revision {self.revision}" if self.revision > 1 else ""
        return f"{_SUMMARY_VERBS[self.action]} {self.kind}:{self.key}{number}"


class Held(NodeEntryBody, kw_only=True):
    """An item held for review.

    If `needs` is empty, it only waits for held nodes that it references.
    """

    TYPE = "memory.held"

    hold: int
    content: str
    basis: str
    needs: tuple[ApprovalRequirement, ...]
    proposal: Proposal
    cause: int

    def apply_to_state(self, state: MemoryState, entry: Entry[Any]) -> None:
        proposal = self.proposal
        hold = Hold(
            id=entry.seq,
            kind="memory",
            tenant=entry.tenant or "",
            subject=proposal.node.id,
            agent_id=self.agent_id,
            proposer=self.human_id,
            content=self.content,
            basis=self.basis,
            payload=msgspec.json.encode(proposal),
            needs=self.needs,
            opened_at=entry.time,
            expires_at=None,
        )
        state.open_hold(hold)
        state.node_holds.add(proposal.node, entry.seq, hold.id)
        for awaited_node in proposal.waits_for:
            state.waiting_holds.add(awaited_node, entry.seq, hold.id)
        if proposal.content.gap and proposal.content.unmapped:
            state.gap_holds.add(proposal.content.gap, entry.seq, hold.id)

    def format_summary(self) -> str:
        reason = ", ".join(need.rule for need in self.needs) or "it waits for a held node"
        return f"held {self.kind}:{self.key}: {reason}"


class Blocked(NodeEntryBody, kw_only=True):
    """A blocked item. Its findings are stored, and its content is not."""

    TYPE = "memory.blocked"

    findings: tuple[Finding, ...]
    cause: int

    def format_summary(self) -> str:
        return f"blocked {self.kind}:{self.key}: {', '.join(f.check for f in self.findings)}"


class Contradicted(Body):
    """An advisory record of two conflicting claims. Both beliefs stay unchanged."""

    TYPE = "memory.contradiction"

    nodes: tuple[Node, Node]
    revisions: tuple[int, int]
    claims: tuple[str, str]
    detector: str
    detail: str

    def apply_to_state(self, state: MemoryState, entry: Entry[Any]) -> None:
        contradiction = Contradiction(
            entry.seq,
            self.nodes,
            self.revisions,
            self.claims,
            self.detector,
            self.detail,
            entry.time,
        )
        state.contradictions.set(entry.seq, entry.seq, contradiction)
        for node in self.nodes:
            state.node_contradictions.add(node, entry.seq, entry.seq)

    def format_summary(self) -> str:
        return f"{self.nodes[0].id} and {self.nodes[1].id} disagree ({self.detector})"
