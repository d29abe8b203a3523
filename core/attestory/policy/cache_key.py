"""Build cache keys for Cedar decisions.

A call to Cedar costs more than the rest of the gate. A rule combines tests with `&&`, `||`, `!` and
`if`, so two requests by one agent for one action get the same decision if every test has the same
result. Simple comparisons are evaluated here; any other test is represented by the values that it
reads. This module never makes a decision.
"""

import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from attestory.policy.expressions import Path, get_context_path, get_scope_actions, iter_nodes

Context = dict[str, Any]
ContextFunction = Callable[[Context], Any]

_LONG_LIMIT = 2**63
_MAX_INPUT_BYTES = 512
_SCALARS = {str, int, bool}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


class _Uncacheable(Exception):
    """The request has no cache key."""


class CacheKeyBuilder:
    def __init__(self, rules: list[Any]) -> None:
        self._rules = rules
        self._get_tests = lru_cache(maxsize=1024)(self._compile_tests)

    def build_key(self, context: Context) -> object | None:
        """Return a key that is equal only for contexts with the same Cedar decision, or None.

        This holds provided that Cedar evaluates one of those contexts without an error.
        """
        request = context["request"]
        # Cedar rejects the entire context if one value has an unsupported type, such as float.
        has_only_scalars = _SCALARS.issuperset(map(type, context.get("record", {}).values()))
        if not has_only_scalars or abs(context.get("permitted_cents", 0)) >= _LONG_LIMIT:
            return None
        results = [request["agent_id"], request["tenant"], request["action"]]
        for test in self._get_tests(request["action"]):
            try:
                results.append(test(context))
            except KeyError, TypeError:
                results.append(None)  # an error in Cedar, if it evaluates this test
            except _Uncacheable:
                return None
        return tuple(results)

    def _compile_tests(self, action: str) -> list[ContextFunction]:
        bodies = [
            condition["body"]
            for rule in self._rules
            if (scope_actions := get_scope_actions(rule)) is None or action in scope_actions
            for condition in rule["conditions"]
        ]
        return [
            _compile_comparison(test) or _compile_input_encoder(test)
            for test in _iter_tests(bodies)
        ]


def _iter_tests(pending: list[Any]) -> Iterator[Any]:
    while pending:
        node = pending.pop()
        if node.keys() & {"&&", "||", "!", "if-then-else"}:
            pending += next(iter(node.values())).values()
        else:
            yield node


def _compile_lookup(path: Path) -> ContextFunction:
    if len(path) == 2:
        first, second = path
        return lambda context: context[first][second]

    def get_value(value: Any) -> Any:
        for step in path:
            value = value[step]
        return value

    return get_value


def _compile_term(node: Any) -> ContextFunction | None:
    """Compile a literal, a field, or arithmetic on them. Return None for any other `node`."""
    [(node_type, operands)] = node.items()
    if node_type == "Value" and type(operands) in _SCALARS:
        return lambda _: operands
    if node_type == "." and _is_plain_path(node):
        return _compile_lookup(get_context_path(node) or ())
    return (
        _compile_integer_operation(_ARITHMETIC[node_type], operands)
        if node_type in _ARITHMETIC
        else None
    )


def _is_plain_path(node: Any) -> bool:
    while "." in node:
        node = node["."]["left"]
    return bool(node == {"Var": "context"})


def _compile_integer_operation(
    operation: Callable[[int, int], Any], operands: Any
) -> ContextFunction | None:
    left, right = _compile_term(operands["left"]), _compile_term(operands["right"])
    if left is None or right is None:
        return None

    def apply_operation(context: Context) -> Any:
        left_value, right_value = left(context), right(context)
        if (
            type(left_value) is not int
            or type(right_value) is not int
            or abs(value := operation(left_value, right_value)) >= _LONG_LIMIT
        ):
            raise _Uncacheable
        return value

    return apply_operation


def _compile_comparison(node: Any) -> ContextFunction | None:
    [(node_type, operands)] = node.items()
    if node_type in _ORDERINGS:
        return _compile_integer_operation(_ORDERINGS[node_type], operands)
    if (
        node_type == "has"
        and type(name := operands["attr"]) is str
        and _is_plain_path(operands["left"])
    ):
        parent = _compile_lookup(get_context_path(operands["left"]) or ())
        return lambda context: name in dict.keys(parent(context))
    if node_type not in ("==", "!="):
        return None
    left, right = _compile_term(operands["left"]), _compile_term(operands["right"])
    if left is None or right is None:
        return None

    def are_equal(context: Context) -> bool:
        left_value, right_value = left(context), right(context)
        if type(left_value) not in _SCALARS:  # Cedar's sets have no order
            raise _Uncacheable
        return type(left_value) is type(right_value) and left_value == right_value

    return are_equal


def _compile_input_encoder(node: Any) -> ContextFunction:
    paths = sorted(
        {path for part in iter_nodes(node) if (path := get_context_path(part)) is not None}
    )

    def encode_values(context: Context) -> bytes:
        encoded = msgspec.json.encode([_resolve_path_prefix(context, path) for path in paths])
        if len(encoded) > _MAX_INPUT_BYTES:
            raise _Uncacheable
        return encoded

    return encode_values


def _resolve_path_prefix(value: Any, path: Path) -> tuple[int, Any]:
    """Return how many steps of `path` exist in `value`, and the value that they reach."""
    for depth, step in enumerate(path):
        if type(value) is not dict or step not in value:
            return depth, type(value) is dict
        value = value[step]
    return len(path), value
