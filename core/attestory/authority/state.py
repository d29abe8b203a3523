"""The people, agents, issuers and records that the ledger's entries establish."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Protocol, Self

from msgspec import Struct

from attestory.authority.history import History, SeqIndex, VersionedState
from attestory.errors import NotAllowed
from attestory.ledger.checkpoint import LogKey

OWNER, APPROVER, OPERATOR, RECORDS, AUDITOR = BUILT_IN_ROLES = (
    "owner",
    "approver",
    "operator",
    "records",
    "auditor",
)
READER_ROLES = (OWNER, OPERATOR, AUDITOR)
RECOVERY_SIGNER = "(recovery key)"


class Person(Struct, frozen=True):
    name: str
    key: str
    roles: tuple[str, ...]
    tenants: tuple[str, ...] | None = None
    """None for every tenant."""
    removed: bool = False
    former_keys: tuple[str, ...] = ()

    def has_role(self, *roles: str) -> bool:
        return not self.removed and any(role in self.roles for role in roles)

    def can_access(self, tenant: str | None) -> bool:
        return tenant is None or self.tenants is None or tenant in self.tenants

    def require_role(self, roles: tuple[str, ...], tenant: str | None) -> None:
        if not self.has_role(*roles):
            raise NotAllowed(f"{self.name} needs the {' or '.join(roles)} role for this")
        self.require_tenant(tenant)

    def require_tenant(self, tenant: str | None) -> None:
        """Raise NotAllowed unless this person may act for `tenant`. None needs all tenants."""
        if self.tenants is not None and tenant not in self.tenants:
            raise NotAllowed(f"{self.name} may act only for {', '.join(self.tenants)}")


class Agent(Struct, frozen=True):
    id: str
    tenant: str
    token_sha256: str
    grants: tuple[str, ...] = ()
    removed: bool = False


class Issuer(Struct, frozen=True):
    """A JWT issuer. A valid JWT from it authenticates an agent, as that agent's token does."""

    name: str
    audience: str
    agents: tuple[str, ...]
    """Patterns of the agent ids that it may authenticate."""
    keys: tuple[str, ...]
    """Public keys, each a JWK as JSON text."""
    iss: str | None = None


class Record(Struct, frozen=True, gc=False):
    """A trusted business record."""

    type: str
    key: str
    tenant: str
    version: int
    """The `seq` of the entry that last changed it."""
    fields: dict[str, Any]


class DelegationPolicy(Protocol):
    """The part of the policy that mandates read. `CompiledPolicy` implements it."""

    @property
    def delegation(self) -> Mapping[str, tuple[str, ...]]: ...

    def may_delegate(self, roles: tuple[str, ...], actions: tuple[str, ...]) -> bool: ...

    def list_actions_without_amount(self, patterns: tuple[str, ...]) -> list[str]: ...


class LedgerConfig[P](Struct, frozen=True):
    """The ledger-wide settings."""

    name: str = ""
    log_key: LogKey | None = None
    recovery_key: str | None = None
    policy: P | None = None
    revocation_revision: int = 0


class AuthorityState(VersionedState):
    def __init__(self) -> None:
        super().__init__()
        self.first_entry = ""
        """Names this ledger in every statement: the hash of entry 0, until a loss renames it."""
        self.at = "0001-01-01T00:00:00.000000Z"
        """The time of the last entry."""
        self.config = _EMPTY_CONFIG
        """The latest of `configs`. An attribute, because the gate reads it many times."""
        self.configs = History[None, LedgerConfig[Any]]()
        self.people = History[str, Person]()
        self.key_owners = History[str, str]()
        self.agents = History[str, Agent]()
        self.token_owners = History[str, str]()
        self.issuers = History[str, Issuer]()
        self.records = History[tuple[str, str, str], Record]()
        self.record_fields = History[tuple[str, str], frozenset[str]]()
        """For a tenant and a record type, every field name that its records have had."""
        self.record_tenants = History[str, str]()
        """Each tenant that has had a record, keyed by itself."""
        self.last_statements = History[str, str]()
        """For each subject, the digest of the statement that the next one replaces."""
        self.nonces = SeqIndex[str, str]()
        """For each key, the nonces of its statements."""
        self.handovers = History[int, tuple[int, str]]()

    @property
    def key_changes(self) -> list[tuple[int, str]]:
        """The `seq` of each change of the ledger's key, and the last checkpoint of the old one."""
        return self.handovers.values()

    def as_of(self, seq: int) -> Self:
        snapshot = super().as_of(seq)
        vars(snapshot)["config"] = snapshot.configs.get(None) or _EMPTY_CONFIG
        return snapshot

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.at)

    def find_person_by_key(self, key: str) -> Person | None:
        if key == self.config.recovery_key:
            return Person(RECOVERY_SIGNER, key, ())
        person = self.people.get(self.key_owners.get(key) or "")
        return person if person and person.key == key and not person.removed else None

    def find_active_agent(self, agent_id: str) -> Agent | None:
        agent = self.agents.get(agent_id)
        return agent if agent and not agent.removed else None

    def find_agent_by_token(self, token_sha256: str) -> Agent | None:
        agent = self.find_active_agent(self.token_owners.get(token_sha256) or "")
        return agent if agent and agent.token_sha256 == token_sha256 else None

    def close_holds(self, seq: int, reason: str) -> None:
        """Close every unused hold. `ReviewState`, which has the holds, overrides this."""

    def correct_hold_expiries(self, seq: int, now: datetime) -> None:
        """Apply a clock correction to the holds. `ReviewState` overrides this."""


_EMPTY_CONFIG = LedgerConfig[Any]()
