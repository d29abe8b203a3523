"""Identify the caller of an operation, and check the access level that it requires."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from attestory.authority.agents import hash_token
from attestory.authority.jwt_authentication import authenticate_jwt, find_issuer_missing_key, is_jwt
from attestory.authority.keys import Signer
from attestory.authority.sign_in import build_unknown_key_error
from attestory.authority.state import (
    AUDITOR,
    OPERATOR,
    OWNER,
    READER_ROLES,
    Agent,
    AuthorityState,
    Person,
)
from attestory.errors import NotAllowed, Unauthenticated
from attestory.memory.planner import WRITER_ROLES
from attestory.operations.issuer_alerts import IssuerAlerts, describe_alert
from attestory.queries.context import ReadContext
lazy from attestory.engine.engine import Engine

LOCAL_READER = Person("(this machine)", "", (AUDITOR,))
"""A local caller with no key. It may read, since socket access implies file access."""


class Credential(NamedTuple):
    token: str | None = None
    """An agent's token, or its JWT."""
    key: str | None = None
    """A person's public key. A remote caller has proved it; a local one need not, to read."""
    local: bool = True
    signer: Signer | None = None
    """Client side only: the signer that proves `key` to a remote server."""


class CallContext:
    def __init__(self, engine: Engine, credential: Credential) -> None:
        self.engine, self.credential = engine, credential

    @property
    def person(self) -> Person:
        key = self.credential.key
        if person := key and self.engine.snapshot.state.find_person_by_key(key):
            return person
        if self.credential.local:
            return LOCAL_READER
        if key is None and self.is_agent:
            raise Unauthenticated("this needs a person's key that the ledger knows, not a token")
        raise build_unknown_key_error()

    def find_agent(self, state: AuthorityState) -> Agent | None:
        """Return the calling agent, or None.

        Writes pass the writer's `state`, so revocation is immediate.
        """
        token = self.credential.token
        if token and is_jwt(token):
            agent = authenticate_jwt(token, state, now := self.engine.clock())
            if agent is None and (issuer := find_issuer_missing_key(token, state, now)):
                IssuerAlerts(self.engine.key_store.directory).record_alert(issuer, now)
            return agent
        return state.find_agent_by_token(hash_token(token)) if token else None

    def require_agent(self, state: AuthorityState) -> Agent:
        if agent := self.find_agent(state):
            return agent
        token = self.credential.token or ""
        if is_jwt(token) and (issuer := find_issuer_missing_key(token, state, self.engine.clock())):
            raise Unauthenticated(describe_alert(issuer.iss or "of this SPIFFE trust domain"))
        raise Unauthenticated("no current agent has this credential (ATTESTORY_TOKEN)")

    @property
    def is_agent(self) -> bool:
        """Whether the caller has a token. With both a token and a key, it writes as the agent."""
        return self.credential.token is not None

    def create_memory_read_context(self, as_of: str | None = None) -> ReadContext:
        """Return a context for reading memory. An agent is limited to its own tenant."""
        state, key = self.engine.snapshot.state, self.credential.key
        if self.is_agent and not (key and state.find_person_by_key(key)):
            agent = self.require_agent(state)
            return ReadContext(self.engine, Person(agent.id, "", (), (agent.tenant,)), as_of)
        if not self.person.has_role(*READER_ROLES, *WRITER_ROLES):
            raise NotAllowed(
                f"{self.person.name} needs the auditor or approver role to read memory"
            )
        return self.create_read_context(as_of)

    def create_read_context(self, as_of: str | None = None) -> ReadContext:
        """Return a context for reading at `as_of`, with the caller's current roles and tenants."""
        return ReadContext(self.engine, self.person, as_of)


def _require_reader(call: CallContext) -> None:
    if not call.person.has_role(*READER_ROLES):
        raise NotAllowed(
            f"{call.person.name} needs the auditor, operator or owner role to read this"
        )


def _require_all_tenants_reader(call: CallContext) -> None:
    _require_reader(call)
    if call.person.tenants is not None:
        raise NotAllowed(f"this covers every tenant, and {call.person.name} is limited to some")


def _require_local(call: CallContext) -> None:
    if not call.credential.local:
        raise NotAllowed("this can be done only on the server's own machine")


class Access(Enum):
    """An operation's access requirement. Those that the writer checks are ordered with writes."""

    AGENT = "an agent's credential, checked by the operation"
    SIGNATURE = "a statement signed by a person with the role that it needs"
    WRITER = "an agent granted memory, or a person with the owner, records or approver role"
    MEMORY = "any agent, for its own tenant, or a person with a built-in role"
    PERSON = "any person of this ledger; they see what their roles and tenants allow"
    READER = "the auditor, operator or owner role"
    READER_OF_ALL = "the auditor, operator or owner role, for every tenant"
    MEMBER = "any person or agent of this ledger"
    OPERATOR = "the operator or owner role, for every tenant"
    LOCAL = "the local socket"

    def check_caller(self, call: CallContext) -> None:
        _CHECKS[self](call)


_CHECKS: dict[Access, Callable[[CallContext], object]] = {
    Access.AGENT: lambda call: None,
    Access.SIGNATURE: lambda call: None,
    Access.WRITER: lambda call: (
        call.require_agent(call.engine.snapshot.state) if call.is_agent else call.person
    ),
    Access.MEMORY: CallContext.create_memory_read_context,
    Access.PERSON: lambda call: call.person,
    Access.READER: _require_reader,
    Access.READER_OF_ALL: _require_all_tenants_reader,
    Access.MEMBER: lambda call: call.find_agent(call.engine.snapshot.state) or call.person,
    Access.OPERATOR: lambda call: call.person.require_role((OWNER, OPERATOR), None),
    Access.LOCAL: _require_local,
}
