"""Keep a rule effective where a more specific action pattern overrides a setting that it reads.

An action has one record lookup of its own and inherits the lookups that it overrides. Each rule is
evaluated against the records that it reads.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from functools import lru_cache
from typing import Any, NamedTuple

from attestory.policy.document import ActionSpec, ParsedPolicy, RecordLookup
from attestory.policy.rules import PolicyResult, Rule
from attestory.policy.scopes import find_action_names

type Fields = Mapping[str, Any]


class LookupResult(NamedTuple):
    lookup: RecordLookup
    fields: Fields | None
    """None if there is no such record."""
    type_fields: Set[str]
    """Every field name that a record of this type has had in the tenant."""


class ApplicableRule(NamedTuple):
    rule: Rule
    other_specs: list[ActionSpec]
    """The settings of every declared action or pattern to which the rule can apply."""

    def applies_with(self, lookup: RecordLookup) -> bool:
        """Return whether the rule applies to an action whose own record lookup is `lookup`."""
        return any(spec.record == lookup for spec in self.other_specs)


class Overrides:
    def __init__(self, policy: ParsedPolicy) -> None:
        self._policy = policy
        self._find_rules = lru_cache(maxsize=1024)(self._find_applicable_rules)

    def _find_applicable_rules(self, action: str) -> list[ApplicableRule]:
        policy = self._policy
        return [
            ApplicableRule(
                rule,
                [
                    policy.get_spec(name)
                    for name in (*policy.document.actions, *find_action_names(rule.condition))
                    if policy.can_apply(rule, name)
                ],
            )
            for rule in policy.rules.parsed
            if policy.can_apply(rule, action)
        ]

    def find_type_conflicts(self, action: str) -> Iterator[tuple[Rule, str, str]]:
        """Yield (rule, field, message) for each forbid that reads a field as an overridden type."""
        spec = self._policy.get_spec(action)
        for field, inherited_type in spec.overridden_types:
            for rule, other_specs in self._find_rules(action):
                is_read = rule.is_forbid and ("request", field) in rule.paths
                if is_read and any(s.fields.get(field) == inherited_type for s in other_specs):
                    message = (
                        f"it reads {field} as {inherited_type}, but {action} overrides that type "
                        f"with {spec.fields[field]}; use one type, or one rule for each"
                    )
                    yield rule, field, message

    def find_total_conflicts(self, action: str) -> Iterator[tuple[Rule, str]]:
        """Yield (rule, message) for each forbid on a total to which `action` does not add."""
        for lookup in self._policy.get_spec(action).inherited_records:
            for applicable in self._find_rules(action):
                rule = applicable.rule
                if rule.is_forbid and rule.reads_total and applicable.applies_with(lookup):
                    yield rule, _describe_total_conflict(action, lookup)

    def evaluate_request(
        self,
        request: dict[str, Any],
        own: LookupResult,
        inherited: Sequence[LookupResult],
        permitted_cents: int | None,
    ) -> PolicyResult:
        """A forbid matches on any of its records, and a permit only on all of them."""
        action, is_permitted, forbids = request["action"], False, list[str]()
        for applicable in self._find_rules(action):
            rule, effects = applicable.rule, set[str]()
            for lookup, fields in _select_records(applicable, own, inherited):
                if rule.is_forbid and rule.reads_total and lookup != own.lookup:
                    message = _describe_total_conflict(action, lookup)
                    return PolicyResult("error", (f"rule {rule.name}: {message}",))
                result = rule.evaluator.evaluate(request, fields, permitted_cents)
                if result.effect == "error":
                    return result
                effects.add(result.effect)
            is_permitted |= effects == {"permit"}
            if "forbid" in effects:
                forbids.append(rule.name)
        if denials := tuple(name for name in forbids if name not in self._policy.document.holds):
            return PolicyResult("forbid", denials)
        if not is_permitted:
            return PolicyResult("unpermitted")
        return PolicyResult("hold" if forbids else "permit", tuple(forbids))


def _select_records(
    applicable: ApplicableRule, own: LookupResult, inherited: Sequence[LookupResult]
) -> list[tuple[RecordLookup, Fields | None]]:
    """Return the records to evaluate the rule against. Where it could read either, both."""
    rule = applicable.rule
    read_from_own = rule.record_fields & own.type_fields
    selected: list[tuple[RecordLookup, Fields | None]] = []
    needs_own = True
    for lookup, fields, type_fields in inherited:
        read_from_inherited = rule.record_fields & type_fields
        if applicable.applies_with(lookup):
            if read_from_inherited or not read_from_own:
                selected.append((lookup, fields))
                needs_own = bool(read_from_own) or not rule.record_fields
        elif fields is not None and read_from_inherited - read_from_own:
            selected.append((own.lookup, {**fields, **(own.fields or {})}))
    return [(own.lookup, own.fields), *selected] if needs_own else selected


def _describe_total_conflict(action: str, lookup: RecordLookup) -> str:
    return (
        f"it reads permitted_cents of the {lookup.type} record, but {action} adds its amounts "
        "only to its own record; limit the rule to actions with one record lookup"
    )
