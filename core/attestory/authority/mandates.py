"""Mandates: a person's signed, bounded delegation of actions to one agent."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from attestory.authority.agents import find_agent
from attestory.authority.history import History
from attestory.authority.ledger_config import increment_revocation_revision
from attestory.authority.names import (
    check_names,
    check_patterns,
    normalize_nfc,
)
from attestory.authority.state import (
    OPERATOR,
    AuthorityState,
    DelegationPolicy,
    LedgerConfig,
    Person,
)
from attestory.authority.statement import Act, compute_digest
from attestory.authority.tenants import check_tenant
from attestory.currency import format_amount
from attestory.errors import BadInput, Conflict, NotAllowed, NotFound
from attestory.ledger.entry import DEFAULT_TENANT, Entry
from attestory.parsing.input_files import (
    Source,
    format_suggestion,
    parse_typed_document,
    prefix_errors,
    read_text,
)

MAX_AMOUNT = 2**53 - 1
PositiveInt = Annotated[int, Meta(ge=1, le=MAX_AMOUNT)]
AwareDatetime = Annotated[datetime, Meta(tz=True)]
_MIN_TIME, _MAX_TIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
MandateState = Literal["active", "revoked", "expired", "pending"]


class Mandate(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    id: str
    human_id: str | None = None
    """The issuer. It defaults to the signer."""
    agent_id: str
    tenant: str = DEFAULT_TENANT
    actions: Annotated[tuple[str, ...], Meta(min_length=1)]
    purpose: str | None = None
    currency: str | None = None
    max_amount_cents: PositiveInt | None = None
    max_total_cents: PositiveInt | None = None
    max_uses: PositiveInt | None = None
    not_before: AwareDatetime | None = None
    expires_at: AwareDatetime

    @property
    def limits_money(self) -> bool:
        return self.max_amount_cents is not None or self.max_total_cents is not None

    def validate_fields(self) -> None:
        for field in ("id", "agent_id", "tenant", "purpose", "currency"):
            check_names(field, getattr(self, field))
        check_patterns("actions", *self.actions)
        if self.limits_money and self.currency is None:
            raise BadInput("currency: a money limit needs one; add it, such as USD")
        for field, time in (("not_before", self.not_before), ("expires_at", self.expires_at)):
            if time and not _MIN_TIME <= time <= _MAX_TIME:
                raise BadInput(f"{field}: in UTC it is outside the years 1 to 9999")
        if self.not_before and self.not_before >= self.expires_at:
            raise BadInput("expires_at: it must be later than not_before")

    def normalize_for_issuer(self, issuer: str) -> Mandate:
        """Return a copy with `human_id` set and times in UTC, so that one mandate has one
        digest.
        """
        self.validate_fields()
        return replace(
            self,
            human_id=self.human_id or issuer,
            not_before=self.not_before.astimezone(UTC) if self.not_before else None,
            expires_at=self.expires_at.astimezone(UTC),
        )


def read_mandate(source: Source) -> Mandate:
    mandate = parse_typed_document(normalize_nfc(read_text(source)), source, Mandate)
    with prefix_errors(source):
        mandate.validate_fields()
    return mandate


class IssuedMandate(Struct, frozen=True):
    mandate: Mandate
    sha256: str
    issuer: str
    key: str
    seq: int | None
    """None while it is signed offline and not yet logged."""

    @classmethod
    def from_mandate(
        cls, mandate: Mandate, issuer: str, key: str, seq: int | None
    ) -> IssuedMandate:
        return cls(mandate, compute_digest(mandate), issuer, key, seq)

    def find_revocation(self, state: DelegationState) -> Revocation | None:
        for revocation in state.revocations.get(self.mandate.id) or ():
            is_authorized = revocation.as_operator or revocation.by == self.issuer
            if is_authorized and revocation.tenant in (None, self.mandate.tenant):
                return revocation
        return None

    def get_state(self, state: DelegationState, now: datetime) -> MandateState:
        if self.find_revocation(state):
            return "revoked"
        if now >= self.mandate.expires_at:
            return "expired"
        return "pending" if self.mandate.not_before and now < self.mandate.not_before else "active"

    def find_issuer_error(self, state: DelegationState) -> str | None:
        """Return why the issuer is not currently authorized to issue this mandate, or None."""
        person, policy = state.people.get(self.issuer), state.config.policy
        if person is None or person.removed:
            return f"{self.issuer} was removed"
        if person.key != self.key:
            return f"{self.issuer} no longer holds the key that signed it"
        if not person.can_access(self.mandate.tenant):
            return f"{self.issuer} may not act for {self.mandate.tenant}"
        if policy is None:
            return "no policy says who may delegate; set one with `policy set`"
        if not policy.may_delegate(person.roles, self.mandate.actions):
            delegation, actions = policy.delegation, self.mandate.actions
            roles = [role for role in delegation if policy.may_delegate((role,), actions)]
            hint = f"that takes the {' or '.join(roles)} role" if roles else "no one role does"
            return f"the policy does not let {self.issuer} delegate {', '.join(actions)}; {hint}"
        return None


class Revocation(Struct, frozen=True):
    seq: int
    at: datetime
    by: str
    as_operator: bool
    tenant: str | None
    reason: str | None


class DelegationState(AuthorityState):
    config: LedgerConfig[DelegationPolicy]

    def __init__(self) -> None:
        super().__init__()
        self.mandates = History[str, IssuedMandate]()
        self.agent_mandates = History[str, str]()
        """For each agent, its newest mandate. The earlier versions are its others."""
        self.revocations = History[str, tuple[Revocation, ...]]()


class IssueMandate(Act, frozen=True):
    TYPE = "mandate.issue"

    mandate: Mandate

    def get_tenant(self, state: DelegationState) -> str:
        return self.mandate.tenant

    def authorize_signer(self, state: DelegationState, signer: Person) -> None:
        if self.mandate.human_id != signer.name:
            raise NotAllowed(
                f"human_id is {self.mandate.human_id}, but the signer is {signer.name}"
            )
        if error := IssuedMandate(
            self.mandate, "", signer.name, signer.key, None
        ).find_issuer_error(state):
            raise NotAllowed(error)

    def check_preconditions(self, state: DelegationState, signer: Person) -> None:
        mandate = self.mandate
        mandate.validate_fields()
        unlogged = IssuedMandate(mandate, "", signer.name, signer.key, None)
        if state.mandates.get(mandate.id) or unlogged.find_revocation(state):
            raise Conflict(f"the mandate id {mandate.id} is taken, and ids are never reused")
        agent = find_agent(state, mandate.agent_id, signer)
        if agent.tenant != mandate.tenant:
            raise BadInput(f"tenant: it is {mandate.tenant}, but {agent.id} is in {agent.tenant}")

    def find_warnings(self, state: DelegationState) -> tuple[str, ...]:
        mandate, policy = self.mandate, state.config.policy
        if policy is None or mandate.currency is None:
            return ()
        undeclared = policy.list_actions_without_amount(mandate.actions)
        is_single_action = len({*mandate.actions}) == 1 and "*" not in mandate.actions[0]
        if not undeclared or is_single_action:
            return ()
        required = "amount_cents and currency" if mandate.limits_money else "currency"
        return (
            f"{mandate.id} denies a request for {', '.join(undeclared[:10])} without {required}; "
            "if the action moves no money, set `moves_money: false` under it in the policy",
        )

    def apply_to_state(self, state: DelegationState, signer: Person, entry: Entry[Any]) -> None:
        mandate = self.mandate
        state.mandates.set(
            mandate.id,
            entry.seq,
            IssuedMandate.from_mandate(mandate, signer.name, signer.key, entry.seq),
        )
        state.agent_mandates.set(mandate.agent_id, entry.seq, mandate.id)

    def format_summary(self) -> str:
        mandate, max_amount = self.mandate, self.mandate.max_amount_cents
        limit = f" up to {format_amount(max_amount, mandate.currency)}" if max_amount else ""
        return f"issued {mandate.id}: {', '.join(mandate.actions)}{limit}, to {mandate.agent_id}"


def _could_ever_delegate(state: DelegationState, person: Person) -> bool:
    roles = {role for past in state.people.iter_versions(person.name) for role in past.roles}
    policies = (config.policy for config in state.configs.iter_versions(None))
    return any(policy and roles & policy.delegation.keys() for policy in policies)


class RevokeMandate(Act, frozen=True):
    TYPE = "mandate.revoke"

    mandate_id: str
    reason: str | None = None
    unlogged: bool = False
    """It may be signed offline and not yet used. Without this, a mistyped id is refused."""
    tenant: str | None = None
    """For an unlogged mandate, where the signer is limited to some tenants."""

    def get_tenant(self, state: DelegationState) -> str | None:
        issued = state.mandates.get(self.mandate_id)
        return issued.mandate.tenant if issued else self.tenant

    def authorize_signer(self, state: DelegationState, signer: Person) -> None:
        issued = state.mandates.get(self.mandate_id)
        if issued and signer.can_access(issued.mandate.tenant):
            if signer.name != issued.issuer and not signer.has_role(OPERATOR):
                raise NotAllowed(
                    f"only {issued.issuer} or an operator may revoke {self.mandate_id}"
                )
        elif issued or not self.unlogged:
            visible_ids = (
                i.mandate.id for i in state.mandates.values() if signer.can_access(i.mandate.tenant)
            )
            raise NotFound(
                f"there is no mandate {self.mandate_id}"
                f"{format_suggestion(self.mandate_id, visible_ids)} "
                "(to revoke one that was signed offline and not yet used, add --unlogged)"
            )
        else:
            signer.require_tenant(self.tenant)

    def check_preconditions(self, state: DelegationState, signer: Person) -> None:
        check_names("mandate", self.mandate_id)
        check_tenant(state, self.tenant, signer)
        issued = state.mandates.get(self.mandate_id)
        if issued and (previous := issued.find_revocation(state)):
            raise Conflict(
                f"{previous.by} already revoked {self.mandate_id}, in entry {previous.seq}"
            )
        # Otherwise the revocation would be logged, and have no effect.
        if not (issued or signer.has_role(OPERATOR) or _could_ever_delegate(state, signer)):
            raise NotAllowed(f"only its issuer or an operator may revoke {self.mandate_id}")

    def find_warnings(self, state: DelegationState) -> tuple[str, ...]:
        revocations = state.revocations.get(self.mandate_id) or ()
        if state.mandates.get(self.mandate_id) or any(r.as_operator for r in revocations):
            return ()
        return (
            f"{self.mandate_id} is not logged, so this revokes it only if you issued it; "
            "an operator can revoke anyone's",
        )

    def apply_to_state(self, state: DelegationState, signer: Person, entry: Entry[Any]) -> None:
        revocation = Revocation(
            entry.seq, entry.time, signer.name, signer.has_role(OPERATOR), entry.tenant, self.reason
        )
        previous = state.revocations.get(self.mandate_id) or ()
        state.revocations.set(self.mandate_id, entry.seq, (*previous, revocation))
        increment_revocation_revision(state, entry.seq)

    def format_summary(self) -> str:
        return f"revoked {self.mandate_id}" + (f": {self.reason}" if self.reason else "")
