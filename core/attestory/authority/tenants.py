"""Reject a tenant name that is a misspelling of an existing one."""

import re
from unicodedata import normalize

from attestory.authority.state import AuthorityState, Person
from attestory.errors import BadInput
from attestory.ledger.entry import DEFAULT_TENANT


def list_tenants(state: AuthorityState, person: Person | None = None) -> set[str]:
    """Return the tenants that have had an agent and that `person` can see."""
    tenants = {agent.tenant for agent in state.agents.values()}
    return {tenant for tenant in tenants if person is None or person.can_access(tenant)}


def check_tenant(state: AuthorityState, tenant: str | None, person: Person | None = None) -> None:
    """Raise BadInput if `tenant` differs from an existing one only in case or punctuation."""
    if tenant is None or tenant == DEFAULT_TENANT:
        return
    tenants = list_tenants(state, person)
    if tenant in tenants:
        return
    candidates = {*tenants, DEFAULT_TENANT, *state.record_tenants.values()} - {tenant}
    for existing in sorted(candidates):
        if normalize_tenant(existing) != normalize_tenant(tenant):
            continue
        is_visible = person is None or person.can_access(existing)
        has_records = (is_visible and r.tenant == existing for r in state.records.values())
        if existing in tenants or existing == DEFAULT_TENANT or any(has_records):
            raise build_tenant_error(tenant, existing)


def build_tenant_error(tenant: str, existing: str) -> BadInput:
    return BadInput(
        f"the tenant {tenant!r} differs from {existing!r} only in case or punctuation; "
        f"write {existing}, or choose a distinct name"
    )


def normalize_tenant(tenant: str) -> str:
    """Fold case and punctuation. A separator between digits stays: 1-11 is not 11-1."""
    folded = re.sub(r"[\W_]+", " ", normalize("NFKC", tenant).casefold()).strip()
    return re.sub(r"(?<!\d) | (?!\d)", "", folded) or tenant
