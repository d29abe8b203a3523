"""Convert the write gate's plans and held memory items to results for display."""

from collections import Counter, defaultdict, deque
from datetime import datetime
from typing import Any

from msgspec import Struct

from attestory.memory.entries import PlanAction, Proposal
from attestory.memory.findings import Finding
from attestory.memory.planned_item import PlannedItem
from attestory.memory.planner import refresh_proposal
from attestory.memory.state import Content, MemoryState, Node, Revision, SourceClass
from attestory.queries.context import ReadContext
from attestory.queries.revisions import Belief, build_belief
from attestory.review.holds import Hold, InvalidBasis


class Change(Struct, frozen=True):
    field: str
    old: Any
    new: Any


class ItemResult(Struct, frozen=True):
    id: str
    action: PlanAction
    checks: list[str]
    hold: int | None
    """The hold to decide: its own, or the one that it waits for. None in a dry run."""
    similar_to: list[str]
    findings: list[Finding]
    changes: list[Change]
    """Relative to the revision that it would replace."""
    waits_for: list[str]


class Plan(Struct, frozen=True):
    items: list[ItemResult]
    counts: dict[PlanAction, int]
    seq: int | None
    """The ingest's own entry. None for a dry run, which records nothing."""
    contradictions: int
    """The number of contradictions that the ingest detected."""


class MemoryHold(Struct, frozen=True):
    """A held memory item, with the belief that it would replace and similar beliefs."""

    node: Node
    claim: str
    fields: dict[str, Any]
    writer: str
    writer_is_agent: bool
    source: str
    scope: str
    source_class: SourceClass
    retracts: bool
    gap: str | None
    gap_reason: str | None
    findings: tuple[Finding, ...]
    old: Belief | None
    changes: list[Change]
    similar: list[Belief]
    waits_for: list[str]
    followers: list[str]
    """The held items that are written or rejected together with it."""
    similar_held: list[str]
    """Similar items that are not in memory, such as those proposed with it."""
    valid_from: datetime | None
    valid_until: datetime | None
    protected_by: str | None
    contradicts: tuple[str, ...]

    @property
    def effect(self) -> str:
        """A sentence that describes the effect of approval."""
        name = self.node.id
        if self.retracts:
            text = f"{name} is retracted; its history stays"
        elif self.old:
            text = f"{name} gets revision {self.old.revision + 1}; the old one stays in its history"
        else:
            text = f"memory keeps {name}" + " as a separate node" * bool(self.similar)
        times = {"from": self.valid_from, "until": self.valid_until}
        if validity := " ".join(f"{label} {time:%F}" for label, time in times.items() if time):
            text += f", valid {validity}"
        if self.waits_for:
            text += f", once {', '.join(self.waits_for)} is written"
        if self.protected_by:
            text += f". Only {self.protected_by} may change it"
        if self.contradicts:
            text += f". It disputes {', '.join(self.contradicts)}"
        if count := len(self.followers):
            text += f". {count:,} more {'items wait' if count > 1 else 'item waits'} for it"
        return f"{text}."


def _get_comparable_fields(content: Content) -> dict[str, Any]:
    times = {"valid_from": content.valid_from, "valid_until": content.valid_until}
    return content.fields | {
        **{name: time.isoformat() if time else None for name, time in times.items()},
        "source_class": content.source_class,
        "protected": content.protected_by.name if content.protected_by else None,
        "contradicts": list(content.contradicts) or None,
    }


def list_changes(old: Revision | None, new: Content | None) -> list[Change]:
    if old is None or new is None:
        return []
    if new.retracted:
        return [Change("retracted", False, True)]
    before, after = _get_comparable_fields(old.content), _get_comparable_fields(new)
    differing = (name for name in before | after if before.get(name) != after.get(name))
    return [Change(name, before.get(name), after.get(name)) for name in differing]


