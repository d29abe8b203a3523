"""Statements that add agents and change their tokens and grants. Only a token's digest is
stored.
"""

import hashlib
import secrets
from typing import Any, Literal

from msgspec.structs import replace

from attestory.authority.ledger_config import increment_revocation_revision
from attestory.authority.names import check_names
from attestory.authority.state import OPERATOR, OWNER, Agent, AuthorityState, Person
from attestory.authority.statement import Act
from attestory.authority.tenants import check_tenant
from attestory.errors import Conflict, NotFound
from attestory.ledger.entry import Entry
from attestory.parsing.input_files import format_suggestion

Grant = Literal["memory", "derived"]
"""`memory` allows an agent to write memory; `derived` allows it to mark writes as DERIVED."""


def generate_token() -> str:
    return f"att_{secrets.token_urlsafe(32)}"


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def find_agent(state: AuthorityState, agent_id: str, caller: Person) -> Agent:
    agent = state.find_active_agent(agent_id)
    if agent is None or not caller.can_access(agent.tenant):
        visible_ids = (
            a.id for a in state.agents.values() if caller.can_access(a.tenant) and not a.removed
        )
        hint = format_suggestion(agent_id, visible_ids) or "; add it with `agent add`"
        raise NotFound(f"there is no agent {agent_id}{hint}")
    return agent


def _store_agent(state: AuthorityState, seq: int, agent: Agent) -> None:
    state.agents.set(agent.id, seq, agent)
    state.token_owners.set(agent.token_sha256, seq, agent.id)


def _check_token_unused(state: AuthorityState, token_sha256: str) -> None:
    if state.token_owners.get(token_sha256):
        raise Conflict("that token was used before; generate a new token")


class _AgentAct(Act, frozen=True):
    agent_id: str

    def get_subject(self) -> str:
        return f"agent {self.agent_id}"


class AddAgent(_AgentAct, frozen=True):
    TYPE = "agent.add"

    tenant: str
    token_sha256: str

    def get_tenant(self, state: AuthorityState) -> str:
        return self.tenant

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        check_names("agent", self.agent_id)
        check_names("tenant", self.tenant)
        check_tenant(state, self.tenant, signer)
        if state.agents.get(self.agent_id):
            raise Conflict(f"the id {self.agent_id} is taken, and ids are never reused")
        _check_token_unused(state, self.token_sha256)

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        _store_agent(state, entry.seq, Agent(self.agent_id, self.tenant, self.token_sha256))

    def format_summary(self) -> str:
        return f"added the agent {self.agent_id}"


class _AgentUpdate(_AgentAct, frozen=True):
    def update_agent(self, agent: Agent) -> Agent:
        raise NotImplementedError

    def get_tenant(self, state: AuthorityState) -> str | None:
        agent = state.agents.get(self.agent_id)
        return agent.tenant if agent else None

    def authorize_signer(self, state: AuthorityState, signer: Person) -> None:
        signer.require_role(self.ROLES, find_agent(state, self.agent_id, signer).tenant)

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        agent = find_agent(state, self.agent_id, signer)
        if self.update_agent(agent) == agent:
            raise Conflict(f"nothing to change for {self.agent_id}")

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        if agent := state.agents.get(self.agent_id):
            _store_agent(state, entry.seq, self.update_agent(agent))
            if not isinstance(self, GrantAgent):
                increment_revocation_revision(state, entry.seq)


class RotateToken(_AgentUpdate, frozen=True):
    TYPE = "agent.rotate"

    token_sha256: str

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        _check_token_unused(state, self.token_sha256)

    def update_agent(self, agent: Agent) -> Agent:
        return replace(agent, token_sha256=self.token_sha256)

    def format_summary(self) -> str:
        return f"replaced the token of {self.agent_id}"


class GrantAgent(_AgentUpdate, frozen=True):
    TYPE = "agent.grant"

    grant: Grant

    def update_agent(self, agent: Agent) -> Agent:
        return replace(agent, grants=tuple(dict.fromkeys((*agent.grants, self.grant))))

    def format_summary(self) -> str:
        return f"granted {self.grant} to {self.agent_id}"


class RevokeGrant(_AgentUpdate, frozen=True):
    TYPE = "agent.revoke"
    ROLES = (OWNER, OPERATOR)

    grant: Grant

    def update_agent(self, agent: Agent) -> Agent:
        return replace(agent, grants=tuple(name for name in agent.grants if name != self.grant))

    def format_summary(self) -> str:
        return f"took {self.grant} from {self.agent_id}"


class RemoveAgent(_AgentUpdate, frozen=True):
    TYPE = "agent.remove"
    ROLES = (OWNER, OPERATOR)

    def update_agent(self, agent: Agent) -> Agent:
        return replace(agent, removed=True)

    def format_summary(self) -> str:
        return f"removed the agent {self.agent_id}"
