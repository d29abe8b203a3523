"""Find rules that can never match, or that contain a test that never can."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

from attestory.authority.names import matches_any_pattern
from attestory.parsing.input_files import format_suggestion
from attestory.policy.cedar_schema import ContextShape, format_test, validate_test
from attestory.policy.contradictions import find_contradiction
from attestory.policy.document import ParsedPolicy
from attestory.policy.expressions import CONTEXT_ROOTS, get_context_path, iter_nodes
from attestory.policy.overrides import Overrides
from attestory.policy.rules import Rule
from attestory.policy.scopes import (
    Expression,
    evaluate_condition,
    evaluate_for_action,
    find_action_names,
    find_action_patterns,
    find_entities,
    intersect_patterns,
)

_MAX_LISTED_NAMES = 20
_ENTITY_SUMMARY = (
    "the principal is an Agent, the action an Action and the resource a Tenant, "
    "and they have no attributes, tags or parents"
)


class RuleFinding(NamedTuple):
    rule: Rule
    message: str
    is_error: bool = True


def validate_rules(policy: ParsedPolicy) -> list[RuleFinding]:
    """Return each rule's first error, or its warnings if it has no error."""
    validator, findings = _Validator(policy), list[RuleFinding]()
    for rule in policy.rules.parsed:
        warnings = []
        for finding in validator.validate_rule(rule):
            if finding.is_error:
                warnings = [finding]
                break
            warnings.append(finding)
        findings += warnings
    return [*findings, *dict.fromkeys(validator.find_override_conflicts())]


class _Validator:
    def __init__(self, policy: ParsedPolicy) -> None:
        self._policy, document = policy, policy.document
        delegated = (action for actions in document.delegation.values() for action in actions)
        self._declared = tuple(dict.fromkeys((*document.actions, *delegated)))
        self._patterns = tuple(name for name in self._declared if "*" in name)
        intersections = (intersect_patterns(*pair) for pair in combinations(self._patterns, 2))
        self._actions = [*dict.fromkeys((*self._declared, *filter(None, intersections), "*"))]
        # A misspelt action in a permit shows as a denial, so a permit confirms a spelling.
        permits = (rule.condition for rule in policy.rules.parsed if not rule.is_forbid)
        permitted = (name for condition in permits for name in find_action_names(condition))
        self._known_names = {name for name in self._declared if "*" not in name}
        self._known_names |= {
            name for name in permitted if matches_any_pattern(self._patterns, name)
        }

    def find_override_conflicts(self) -> Iterator[RuleFinding]:
        overrides = Overrides(self._policy)
        for action in self._actions:
            for rule, _, message in overrides.find_type_conflicts(action):
                yield RuleFinding(rule, message)
            for rule, message in overrides.find_total_conflicts(action):
                yield RuleFinding(rule, message)

    def validate_rule(self, rule: Rule) -> Iterator[RuleFinding]:
        yield from _check_wildcards(rule)
        yield from self._check_action_names(rule)
        actions = self._list_actions(rule)
        constants: dict[int, bool | None] = {}
        tests = []
        for test, reaching_actions in _find_tests(rule.condition, actions):
            shape = self._build_shape(reaching_actions)
            error, constant = validate_test(test, shape)
            if error or constant is ("!=" in test):
                problem = "always matches" if constant else "never matches"
                hint = _describe_context(test, shape, reaching_actions)
                causes = "; ".join(filter(None, (error, hint)))
                yield RuleFinding(rule, f"`{format_test(test)[:200]}` {problem}: {causes}")
            # An empty list is a deliberate placeholder, unless it makes the whole rule dead.
            constants[id(test)] = False if _searches_empty_set(test) else constant
            tests.append(test)
        if reason := self._find_impossibility(rule, actions, tests, constants):
            yield RuleFinding(rule, f"it never matches: {reason}", is_error=rule.is_forbid)

    def _list_actions(self, rule: Rule) -> list[str]:
        """Return names that represent every action that `rule` can distinguish."""
        for term in _flatten_operands(rule.condition, "&&"):
            is_action_list = "like" not in term and evaluate_for_action(term, "") is False
            if is_action_list and (names := find_action_names(term)):
                return names
        patterns = find_action_patterns(rule.condition)
        intersections = (
            intersect_patterns(*pair) for pair in product(patterns, (*self._actions, *patterns))
        )
        names = find_action_names(rule.condition)
        return [*dict.fromkeys((*names, *self._actions, *filter(None, intersections)))]

    def _build_shape(self, actions: list[str]) -> ContextShape:
        field_types = defaultdict[str, set[str]](set)
        for action in actions:
            for name, field_type in self._policy.get_visible_fields(action).items():
                field_types[name].add(field_type)
        has_record = any(self._policy.get_spec(action).record for action in actions)
        return ContextShape({name: sorted(t) for name, t in field_types.items()}, has_record)

    def _check_action_names(self, rule: Rule) -> Iterator[RuleFinding]:
        for name in (*find_action_names(rule.condition), *find_action_patterns(rule.condition)):
            is_known = name in self._known_names or name in self._patterns
            if is_known or ("*" in name and any(fnmatchcase(n, name) for n in self._known_names)):
                continue
            hint = format_suggestion(name, sorted(self._known_names), min_similarity=0.4)
            covering = [pattern for pattern in self._patterns if intersect_patterns(pattern, name)]
            if not covering and self._declared:
                message = (
                    f"the action {name} never matches, since `actions` and `delegation` have "
                    f"only {_join_names(self._declared)}{hint}"
                )
                yield RuleFinding(rule, message, is_error=rule.is_forbid)
            elif covering and rule.is_forbid:
                message = (
                    f"only the pattern {covering[0]} covers the action {name}, so its spelling "
                    f"cannot be checked; if it is right, list it under `actions`{hint}"
                )
                yield RuleFinding(rule, message, is_error=False)

    def _find_impossibility(
        self,
        rule: Rule,
        actions: list[str],
        tests: list[Expression],
        constants: dict[int, bool | None],
    ) -> str | None:
        def evaluate_test(action: str, test: Expression) -> bool | None:
            result = evaluate_for_action(test, action, self._policy.get_visible_fields(action))
            if get_context_path(test) == ("record",) and not self._policy.get_spec(action).record:
                return False
            return constants.get(id(test)) if result is None else result

        reason = "its scope and conditions are false for every action"
        for action in actions:
            evaluate = partial(evaluate_test, action)
            if evaluate_condition(rule.condition, evaluate) is False:
                continue
            subject = find_contradiction(rule.condition, tests, evaluate)
            if subject is None:
                return None
            reason = f"no value of `{format_test(subject)[:200]}` satisfies all of its conditions"
        return reason


