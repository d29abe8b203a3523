"""Find tests that exclude each other, such as `x == "a" && x == "b"`, which are well typed."""

import json
import operator
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

from attestory.policy.expressions import get_context_path
from attestory.policy.scopes import Evaluator, Expression, evaluate_condition

_OPERATORS = frozendict(
    {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
    | {">": operator.gt, ">=": operator.ge}
)


class _Comparison(NamedTuple):
    """A test as a function of one subject. An opaque test is its own, boolean, subject."""

    subject: Expression
    literal: Any
    operator: str = "=="
    is_reversed: bool = False

    def evaluate_at(self, value: Any) -> bool | None:
        if type(value) is not type(self.literal):
            return None
        operands = (self.literal, value) if self.is_reversed else (value, self.literal)
        return bool(_OPERATORS[self.operator](*operands))


def find_contradiction(
    condition: Expression, tests: list[Expression], evaluate_test: Evaluator
) -> Expression | None:
    """Return a subject of `tests` for whose every value `condition` is false."""
    groups = defaultdict[str, dict[int, _Comparison]](dict)
    for test in tests:
        comparison = _parse_comparison(test)
        groups[json.dumps(comparison.subject)][id(test)] = comparison

    def evaluate_case(group: dict[int, _Comparison], value: Any, test: Expression) -> bool | None:
        return group[id(test)].evaluate_at(value) if id(test) in group else evaluate_test(test)

    for group in (group for group in groups.values() if len(group) > 1):
        values = (value for member in group.values() for value in _list_neighbours(member.literal))
        if all(
            evaluate_condition(condition, partial(evaluate_case, group, v)) is False for v in values
        ):
            return next(iter(group.values())).subject
    return None


def _parse_comparison(test: Expression) -> _Comparison:
    [(name, operands)] = test.items()
    for side, other in (("left", "right"), ("right", "left")) if name in _OPERATORS else ():
        subject, literal = operands[side], operands[other].get("Value")
        is_comparable = type(literal) is int or (literal is not None and name in ("==", "!="))
        if is_comparable and (get_context_path(subject) or "Var" in subject):
            return _Comparison(subject, literal, name, side == "right")
    return _Comparison(test, True)


def _list_neighbours(literal: Any) -> list[Any]:
    """Return `literal`, and a value from each range or class that it separates."""
    if type(literal) is bool:
        return [True, False]
    if type(literal) is int:
        return [literal - 1, literal, literal + 1]
    return [literal, f"{literal}\0" if type(literal) is str else {}]
