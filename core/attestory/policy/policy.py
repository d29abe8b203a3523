"""Read, validate and set a policy."""

import re
from functools import cached_property, lru_cache
from typing import Any

from attestory.authority.ledger_config import update_config
from attestory.authority.mandates import DelegationState
from attestory.authority.names import (
    check_names,
    check_nfc,
    check_patterns,
    matches_any_pattern,
    normalize_nfc,
)
from attestory.authority.state import LedgerConfig, Person
from attestory.authority.statement import Act, compute_digest
from attestory.errors import BadInput
from attestory.ledger.entry import Entry
from attestory.masking.names import is_secret_name
from attestory.parsing.input_files import (
    Source,
    format_suggestion,
    parse_typed_document,
    prefix_errors,
    read_text,
)
from attestory.policy.document import ALWAYS_VISIBLE_FIELDS, ActionSpec, ParsedPolicy, Policy
from attestory.policy.record_spelling import check_spelling
from attestory.policy.warnings import PolicyWarning, find_entity_warnings, find_role_warnings
from attestory.timestamps import parse_duration
lazy from attestory.policy.overrides import Overrides
lazy from attestory.policy.rules import list_comments
lazy from attestory.policy.validation import validate_rules

_FIXED_TYPES = dict.fromkeys(
    (*ALWAYS_VISIBLE_FIELDS, "mandate_id", "currency", "purpose"), "string"
)
_FIXED_TYPES["amount_cents"] = "integer"
_ALWAYS_BOUND_FIELDS = {*_FIXED_TYPES, "mandate"}
_MAX_HOLD_DAYS = 3660
_MAX_REPORTED_ERRORS = 10
_FOLDED_RULES_PATTERN = r"""(?m)^rules:(?!\s*[|"'])"""


class CompiledPolicy(ParsedPolicy):
    """The policy that entry `seq` set, with its digest and validation results."""

    def __init__(self, document: Policy, seq: int = 0) -> None:
        super().__init__(document)
        self.seq, self.sha256, self.delegation = seq, compute_digest(document), document.delegation
        self.may_delegate = lru_cache(maxsize=4096)(self._may_delegate)

    @cached_property
    def overrides(self) -> Overrides:
        return Overrides(self)

    @cached_property
    def warnings(self) -> tuple[PolicyWarning, ...]:
        """The findings of rule validation. Only a policy stored earlier has a dead rule."""
        return tuple(
            PolicyWarning(rule.name, f"rule {rule.name}: {message}", is_error)
            for rule, message, is_error in validate_rules(self)
        )

    def _may_delegate(self, roles: tuple[str, ...], actions: tuple[str, ...]) -> bool:
        allowed = tuple(pattern for role in roles for pattern in self.delegation.get(role, ()))
        return all(matches_any_pattern(allowed, action) for action in actions)

    def list_actions_without_amount(self, patterns: tuple[str, ...]) -> list[str]:
        """Return the actions under `patterns` that declare neither an amount nor `moves_money`."""
        declared = (name for name in self.document.actions if matches_any_pattern(patterns, name))
        specs = {name: self.get_spec(name) for name in (*patterns, *declared)}
        return [
            name
            for name, spec in specs.items()
            if spec.moves_money is None and "amount_cents" not in spec.fields
        ]


class PolicyState(DelegationState):
    config: LedgerConfig[CompiledPolicy]


def read_policy(source: Source) -> Policy:
    text = normalize_nfc(read_text(source))
    policy = parse_typed_document(text, source, Policy)
    with prefix_errors(source):
        if re.search(_FOLDED_RULES_PATTERN, text) and any(
            c not in text for c in list_comments(policy.rules)
        ):
            raise BadInput(
                "rules: YAML joins these lines, so a // comment hides what follows it; "
                "write `rules: |`"
            )
        check_policy(policy)
    return policy


def check_policy(policy: Policy) -> CompiledPolicy:
    check_names("id", policy.id)
    check_names("delegation", *policy.delegation)
    for role, patterns in policy.delegation.items():
        check_patterns(f"delegation.{role}", *patterns)
    check_patterns("actions", *policy.actions)
    check_nfc("the policy", repr(policy))
    for name in policy.secrets:
        if match := re.search(r"[;,|.*]", name):  # it would match no field, and so mask none
            raise BadInput(
                f"{name!r} in `secrets` has a {match[0]!r}; list names, as in [dob, user_email]. "
                "Each is masked at any depth, and user_email masks user.email too"
            )
    for action, spec in policy.actions.items():
        _check_action(f"actions.{action}", spec or ActionSpec(), policy.secrets)
    compiled = CompiledPolicy(policy)
    rules = compiled.rules
    rules.check_ids()
    if errors := [warning.message for warning in compiled.warnings if warning.is_dead_rule]:
        raise BadInput("\n".join(errors[:_MAX_REPORTED_ERRORS]))
    for name, hold in policy.holds.items():
        check_names(f"holds.{name}.role", hold.role)
        if name not in rules.forbid_ids:
            hint = (
                format_suggestion(name, rules.forbid_ids) or f'; put @id("{name}") on a forbid rule'
            )
            raise BadInput(f"holds.{name}: no forbid rule has this id{hint}")
        with prefix_errors(f"holds.{name}.expires"):
            duration = parse_duration(hold.expires)
        if not duration or duration.days > _MAX_HOLD_DAYS:
            raise BadInput(f"holds.{name}.expires: write a duration from 1s to ten years")
    return compiled


def _check_action(location: str, spec: ActionSpec, secrets: tuple[str, ...]) -> None:
    for name in spec.read_fields:
        if is_secret_name(name, secrets):
            raise BadInput(f"{location}: {name} is a secret, which no rule may read; remove it")
        if name in ("request_id", "mandate") or name.startswith("__"):
            raise BadInput(f"{location}: no rule may read {name}; remove it")
    for name, field_type in spec.fields.items():
        if _FIXED_TYPES.get(name, field_type) != field_type:
            raise BadInput(f"{location}.fields.{name}: its type is always {_FIXED_TYPES[name]}")
    for name in spec.cosmetic:
        if name in spec.read_fields or name in _ALWAYS_BOUND_FIELDS:
            raise BadInput(
                f"{location}.cosmetic: {name} affects the verdict; remove it from the list"
            )


class SetPolicy(Act, frozen=True):
    TYPE = "policy.set"

    policy: Policy

    def get_subject(self) -> str:
        return "the policy"

    def check_preconditions(self, state: PolicyState, signer: Person) -> None:
        shapes = ((record.type, (*record.fields,)) for record in state.records.values())
        check_spelling(check_policy(self.policy), shapes)

    def find_warnings(self, state: PolicyState) -> tuple[str, ...]:
        policy = state.config.policy
        if policy is None or policy.document != self.policy:
            policy = CompiledPolicy(self.policy)
        return (
            *(warning.message for warning in policy.warnings),
            *find_role_warnings(policy, state),
            *find_entity_warnings(policy, state),
        )

    def apply_to_state(self, state: PolicyState, signer: Person, entry: Entry[Any]) -> None:
        current = state.config.policy
        if (
            current is None or current.document != self.policy
        ):  # an equal policy keeps holds current
            update_config(state, entry.seq, policy=CompiledPolicy(self.policy, entry.seq))

    def format_summary(self) -> str:
        return f"set the policy {self.policy.id}"
