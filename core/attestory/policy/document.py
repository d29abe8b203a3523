"""The policy file's structure, and each action's settings merged from the patterns that match."""

from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from attestory.authority.state import APPROVER
from attestory.policy.scopes import evaluate_condition, evaluate_for_action
lazy from attestory.policy.rules import Rule, RuleSet

FieldType = Literal["string", "integer", "boolean", "strings"]

ALWAYS_VISIBLE_FIELDS: dict[str, FieldType] = {
    "agent_id": "string",
    "tenant": "string",
    "action": "string",
}


class _Section(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class RecordLookup(_Section, frozen=True):
    type: str
    key: str
    """The request field that holds the record's key."""


class ActionSpec(_Section, frozen=True):
    risk: str | None = None
    controls: tuple[str, ...] = ()
    fields: dict[str, FieldType] = {}
    record: RecordLookup | None = None
    cosmetic: tuple[str, ...] = ()
    """Fields that an approval does not bind."""
    moves_money: bool | None = None
    """If False, a request with no amount is exempt from a mandate's currency and money limits."""

    @property
    def lookups(self) -> tuple[RecordLookup, ...]:
        return (self.record,) if self.record else ()

    @property
    def read_fields(self) -> list[str]:
        """The request fields that affect the verdict: the records' keys, and those listed."""
        return [*dict.fromkeys([*(lookup.key for lookup in self.lookups), *self.fields])]


class ResolvedSpec(ActionSpec, frozen=True):
    """An action's settings, merged from every pattern that matches it."""

    inherited_records: tuple[RecordLookup, ...] = ()
    """The lookups of less specific patterns that `record` overrides."""
    overridden_types: tuple[tuple[str, FieldType], ...] = ()
    """Each field to which a less specific pattern gives another type, and that type."""

    @property
    def lookups(self) -> tuple[RecordLookup, ...]:
        return (self.record, *self.inherited_records) if self.record else ()


class HoldRule(_Section, frozen=True):
    role: str = APPROVER
    quorum: Annotated[int, Meta(ge=1, le=100)] = 1
    expires: str = "24h"
    exclude_issuer: bool = False


class Policy(_Section, frozen=True):
    id: str
    rules: str
    delegation: dict[str, tuple[str, ...]] = {}
    actions: dict[str, ActionSpec | None] = {}
    holds: dict[str, HoldRule] = {}
    secrets: tuple[str, ...] = ()


class ParsedPolicy:
    """A policy `document`, with its parsed rules and each action's resolved settings."""

    def __init__(self, document: Policy) -> None:
        self.document = document
        self.get_spec = lru_cache(maxsize=4096)(self._resolve_spec)

    @cached_property
    def rules(self) -> RuleSet:
        fields = [spec.fields for spec in self.document.actions.values() if spec]
        holds = frozenset(self.document.holds)
        return RuleSet(
            self.document.rules, holds, [ALWAYS_VISIBLE_FIELDS, *fields], self._get_record_type
        )

    @cached_property
    def record_types(self) -> set[str]:
        return {spec.record.type for spec in self.document.actions.values() if spec and spec.record}

    def _get_record_type(self, action: str) -> str | None:
        record = self.get_spec(action).record
        return record.type if record else None

    def get_visible_fields(self, action: str) -> dict[str, FieldType]:
        """Return the request fields that rules see for `action`."""
        return ALWAYS_VISIBLE_FIELDS | self.get_spec(action).fields

    def can_apply(self, rule: Rule, action: str) -> bool:
        """Return False if `rule` matches no request for `action`."""
        fields = self.get_visible_fields(action)
        evaluate_test = partial(evaluate_for_action, action=action, fields=fields)
        return evaluate_condition(rule.condition, evaluate_test) is not False

    def _resolve_spec(self, action: str, gate_version: int | None = None) -> ResolvedSpec:
        """Merge every matching pattern; the most specific one wins a conflict.

        Under `gate_version` 1, an overridden lookup or field type is discarded.
        """
        merged, actions = ResolvedSpec(), self.document.actions
        for pattern in sorted(actions, key=lambda name: ("*" not in name, len(name), name)):
            if (spec := actions[pattern]) and fnmatchcase(action, pattern):
                merged = _merge_specs(merged, spec)
        if gate_version == 1:
            merged = replace(merged, inherited_records=(), overridden_types=())
        read_fields = merged.read_fields
        return replace(
            merged, cosmetic=tuple(name for name in merged.cosmetic if name not in read_fields)
        )


def _merge_specs(general: ResolvedSpec, specific: ActionSpec) -> ResolvedSpec:
    record, fields = specific.record or general.record, general.fields | specific.fields
    field_types = (*general.overridden_types, *general.fields.items())
    # A pattern's `moves_money: false` must not exempt a more specific action that has an amount.
    inherited_moves_money = None if "amount_cents" in specific.fields else general.moves_money
    return ResolvedSpec(
        risk=specific.risk or general.risk,
        controls=tuple(dict.fromkeys(general.controls + specific.controls)),
        fields=fields,
        record=record,
        cosmetic=general.cosmetic + specific.cosmetic,
        moves_money=inherited_moves_money if specific.moves_money is None else specific.moves_money,
        inherited_records=tuple(lookup for lookup in general.lookups if lookup != record),
        overridden_types=tuple(
            (name, field_type) for name, field_type in field_types if field_type != fields[name]
        ),
    )
