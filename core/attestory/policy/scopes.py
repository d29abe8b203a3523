"""The actions to which a rule can apply.

Action names are unbounded, so a pattern represents the names that only it matches.
"""

from collections.abc import Callable, Container, Iterator
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from attestory.policy.expressions import Path, get_context_path, iter_comparisons, iter_nodes

type Expression = dict[str, Any]
type Evaluator = Callable[[Expression], bool | None]
"""Evaluates one test; None means that the result depends on the request."""

_ACTION = {"Var": "action"}
_ACTION_PATH = ("request", "action")
_ENTITY_TYPES: dict[Path, str] = {("request", "agent_id"): "Agent", ("request", "tenant"): "Tenant"}
_SIDES = (("left", "right"), ("right", "left"))


def build_condition(rule: Expression) -> Expression:
    """Return the rule's scope, `when` and `unless` clauses as one expression."""
    terms = [
        _build_scope_test(variable, rule[variable])
        for variable in ("principal", "action", "resource")
        if rule[variable]["op"] != "All"
    ]
    terms += [
        clause["body"] if clause["kind"] == "when" else {"!": {"arg": clause["body"]}}
        for clause in rule["conditions"]
    ]
    return reduce(
        lambda left, right: {"&&": {"left": left, "right": right}}, terms or [{"Value": True}]
    )


def _build_scope_test(variable: str, scope: Expression) -> Expression:
    left = {"Var": variable}
    if scope["op"] == "is":
        parent = {"in": {"Value": {"__entity": scope["in"]["entity"]}}} if "in" in scope else {}
        return {"is": {"left": left, "entity_type": scope["entity_type"], **parent}}
    right: Expression = (
        {"Set": [{"Value": {"__entity": entity}} for entity in scope["entities"]]}
        if "entities" in scope
        else {"Value": {"__entity": scope["entity"]}}
    )
    return {scope["op"]: {"left": left, "right": right}}


def evaluate_condition(node: Expression, evaluate_test: Evaluator) -> bool | None:
    """Evaluate `node` in three-valued logic, where None is unknown."""
    [(operator, operands)] = node.items()
    if operator == "!":
        return _negate_result(evaluate_condition(operands["arg"], evaluate_test))
    if operator in ("&&", "||"):
        decisive = operator == "||"
        results = {evaluate_condition(side, evaluate_test) for side in operands.values()}
        return decisive if decisive in results else None if None in results else not decisive
    if operator == "if-then-else":
        guard, then, otherwise = (
            evaluate_condition(operands[part], evaluate_test) for part in ("if", "then", "else")
        )
        return then if guard or then == otherwise else otherwise if guard is False else None
    return operands if operator == "Value" and type(operands) is bool else evaluate_test(node)


def _negate_result(result: bool | None) -> bool | None:
    return None if result is None else not result


def evaluate_for_action(
    test: Expression, action: str, fields: Container[str] | None = None
) -> bool | None:
    """Return the result of `test` if `action` and its request `fields` determine it."""
    [(operator, operands)] = test.items()
    path = get_context_path(test) or ()
    if operator == "has" and path[1:] and path[0] == "request" and fields is not None:
        return None if path[1] in fields else False
    if (pattern := _get_like_pattern(test)) is not None:
        return fnmatchcase(action, pattern)
    if operator in ("==", "!=", "in", "contains"):
        for subject, other in ((operands[a], operands[b]) for a, b in _SIDES):
            members = [other] if operator in ("==", "!=") else other.get("Set", [other])
            names = [_get_action_name(subject, member) for member in members]
            if None not in names and _is_action(subject):
                return (action in names) != (operator == "!=")
    return None


def _is_action(node: Expression) -> bool:
    return node == _ACTION or ("." in node and get_context_path(node) == _ACTION_PATH)


def _get_action_name(subject: Expression, literal: Expression) -> str | None:
    value = literal.get("Value")
    if subject == _ACTION:
        entity = value.get("__entity", {}) if type(value) is dict else {}
        return entity["id"] if entity.get("type") == "Action" else None
    return value if type(value) is str else None


def _get_like_pattern(test: Expression) -> str | None:
    """Return the pattern that `test` matches the action against, in fnmatch syntax."""
    if "like" not in test or not _is_action(test["like"]["left"]):
        return None
    escapes = {ord(character): f"[{character}]" for character in "*?["}
    return "".join(
        "*" if element == "Wildcard" else element["Literal"].translate(escapes)
        for element in test["like"]["pattern"]
    )


def find_action_names(condition: Expression) -> list[str]:
    """Return each action that `condition` names, as an entity or as a string."""
    entities = (entity["id"] for entity in find_entities(condition) if entity["type"] == "Action")
    strings = (
        literal["Value"]
        for subject, literal in iter_comparisons(condition)
        if _is_action(subject) and type(literal.get("Value")) is str
    )
    return sorted({*entities, *strings})


def find_action_patterns(condition: Expression) -> list[str]:
    """Return each pattern in a `context.request.action like` test."""
    return sorted(
        {pattern for node in iter_nodes(condition) if (pattern := _get_like_pattern(node))}
    )


def find_named_entities(condition: Expression) -> list[tuple[str, str]]:
    """Return the type and id of each agent and tenant that `condition` names."""
    entities = {
        (e["type"], e["id"])
        for e in find_entities(condition)
        if e["type"] in _ENTITY_TYPES.values()
    }
    for subject, literal in iter_comparisons(condition):
        entity_type = _ENTITY_TYPES.get(get_context_path(subject) or ())
        if entity_type and type(literal.get("Value")) is str:
            entities.add((entity_type, literal["Value"]))
    return sorted(entities)


def find_entities(tree: Any) -> Iterator[dict[str, str]]:
    for node in iter_nodes(tree):
        if type(value := node.get("Value")) is dict and "__entity" in value:
            yield value["__entity"]


def intersect_patterns(first: str, second: str) -> str | None:
    """Return a name or pattern that both `first` and `second` cover, or None if there is none."""
    if "*" in first and "*" in second:
        first_prefix, *first_middle, first_suffix = first.split("*")
        second_prefix, *second_middle, second_suffix = second.split("*")
        prefix = max(first_prefix, second_prefix, key=len)
        suffix = max(first_suffix, second_suffix, key=len)
        candidate = "*".join([prefix, *first_middle, *second_middle, suffix])
    else:
        candidate = second if "*" in first else first
    return candidate if fnmatchcase(candidate, first) and fnmatchcase(candidate, second) else None
