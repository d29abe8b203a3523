"""Likely mistakes in a policy, given the ledger's people, agents and tenants."""

from collections.abc import Iterator

from msgspec import Struct

from attestory.authority.state import BUILT_IN_ROLES, AuthorityState
from attestory.authority.tenants import list_tenants, normalize_tenant
from attestory.parsing.input_files import format_suggestion
from attestory.policy.document import ParsedPolicy


class PolicyWarning(Struct, frozen=True):
    rule: str
    """The rule's `@id`, or its number such as `#2`."""
    message: str
    is_dead_rule: bool = False
    """The rule does not work as written, and `policy set` would refuse it."""


def find_role_warnings(policy: ParsedPolicy, state: AuthorityState) -> Iterator[str]:
    """Yield a message for each hold whose role has fewer people than its quorum."""
    people = [person for person in state.people.values() if not person.removed]
    roles = {*BUILT_IN_ROLES, *(role for person in people for role in person.roles)}
    for name, hold in policy.document.holds.items():
        holders = [person for person in people if person.has_role(hold.role)]
        if not holders:
            hint = format_suggestion(hold.role, sorted(roles - {hold.role}))
            yield f"holds.{name}: nobody has the role {hold.role}, so nobody can approve{hint}"
        elif len(holders) < hold.quorum:
            yield (
                f"holds.{name}: the quorum is {hold.quorum}, but the role {hold.role} is held by "
                f"only {len(holders)}"
            )
        elif hold.exclude_issuer and len(holders) == hold.quorum:
            for person in holders:
                if policy.document.delegation.keys() & person.roles:
                    yield (
                        f"holds.{name}: it excludes the issuer, so under a mandate from "
                        f"{person.name} the role {hold.role} cannot reach the quorum {hold.quorum}"
                    )


def find_entity_warnings(policy: ParsedPolicy, state: AuthorityState) -> Iterator[str]:
    """Yield a message for each agent or tenant that a forbid names and the ledger lacks."""
    existing = {"Agent": {a.id for a in state.agents.values()}, "Tenant": list_tenants(state)}
    for rule in policy.rules.parsed:
        for entity_type, name in rule.named_entities if rule.is_forbid else ():
            if (names := existing[entity_type]) and name not in names:
                equivalent_names = [
                    n for n in names if normalize_tenant(n) == normalize_tenant(name)
                ]
                hint = (
                    f"; did you mean {min(equivalent_names)}?"
                    if equivalent_names
                    else format_suggestion(name, names)
                )
                yield f"rule {rule.name}: there is no {entity_type.lower()} {name}{hint}"
