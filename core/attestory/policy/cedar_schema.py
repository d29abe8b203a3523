"""Type-check one test of a rule with Cedar's validator, on a schema generated from the policy."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

import cedarpy

from attestory.policy.expressions import Path, get_context_path, iter_nodes
from attestory.policy.scopes import Expression, find_action_names

type CedarType = dict[str, Any]

_STRING, _LONG, _BOOLEAN = ({"type": name} for name in ("String", "Long", "Boolean"))
_SETS: list[CedarType] = [
    {"type": "Set", "element": element} for element in (_STRING, _LONG, _BOOLEAN)
]
_FIELD_TYPES: dict[str, CedarType] = {
    "string": _STRING,
    "integer": _LONG,
    "boolean": _BOOLEAN,
    "strings": _SETS[0],
}
_RECORD_FIELD_TYPES: list[CedarType] = [_STRING, _LONG, _BOOLEAN, *_SETS]
_MAX_TYPINGS = len(_RECORD_FIELD_TYPES) ** 3
_ALWAYS_PRESENT = frozenset(
    {
        ("request",),
        ("permitted_cents",),
        *(("request", n) for n in ("agent_id", "tenant", "action")),
    }
)
_PROBE_DETAILS = re.compile(r'for policy `policy0`, | for Action::".*?"')
_PARENTHESIZED_PATH = re.compile(r"(?<![\w])\(((?:context|principal|resource)(?:\.\w+)+)\)")
_CONSTANT_PROBES = ((False, "policy1"), (True, "policy2"))
# The validator rejects these so that policies can be analysed. They evaluate correctly.
_IGNORED_ERRORS = ("empty set literals", "may not be called with non-literal")


class ContextShape(NamedTuple):
    """What the actions that reach a test provide."""

    field_types: Mapping[str, Sequence[str]]
    """For each request field, each type that one of the actions gives it."""
    has_record: bool


class Validation(NamedTuple):
    error: str | None = None
    constant: bool | None = None
    """The result of the test, if it is the same for every request."""


def validate_test(test: Expression, shape: ContextShape) -> Validation:
    """Records have no declared types, so `test` is valid if any typing of their fields is."""
    test = _normalize_literal(test)
    paths = {path for node in iter_nodes(test) if (path := get_context_path(node))}
    candidates = _list_candidate_types(paths, shape)
    first_result = None
    for typing in islice(_generate_typings(candidates), _MAX_TYPINGS + len(_RECORD_FIELD_TYPES)):
        result = _run_validator(json.dumps(test), json.dumps(_build_schema(test, typing, shape)))
        if result.error is None:
            return result
        first_result = first_result or result
    compares_objects = any("Record" in node for node in iter_nodes(test)) and any(
        path[0] == "record" for path in paths
    )
    is_exhaustive = prod(map(len, candidates.values())) <= _MAX_TYPINGS and not compares_objects
    return first_result if first_result and is_exhaustive else Validation()


def _normalize_literal(test: Expression) -> Expression:
    """Only a literal's type matters in a comparison with a field, so such tests share a result."""
    [(operator, operands)] = test.items()
    if operator in ("==", "!=", "<", "<=", ">", ">=", "contains") and "." in operands["left"]:
        literal = operands["right"].get("Value")
        if type(literal) in (str, int) and get_context_path(operands["left"]):
            return {operator: operands | {"right": {"Value": type(literal)()}}}
    return test


def _list_candidate_types(paths: set[Path], shape: ContextShape) -> dict[Path, list[CedarType]]:
    candidates: dict[Path, list[CedarType]] = {}
    parents = {path[:length] for path in paths for length in range(len(path))}
    for path in sorted(paths):
        if path[0] == "request" and path[1:] and path[1] in shape.field_types:
            candidates[path[:2]] = [_FIELD_TYPES[name] for name in shape.field_types[path[1]]]
        elif path[0] == "record" and path[1:] and shape.has_record and path not in parents:
            candidates[path] = _RECORD_FIELD_TYPES
    return candidates


def _generate_typings(candidates: dict[Path, list[CedarType]]) -> Iterator[dict[Path, CedarType]]:
    """Yield every typing, starting with those in which all fields have the same type."""
    for common in _RECORD_FIELD_TYPES[:3]:
        yield {path: common if common in types else types[0] for path, types in candidates.items()}
    for types in product(*candidates.values()):
        yield dict(zip(candidates, types, strict=True))


def _build_schema(test: Expression, typing: dict[Path, CedarType], shape: ContextShape) -> Any:
    """An attribute is required where `test` reads it: at run time, a missing one denies."""
    required = set(_ALWAYS_PRESENT)
    for node in iter_nodes(test):
        path = get_context_path(node["has"]["left"] if "has" in node else node) or ()
        required.update(path[: length + 1] for length in range(len(path)))
    declared: dict[Path, CedarType | None] = {("request",): None}
    if shape.has_record:
        declared |= {("record",): None, ("permitted_cents",): _LONG}
    context: CedarType = {"type": "Record", "attributes": {}}
    for path, leaf_type in (declared | typing).items():
        parent = context
        for length, name in enumerate(path, 1):
            own_type = leaf_type if length == len(path) else None
            attribute = own_type or {"type": "Record", "attributes": {}}
            is_required = path[:length] in required
            parent = parent["attributes"].setdefault(name, attribute | {"required": is_required})
    applies_to = {"principalTypes": ["Agent"], "resourceTypes": ["Tenant"], "context": context}
    actions = {name: {"appliesTo": applies_to} for name in ("*", *find_action_names(test))}
    return {"": {"entityTypes": {"Agent": {}, "Tenant": {}}, "actions": actions}}


@lru_cache(maxsize=4096)
def _run_validator(test_json: str, schema_json: str) -> Validation:
    """cedarpy omits the validator's warnings, which is where it reports an impossible rule.

    The validator skips an operand that short-circuiting never reaches. So the ill-typed
    `test && 1` passes only if `test` is always false, and `test || 1` only if it is always true.
    """
    test = json.loads(test_json)
    probes = [test, *({op: {"left": test, "right": {"Value": 1}}} for op in ("&&", "||"))]
    errors = cedarpy.validate_policies("\n".join(map(_format_rule, probes)), schema_json).errors
    failed = {error.policy_id for error in errors}
    if "policy0" not in failed:
        constants = [value for value, key in _CONSTANT_PROBES if key not in failed]
        return Validation(constant=constants[0] if constants else None)
    messages = (
        _PROBE_DETAILS.sub("", error.error)
        for error in errors
        if error.policy_id == "policy0" and not any(text in error.error for text in _IGNORED_ERRORS)
    )
    return Validation(error=min(messages, default=None))


def format_test(test: Expression) -> str:
    """Return `test` as Cedar text."""
    text = _format_rule(test)
    text = text[text.index("{") + 1 : text.rindex("}")].strip()
    while (simplified := _PARENTHESIZED_PATH.sub(r"\1", text)) != text:
        text = simplified
    return text


def _format_rule(condition: Expression) -> str:
    scope = {variable: {"op": "All"} for variable in ("principal", "action", "resource")}
    rule = {"effect": "forbid", **scope, "conditions": [{"kind": "when", "body": condition}]}
    policy_set = {"staticPolicies": {"rule": rule}, "templates": {}, "templateLinks": []}
    return cedarpy.policies_from_json_str(json.dumps(policy_set))