def build_plan_result(
    state: MemoryState, planned: list[PlannedItem], seq: int | None = None, contradictions: int = 0
) -> Plan:
    blocking_holds = _find_blocking_holds(state, planned)
    items = [
        ItemResult(
            id=item_plan.node.id,
            action=(action := item_plan.action),
            checks=list(dict.fromkeys(finding.check for finding in item_plan.findings)),
            hold=blocking_holds.get(item_plan.hold_id, item_plan.hold_id)
            if item_plan.hold_id
            else None,
            similar_to=item_plan.similar_to,
            findings=item_plan.findings,
            changes=[]
            if action == "unchanged"
            else list_changes(item_plan.current_belief, item_plan.content),
            waits_for=[node.id for node in item_plan.waits_for],
        )
        for item_plan in planned
    ]
    return Plan(items, dict(Counter(item.action for item in items)), seq, contradictions)


def _find_blocking_holds(state: MemoryState, planned: list[PlannedItem]) -> dict[int, int]:
    """Map each hold id to the nearest hold in its dependency chain that needs a vote."""
    stack = [item_plan.hold_id for item_plan in planned if item_plan.hold_id is not None]
    visited, waiters = set(stack), defaultdict[int, list[int]](list)
    blocking_holds: dict[int, int] = {}
    while stack:
        for hold in state.iter_pending_holds([stack.pop()]):
            if hold.needs:
                blocking_holds[hold.id] = hold.id
                continue
            for node in Proposal.from_hold(hold).waits_for:
                for awaited in state.node_holds.get(node, ()):
                    waiters[awaited].append(hold.id)
                    stack += {awaited} - visited
                    visited.add(awaited)
    queue = deque(blocking_holds.values())
    while queue:
        awaited = queue.popleft()
        for waiter in waiters[awaited]:
            if waiter not in blocking_holds:
                blocking_holds[waiter] = blocking_holds[awaited]
                queue.append(waiter)
    return blocking_holds


def build_memory_hold(context: ReadContext, hold: Hold) -> MemoryHold:
    state, proposal = context.state, Proposal.from_hold(hold)
    if any(state.iter_pending_holds([hold.id])):
        proposal = refresh_proposal(state, proposal)
    node, content = proposal.node, proposal.content
    # Once the item is written, the replaced revision is the one before its entry.
    old = state.as_of(hold.used_by - 1).get_belief(node) if hold.used_by else state.get_belief(node)
    similar_beliefs = {
        name: state.get_belief(node.make_sibling(node.kind, name.partition(":")[2]))
        for name in proposal.similar_to
    }
    return MemoryHold(
        node=node,
        claim=state.get_claim_text(node, content).strip(),
        fields=content.fields,
        writer=content.writer.name,
        writer_is_agent=content.writer.is_agent,
        source=content.source,
        scope=content.scope,
        source_class=content.source_class,
        retracts=content.retracted,
        gap=content.gap.slug if content.gap else None,
        gap_reason=content.gap_reason,
        findings=proposal.findings,
        old=build_belief(context, old) if old else None,
        changes=list_changes(old, content),
        similar=[build_belief(context, belief) for belief in similar_beliefs.values() if belief],
        similar_held=[name for name, belief in similar_beliefs.items() if not belief],
        waits_for=[
            other.id
            for other in proposal.waits_for
            if not state.get_belief(state.resolve_alias(other))
        ],
        followers=[
            follower.subject
            for follower in state.iter_pending_holds(state.waiting_holds.get(node, ()))
        ],
        valid_from=content.valid_from,
        valid_until=content.valid_until,
        protected_by=content.protected_by.name if content.protected_by else None,
        contradicts=content.contradicts,
    )


def describe_staleness(state: MemoryState, hold: Hold) -> str:
    """Describe what changed since the stale `hold` was evaluated."""
    if hold.basis == InvalidBasis.LAPSED:
        return "its approver was no longer eligible when it could be written"
    proposal = Proposal.from_hold(hold)
    old_schema, new_schema = (
        snapshot.find_schema(proposal.node.kind) for snapshot in (state.as_of(hold.id), state)
    )
    latest, changed = state.revisions.get(proposal.node), []
    if latest and latest.number != proposal.replaces:
        changed.append(f"{hold.subject} is now at revision {latest.number}")
    if old_schema is None or new_schema is None or old_schema.seq != new_schema.seq:
        same_vocabularies = (
            old_schema
            and new_schema
            and old_schema.schema.vocabularies == new_schema.schema.vocabularies
        )
        changed.append("the schema changed" if same_vocabularies else "the vocabulary changed")
    return "; ".join(changed) or f"{proposal.run.writer.name} may no longer write this"