def _find_tests(node: Expression, actions: list[str]) -> Iterator[tuple[Expression, list[str]]]:
    """Yield each operand of `&&`, `||`, `!` and `if`, with the `actions` for which it matters."""
    [(operator, operands)] = node.items()
    if operator in ("&&", "||"):
        if operator == "&&":
            actions = _filter_actions(node, actions, excluded_result=False)
        for operand in _flatten_operands(node, operator):
            yield from _find_tests(operand, actions)
    elif operator == "!":
        yield from _find_tests(operands["arg"], actions)
    elif operator == "if-then-else":
        guard = operands["if"]
        yield from _find_tests(guard, actions)
        for branch, excluded_result in (("then", False), ("else", True)):
            reaching = _filter_actions(guard, actions, excluded_result=excluded_result)
            yield from _find_tests(operands[branch], reaching)
    elif type(node.get("Value")) is not bool:
        yield node, actions
        for inner in iter_nodes(node):
            if "if-then-else" in inner:
                yield from _find_tests(inner["if-then-else"]["if"], actions)


def _flatten_operands(node: Expression, operator: str) -> Iterator[Expression]:
    if operator in node:
        for operand in node[operator].values():
            yield from _flatten_operands(operand, operator)
    else:
        yield node


def _filter_actions(node: Expression, actions: list[str], *, excluded_result: bool) -> list[str]:
    """Drop each action whose name alone gives `node` the `excluded_result`, unless all do."""
    results = (evaluate_condition(node, partial(evaluate_for_action, action=a)) for a in actions)
    pairs = zip(actions, results, strict=True)
    return [action for action, result in pairs if result is not excluded_result] or actions


def _searches_empty_set(test: Expression) -> bool:
    searched = [*test.get("containsAny", {}).values(), test.get("contains", {}).get("left")]
    return {"Set": []} in [*searched, test.get("in", {}).get("right")]


def _check_wildcards(rule: Rule) -> Iterator[RuleFinding]:
    entities = [
        f'{e["type"]}::"{e["id"]}"' for e in find_entities(rule.condition) if "*" in e["id"]
    ]
    strings = [f'"{name}"' for name in find_action_names(rule.condition) if "*" in name]
    for literal in (*entities, *strings):
        yield RuleFinding(
            rule,
            f"{literal} never matches, since * is no wildcard there; "
            'write a condition such as context.request.action like "a.*"',
        )


def _describe_context(test: Expression, shape: ContextShape, actions: list[str]) -> str:
    """Describe the context fields that are available to `test`, for an error message."""
    subject = actions[0] if len(actions) == 1 else "any action that it applies to"
    field_types = []
    for root, *rest in (path for node in iter_nodes(test) if (path := get_context_path(node))):
        if root not in CONTEXT_ROOTS:
            suggestion = format_suggestion(root, CONTEXT_ROOTS)
            return f"the context has only {_join_names(CONTEXT_ROOTS)}{suggestion}"
        if root != "request" and not shape.has_record:
            return f"it reads context.{root}, but there is no `record` under {subject}"
        if root == "request" and rest and rest[0] not in shape.field_types:
            return (
                f"the `fields` of {subject} do not list {rest[0]}; rules see only "
                f"{_join_names(tuple(shape.field_types))}"
                f"{format_suggestion(rest[0], shape.field_types)}"
            )
        if root == "request" and rest:
            field_types.append(f"{rest[0]} has the type {' or '.join(shape.field_types[rest[0]])}")
    if any(find_entities(test)) or any(
        "Var" in n and get_context_path(n) is None for n in iter_nodes(test)
    ):
        return _ENTITY_SUMMARY
    return "; ".join(field_types) or "its result is the same for every request"


def _join_names(names: tuple[str, ...]) -> str:
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (", …" if names[_MAX_LISTED_NAMES:] else "")
