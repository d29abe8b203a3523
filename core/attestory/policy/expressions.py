"""Traverse Cedar expressions in their JSON form."""

from collections.abc import Iterator
from typing import Any

CONTEXT_ROOTS = ("request", "record", "permitted_cents")
MEMBER_OF = "a member of"
"""The key of a synthetic node, which represents any member of the set that it wraps."""

Path = tuple[str, ...]


def get_context_path(node: Any) -> Path | None:
    """Return ("a", "b") for `context.a.b` or `context.a has b`, and None for any other `node`."""
    steps: list[str] = []
    while isinstance(node, dict) and isinstance(step := node.get(".") or node.get("has"), dict):
        attr = step.get("attr", [])
        steps[:0], node = [attr] if isinstance(attr, str) else attr, step.get("left")
    return tuple(steps) if node == {"Var": "context"} else None


def iter_nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Yield every expression in `tree`, without descending into context paths."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            yield node
            if "Record" in node:  # its keys are user-defined, and may equal Cedar's operator names
                pending += node["Record"].values()
            elif get_context_path(node) is None and "Value" not in node:
                pending += node.values()


def get_scope_actions(rule: Any) -> list[str] | None:
    """Return the actions in the scope of `rule`, or None for all. Actions have no hierarchy."""
    scope = rule["action"]
    entities = scope.get("entities", [scope["entity"]] if "entity" in scope else None)
    return None if entities is None else [entity["id"] for entity in entities]


def iter_read_paths(tree: Any) -> Iterator[Path]:
    for node in iter_nodes(tree):
        path = get_context_path(node)
        if path is not None and not ("has" in node and len(path) == 1 and path[0] in CONTEXT_ROOTS):
            yield path


def iter_comparisons(tree: Any) -> Iterator[tuple[Any, Any]]:
    """Yield operand pairs that Cedar evaluates as unequal, with no error, if their types differ."""
    for node in iter_nodes(tree):
        pairs = []
        if operands := node.get("==") or node.get("!="):
            pairs = [(operands["left"], operands["right"])]
        elif isinstance(operands := node.get("contains"), dict) and "left" in operands:
            pairs = [(member, operands["right"]) for member in operands["left"].get("Set", ())]
        for first, second in pairs:
            if "has" not in first and "has" not in second:
                yield first, second
                yield second, first


def iter_memberships(tree: Any) -> Iterator[tuple[Any, Any]]:
    """Yield (set, member) for each membership test. A member of another type never matches."""
    for node in iter_nodes(tree):
        if operands := node.get("contains"):
            yield operands["left"], operands["right"]
        elif operands := node.get("containsAny") or node.get("containsAll"):
            for first, second in (
                (operands["left"], operands["right"]),
                (operands["right"], operands["left"]),
            ):
                yield from ((first, member) for member in second.get("Set", [{MEMBER_OF: second}]))
