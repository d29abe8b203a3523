"""Evaluate rules with Cedar. Cedar skips a rule that errors, even a forbid, so any error denies."""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import cedarpy
import msgspec

from attestory.errors import BadInput
from attestory.policy.cache_key import CacheKeyBuilder
from attestory.policy.expressions import get_scope_actions, iter_read_paths
from attestory.policy.scopes import build_condition, find_named_entities
from attestory.policy.type_inference import RuleTypes

MAX_RULE_TERMS = 200
MAX_RULE_NESTING = 40
_MAX_CACHED_RESULTS = 8192

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\n\r]*+')
_RULE = re.compile(rf'(?:{_STRING_OR_COMMENT.pattern}|[^;"])*+;')
_MISSING_ATTRIBUTE = re.compile(r"record does not have the attribute `(.*?)`")
_NO_ENTITIES = cedarpy.Entities.from_json_str("[]")
_encode = msgspec.json.Encoder().encode


class PolicyResult(NamedTuple):
    effect: Literal["permit", "hold", "forbid", "unpermitted", "error"]
    rules: tuple[str, ...] = ()
    """The ids of the forbidding or holding rules, in the policy's order; or the error message."""


_PERMIT = PolicyResult("permit")


class Rule:
    """One rule: its `text`, Cedar's JSON `tree` of it, and its `index` in the policy."""

    def __init__(self, text: str, tree: Any, index: int, fields: list[Mapping[str, Any]]) -> None:
        self._text, self._fields = text, fields
        self.name: str = tree.get("annotations", {}).get("id") or f"#{index + 1}"
        self.is_forbid: bool = tree["effect"] == "forbid"
        self.condition = build_condition(tree)
        self.paths = set(iter_read_paths(self.condition))
        self.reads_total = not self.paths.isdisjoint({(), ("permitted_cents",)})
        # Every record has `tenant`, so it does not identify the record type that a rule reads.
        self.record_fields = {p[1] for p in self.paths if p[1:] and p[0] == "record"} - {"tenant"}

    @property
    def named_entities(self) -> list[tuple[str, str]]:
        return find_named_entities(self.condition)

    @cached_property
    def evaluator(self) -> RuleSet:
        return RuleSet(self._text, frozenset(), self._fields)


