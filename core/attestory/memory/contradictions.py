"""Detect the contradictions that a new revision creates and those that it resolves."""

from collections.abc import Iterator

from attestory.ledger.entry import PendingEntry
from attestory.memory.entries import Contradicted
from attestory.memory.indexes import MemoryIndexes, compute_slot
from attestory.memory.state import Content, MemoryState, Node, Revision

DECLARED_DETECTOR = "declared"


def draft_contradictions(state: MemoryState, nodes: list[Node]) -> Iterator[PendingEntry]:
    """Yield an entry for each new contradiction that involves one of `nodes`.

    Each pair is recorded once. A dismissed pair is not recorded again for the same claims.
    """
    for belief in filter(None, map(state.get_belief, nodes)):
        for conflicting_belief, detector, detail in _iter_conflicting_beliefs(state, belief):
            a, b = sorted((conflicting_belief, belief), key=lambda side: side.seq)
            pair = a.node, b.node
            claims = (
                _get_claim_or_content(state, a.node, a.content),
                _get_claim_or_content(state, b.node, b.content),
            )
            if not _is_recorded(state, pair, claims):
                body = Contradicted(pair, (a.number, b.number), claims, detector, detail)
                yield belief.node.tenant, body


def iter_resolved_ids(state: MemoryState, old: Revision, new: Content) -> Iterator[int]:
    """Yield the ids of the open contradictions that replacing `old` with `new` resolves.

    A contradiction is resolved when its claim or slot changes, or the valid times no longer
    overlap.
    """
    node = old.node
    has_claim_changed = new.retracted or _get_claim_or_content(
        state, node, old.content
    ) != _get_claim_or_content(state, node, new)
    has_slot_changed = compute_slot(state, node, new) != compute_slot(state, node, old.content)
    for contradiction in state.list_contradictions(node):
        other = state.get_belief(contradiction.nodes[contradiction.get_other_index(node)])
        is_disjoint = other is None or not _valid_times_overlap(new, other.content)
        has_left_slot = has_slot_changed and contradiction.detector != DECLARED_DETECTOR
        if contradiction.resolution is None and (has_claim_changed or is_disjoint or has_left_slot):
            yield contradiction.id


def _iter_conflicting_beliefs(
    state: MemoryState, belief: Revision
) -> Iterator[tuple[Revision, str, str]]:
    """Yield each belief that conflicts with `belief`, with the detector name and its detail."""
    node, content = belief.node, belief.content
    for name in content.contradicts:
        kind, _, key = name.partition(":")
        if other := state.get_belief(state.resolve_alias(node.make_sibling(kind, key))):
            yield other, DECLARED_DETECTOR, "declared by the writer"
    for conflict in MemoryIndexes.get_or_create(state).find_conflicts(belief):
        other = state.get_belief(node.make_sibling(node.kind, conflict.other_id))
        if other and _valid_times_overlap(content, other.content):
            yield other, conflict.detector, conflict.detail


def _is_recorded(state: MemoryState, pair: tuple[Node, Node], claims: tuple[str, str]) -> bool:
    sides = set(zip(pair, claims, strict=True))
    least_contradicted_node = min(
        pair, key=lambda node: len(state.node_contradictions.get(node, ()))
    )
    return any(
        (recorded.resolution is None or recorded.dismissed)
        and set(zip(recorded.nodes, recorded.claims, strict=True)) == sides
        for recorded in state.list_contradictions(least_contradicted_node)
    )


def _get_claim_or_content(state: MemoryState, node: Node, content: Content) -> str:
    """Return the claim text, or the joined content fields if there is no claim."""
    fields = (content.fields.get(name) for name in state.get_kind(node.kind).content_fields)
    text = state.get_claim_text(node, content) or "; ".join(str(v) for v in fields if v is not None)
    return text.strip()


def _valid_times_overlap(a: Content, b: Content) -> bool:
    return not a.has_ended(b.effective_from) and not b.has_ended(a.effective_from)
