"""List agents and mandates, with their usage, as of a ledger position."""

from datetime import datetime

from msgspec import Struct

from attestory.authority.mandates import IssuedMandate, MandateState
from attestory.authority.state import READER_ROLES
from attestory.queries.budgets import UsageWithCurrencies, get_mandate_usage
from attestory.queries.context import ReadContext


class MandateRow(Struct, frozen=True):
    id: str
    state: MandateState
    human_id: str
    agent_id: str
    tenant: str
    actions: tuple[str, ...]
    purpose: str | None
    currency: str | None
    max_amount_cents: int | None
    max_total_cents: int | None
    max_uses: int | None
    spent_cents: int | None
    """None if it was spent in several currencies, which a mandate without `currency` allows."""
    spent_in: str | None
    """The currency of `spent_cents`."""
    uses: int
    not_before: datetime | None
    expires_at: datetime
    sha256: str
    seq: int | None
    problem: str | None
    """Why it permits nothing although it is active."""


class AgentRow(Struct, frozen=True):
    id: str
    tenant: str
    grants: tuple[str, ...]
    removed: bool
    has_token: bool
    """A recovery that lost entries invalidates every token, until `agent rotate` issues one."""


def list_mandates(context: ReadContext) -> list[MandateRow]:
    """List the visible mandates. A person without a reader role sees only those they issued."""
    reader, usage = context.reader, get_mandate_usage(context, context.size)
    return [
        _build_mandate_row(context, issued, usage[issued.mandate.id])
        for issued in context.state.mandates.values()
        if reader.can_access(issued.mandate.tenant)
        and (reader.has_role(*READER_ROLES) or issued.issuer == reader.name)
    ]


def _build_mandate_row(
    context: ReadContext, issued: IssuedMandate, usage: UsageWithCurrencies
) -> MandateRow:
    state, mandate = context.state, issued.mandate
    agent_problem = None if state.find_active_agent(mandate.agent_id) else "its agent was removed"
    return MandateRow(
        id=mandate.id,
        state=issued.get_state(state, context.moment.time),
        human_id=issued.issuer,
        agent_id=mandate.agent_id,
        tenant=mandate.tenant,
        actions=mandate.actions,
        purpose=mandate.purpose,
        currency=mandate.currency,
        max_amount_cents=mandate.max_amount_cents,
        max_total_cents=mandate.max_total_cents,
        max_uses=mandate.max_uses,
        spent_cents=None if usage.currencies[1:] else usage.cents,
        spent_in=None if usage.currencies[1:] else next(iter(usage.currencies), mandate.currency),
        uses=usage.uses,
        not_before=mandate.not_before,
        expires_at=mandate.expires_at,
        sha256=issued.sha256,
        seq=issued.seq,
        problem=issued.find_issuer_error(state) or agent_problem,
    )


def list_agents(context: ReadContext) -> list[AgentRow]:
    return [
        AgentRow(agent.id, agent.tenant, agent.grants, agent.removed, bool(agent.token_sha256))
        for agent in context.state.agents.values()
        if context.reader.can_access(agent.tenant)
    ]