class RuleSet:
    """`record_type` gives the type of the record that an action consults."""

    def __init__(
        self,
        text: str,
        holds: frozenset[str],
        fields: list[Mapping[str, Any]],
        record_type: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        _check_size(text)
        try:
            tree = json.loads(cedarpy.policies_to_json_str(text))
        except ValueError as error:
            raise BadInput(
                f"rules: Cedar cannot read them: {error}{_describe_non_ascii(text)}"
            ) from None
        if tree["templates"]:
            raise BadInput("rules: templates (?principal, ?resource) are never linked; remove them")
        policies = tree["staticPolicies"]  # Cedar numbers them in the order of the text
        rules = {f"policy{n}": policies[f"policy{n}"] for n in range(len(policies))}
        self._ids = {key: rule.get("annotations", {}).get("id") for key, rule in rules.items()}
        self._rules, self._holds = list(rules.values()), holds
        self._fields, self._get_record_type = fields, record_type
        self._cache_keys = CacheKeyBuilder(self._rules)
        self._cached_results: dict[object, PolicyResult] = {}
        self._all_policies = cedarpy.PolicySet.from_str(text)
        texts = dict(zip(rules, _RULE.findall(text), strict=False))
        non_hold_rules = (rule for key, rule in texts.items() if self._ids[key] not in holds)
        self.parsed = [
            Rule(texts[key], rules[key], index, fields) for index, key in enumerate(texts)
        ]
        self._non_hold_policies = cedarpy.PolicySet.from_str("".join(non_hold_rules))
        self.forbid_ids = [self._ids[k] for k, rule in rules.items() if rule["effect"] == "forbid"]
        self.types = RuleTypes(self._rules, fields)
        self.get_types = cache(self._build_types)
        self._total_rule_scopes = [
            get_scope_actions(rule)
            for rule in self._rules
            if not {(), ("permitted_cents",)}.isdisjoint(iter_read_paths(rule["conditions"]))
        ]
        # Building the context is most of Cedar's cost, so it holds only what the rules read.
        self._request_fields = self.types.get_read_fields("request")
        self._record_fields = self.types.get_read_fields("record")

    def _build_types(self, record_type: str | None) -> RuleTypes:
        """Infer field types for `record_type` alone, since record types may share field names."""
        applicable_rules = [
            rule
            for rule in self._rules
            if (scope_actions := get_scope_actions(rule)) is None
            or record_type in map(self._get_record_type, scope_actions)
        ]
        return RuleTypes(applicable_rules, self._fields)

    def reads_total(self, action: str) -> bool:
        """Return whether a rule that may apply to `action` reads `permitted_cents`."""
        return any(
            scope_actions is None or action in scope_actions
            for scope_actions in self._total_rule_scopes
        )

    def check_ids(self) -> None:
        """Raise BadInput if an `@id` is repeated, or a forbid has none."""
        names = [name for name in self._ids.values() if name]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise BadInput(f'rules: two rules have @id("{repeated}"); give each its own')
        if not all(self.forbid_ids):
            raise BadInput('rules: a forbid has no id to give as its reason; add @id("A_REASON")')

    def evaluate(
        self, request: dict[str, Any], record: Mapping[str, Any] | None, permitted_cents: int | None
    ) -> PolicyResult:
        """`request` holds the listed fields, and the authenticated agent, tenant and action."""
        context: dict[str, Any] = {"request": request}
        if permitted_cents is not None:
            context["permitted_cents"] = permitted_cents
        if record is not None:
            types = self.get_types(self._get_record_type(request["action"]))
            if error := types.find_type_error(record, request):
                return PolicyResult("error", (f"the record's {error}",))
            context["record"] = _select_fields(self._record_fields, record)
        cache_key = self._cache_keys.build_key(context)
        if (result := self._cached_results.get(cache_key)) is None:
            result = self.call_cedar(context)
            if cache_key is not None and result.effect != "error":
                if len(self._cached_results) >= _MAX_CACHED_RESULTS:
                    self._cached_results.clear()
                self._cached_results[cache_key] = result
        return result

    def call_cedar(self, context: dict[str, Any]) -> PolicyResult:
        request = context["request"]
        cedar_request = {
            "principal": {"type": "Agent", "id": request["agent_id"]},
            "action": {"type": "Action", "id": request["action"]},
            "resource": {"type": "Tenant", "id": request["tenant"]},
            "context": _encode(
                context | {"request": _select_fields(self._request_fields, request)}
            ).decode(),
        }
        response = cedarpy.is_authorized(cedar_request, self._all_policies, _NO_ENTITIES)
        if errors := response.diagnostics.errors:
            return PolicyResult("error", (self._format_error(min(errors), context),))
        if response.allowed:
            return _PERMIT
        matched = {self._ids[key] for key in response.diagnostics.reasons}
        forbids = tuple(name for name in self.forbid_ids if name in matched)
        if denials := tuple(name for name in forbids if name not in self._holds):
            return PolicyResult("forbid", denials)
        # An approval must not grant what nothing permits.
        if (
            forbids
            and cedarpy.is_authorized(cedar_request, self._non_hold_policies, _NO_ENTITIES).allowed
        ):
            return PolicyResult("hold", forbids)
        return PolicyResult("unpermitted")

    def _format_error(self, error: str, context: dict[str, Any]) -> str:
        message = re.sub(r"`(policy\d+)`", lambda key: self._ids.get(key[1]) or key[0], error)
        # Cedar calls every object a record, which users would take for the trusted record.
        missing_fields = {*(self._request_fields or ())} - context["request"].keys()
        if (match := _MISSING_ATTRIBUTE.search(message)) and match[1] in missing_fields:
            message = f"{message[: match.start()]}the request has no {match[1]}"
        return message[:300]


def list_comments(text: str) -> list[str]:
    return [match.strip() for match in _STRING_OR_COMMENT.findall(text) if match.startswith("/")]


def _describe_non_ascii(text: str) -> str:
    """Locate the first non-ASCII character outside strings and comments, which Cedar does not."""
    code = _STRING_OR_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text)
    if not (match := re.search(r"[^\x00-\x7f]", code)):
        return ""
    line = code.count("\n", 0, match.start()) + 1
    return f"; their line {line} has {match[0]!r} (U+{ord(match[0]):04X}), so replace it with ASCII"


def _select_fields(names: tuple[str, ...] | None, values: Mapping[str, Any]) -> Mapping[str, Any]:
    return values if names is None else {name: values[name] for name in names if name in values}


def _check_size(text: str) -> None:
    """Raise BadInput for a rule that could overflow the stack of Cedar's recursive parser."""
    for rule in _STRING_OR_COMMENT.sub("", text).split(";"):
        if len(re.findall(r"&&|\|\||\bif\b|\bwhen\b|\bunless\b|[-+*]", rule)) > MAX_RULE_TERMS:
            raise BadInput(
                f"rules: one has more than {MAX_RULE_TERMS} terms; use [a, b].contains(x)"
            )
        if re.search(rf"(?:\s*\.\s*\w+(?:\([^()]*\))?|\s*\[\s*\]){{{MAX_RULE_NESTING}}}", rule):
            raise BadInput(f"rules: one has a path of more than {MAX_RULE_NESTING} steps")
        depth = 0
        for bracket in re.findall(r"[][(){}]", rule):
            depth += 1 if bracket in "[({" else -1
            if depth > MAX_RULE_NESTING:
                raise BadInput(f"rules: one is nested deeper than {MAX_RULE_NESTING} levels")
