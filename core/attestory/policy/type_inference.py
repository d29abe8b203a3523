"""Infer the types that a policy's rules expect of record fields.

Cedar evaluates `"true" == true` as false with no error, which would let a request bypass a forbid.
So the types are inferred from the rules, and enforced on each record.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from attestory.policy.expressions import (
    MEMBER_OF,
    Path,
    get_context_path,
    iter_comparisons,
    iter_memberships,
    iter_read_paths,
)

_TYPE_NAMES = {str: "string", int: "integer", bool: "boolean", list: "strings", float: "decimal"}
_ENTITIES = ("principal", "action", "resource")


class _FieldPair(NamedTuple):
    first: Path
    second: Path
    is_membership: bool

    def find_mismatch(self, context: Mapping[str, Any]) -> str | None:
        first, second = _get_at_path(context, self.first), _get_at_path(context, self.second)
        if first is None or second is None:
            return None
        by_members = self.is_membership or type(first) is type(second)
        first_types, second_types = (
            {*map(_get_type_name, value if by_members and type(value) is list else [value])}
            for value in (first, second)
        )
        if not first_types or not second_types or first_types == second_types:
            return None
        return (
            f"{'.'.join(self.first[1:])} has the type {' and '.join(sorted(first_types))}, "
            f"but the rules compare it with {'.'.join(self.second)}, "
            f"of the type {' and '.join(sorted(second_types))}"
        )


def _get_type_name(value: object) -> str:
    return _TYPE_NAMES.get(type(value), "object" if value is not None else "null")


class RuleTypes:
    """`rules` are in Cedar's JSON form, and `fields` give the types of a request's fields."""

    def __init__(self, rules: list[Any], fields: list[Mapping[str, Any]]) -> None:
        self._rules = rules
        self._declared_types: dict[str, set[str]] = {}
        for name, type_name in (field for field_types in fields for field in field_types.items()):
            self._declared_types.setdefault(name, set()).add(type_name)
        conditions = [rule["conditions"] for rule in self._rules]
        self._read_paths = set(iter_read_paths(conditions))
        self._comparisons = list(iter_comparisons(conditions))
        self._memberships = list(iter_memberships(conditions))
        self._record_types = self._infer_record_types(self._comparisons)
        self._member_types = self._infer_record_types(self._memberships)
        self._untyped_pairs = sorted(
            {
                *self._iter_untyped_pairs(self._comparisons, is_membership=False),
                *self._iter_untyped_pairs(self._memberships, is_membership=True),
            }
        )

    def _iter_untyped_pairs(
        self, pairs: list[tuple[Any, Any]], *, is_membership: bool
    ) -> Iterator[_FieldPair]:
        """Yield the `pairs` of fields with no declared type, which are checked by value."""
        for pair in pairs:
            sides = [side.get(MEMBER_OF, side) for side in pair]
            first, second = (None if "has" in side else get_context_path(side) for side in sides)
            if first and second and all(len(self._infer_types(side)) != 1 for side in sides):
                first, second = sorted((first, second))  # a record's field comes before a request's
                if first[0] == "record":
                    yield _FieldPair(first, second, is_membership)

    def _infer_record_types(self, pairs: list[tuple[Any, Any]]) -> dict[Path, set[str]]:
        """Map each record path that is first in one of `pairs` to the types of the second."""
        expected: dict[Path, set[str]] = {}
        for first, second in pairs:
            path = get_context_path(first) or ()
            if path[1:] and path[0] == "record" and (type_names := self._infer_types(second)):
                expected.setdefault(path[1:], set()).update(type_names)
        return expected

    def get_read_fields(self, root: str) -> tuple[str, ...] | None:
        """Return the fields of `root` (request or record) that rules read, or None for all."""
        if () in self._read_paths or (root,) in self._read_paths:
            return None
        return tuple({path[1] for path in self._read_paths if path[0] == root})

    def _infer_types(self, node: Any) -> set[str]:
        if MEMBER_OF in node:
            return {"string"} if "strings" in self._infer_types(node[MEMBER_OF]) else set()
        path = get_context_path(node) or ()
        if len(path) == 2 and path[0] == "request":
            return self._declared_types.get(path[1], set())
        if path == ("permitted_cents",) or node.keys() & {"+", "-", "*", "neg"}:
            return {"integer"}
        if "Set" in node:
            return {"strings"}
        if node.get("Var") in _ENTITIES or _get_entity_type(node):
            return {"entity"}
        return {_get_type_name(node["Value"])} - {"object"} if "Value" in node else set()

    def find_type_error(
        self, record: Mapping[str, Any], request: Mapping[str, Any] | None = None
    ) -> str | None:
        for path, type_names in self._record_types.items():
            value = _get_at_path(record, path)
            if value is not None and _TYPE_NAMES.get(type(value)) not in type_names:
                name, type_name = ".".join(path), _get_type_name(value)
                expected = min(type_names)
                return f"{name} has the type {type_name}, but the rules compare it as {expected}"
        for path, type_names in self._member_types.items():
            members = _get_at_path(record, path)
            for member in members if type(members) is list else ():
                if (type_name := _get_type_name(member)) not in type_names:
                    name = ".".join(path)
                    expected = min(type_names)
                    return f"{name} holds the type {type_name}, but the rules look for {expected}"
        for pair in self._untyped_pairs:
            if error := pair.find_mismatch({"record": record, "request": request}):
                return error
        return None


def _get_entity_type(node: Any) -> str | None:
    type_name: str | None = _get_at_path(node, ("Value", "__entity", "type"))
    return type_name


def _get_at_path(value: Any, path: Path) -> Any:
    for step in path:
        value = value.get(step) if type(value) is dict else None
    return value
