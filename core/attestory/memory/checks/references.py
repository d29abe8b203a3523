"""Check references. An item is held or blocked with the nodes it references, so none dangles."""

from collections import defaultdict
from collections.abc import Iterator

from attestory.memory.findings import Verdict
from attestory.memory.indexes import MemoryIndexes
from attestory.memory.planned_item import MAX_KEY_LENGTH, PlannedItem
from attestory.memory.state import MemoryState, Node


def _iter_targets(state: MemoryState, planned: PlannedItem) -> Iterator[tuple[str, Node]]:
    """Yield each node that `planned` references, with the name of the check that covers it."""
    if planned.content is None or planned.content.retracted or planned.is_unchanged:
        return
    for _, target in state.iter_references(planned.node, planned.content.fields):
        yield "refs_exist", state.resolve_alias(target)
    for name in planned.content.contradicts:
        kind, _, key = name.partition(":")
        yield "contradicts_ref", state.resolve_alias(planned.node.make_sibling(kind, key))


def check_references(state: MemoryState, planned_items: list[PlannedItem]) -> None:
    items_by_node = {planned.node: planned for planned in planned_items if not planned.is_unchanged}
    dependents: dict[Node, list[tuple[str, PlannedItem]]] = defaultdict(list)
    for planned in planned_items:
        for check, target in dict.fromkeys(_iter_targets(state, planned)):
            sibling = items_by_node.get(target)
            if check == "contradicts_ref" and target == planned.node:
                planned.block_item(check, "an item cannot contradict itself")
            elif sibling and sibling.content and sibling.content.retracted:
                planned.block_item(check, f"{target.id} is retracted by this same file")
            elif state.get_belief(target) or target == planned.node:
                continue
            elif sibling:
                dependents[target].append((check, planned))
            elif any(state.iter_pending_holds(state.node_holds.get(target, ()))):
                _add_dependency(planned, target)
            else:
                planned.block_item(
                    check, f"there is no {target.id[:600]}; {_suggest_remediation(state, target)}"
                )
    _check_retractions(state, planned_items)
    for outcome in ("blocked", "held"):
        worklist = [node for node in dependents if items_by_node[node].action == outcome]
        while worklist:
            target = worklist.pop()
            for check, planned in dependents.pop(target, ()):
                if outcome == "blocked":
                    planned.block_item(check, f"{target.id} is blocked")
                else:
                    _add_dependency(planned, target)
                worklist.append(planned.node)


def _suggest_remediation(state: MemoryState, target: Node) -> str:
    is_known = len(target.key) <= MAX_KEY_LENGTH and target.partition in state.partitions
    matches = MemoryIndexes.get_or_create(state).find_similar(target) if is_known else []
    return f"did you mean {matches[0].key!r}?" if matches else "declare it, or correct the name"


def _add_dependency(planned: PlannedItem, target: Node) -> None:
    planned.waits_for.append(target)
    planned.add_finding(
        "ref_held", Verdict.ALLOW, f"it waits for {target.id}, which must be approved first"
    )


def _check_retractions(state: MemoryState, planned_items: list[PlannedItem]) -> None:
    """Block a retraction unless every referrer is retracted before it, in this file or earlier."""
    retracted_nodes: set[Node] = set()
    for planned in planned_items:
        if planned.content and planned.content.retracted and planned.action != "unchanged":
            remaining_referrers = (
                r.node for r in state.iter_referrers(planned.node) if r.node not in retracted_nodes
            )
            if referrer := next(
                (node for node in remaining_referrers if node != planned.node), None
            ):
                planned.block_item(
                    "refs_exist", f"{referrer.id} refers to it; retract or change that first"
                )
            elif planned.action == "retract":
                retracted_nodes.add(planned.node)
