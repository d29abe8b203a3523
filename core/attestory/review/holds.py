"""Holds: actions and memory writes that await approval. One queue serves both gates."""

import hashlib
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from attestory.authority.history import History
from attestory.authority.state import AuthorityState, Person
from attestory.policy.policy import PolicyState

HoldKind = Literal["action", "memory"]
HoldState = Literal["open", "approved", "rejected", "expired", "used", "closed"]


class InvalidBasis(StrEnum):
    """The stored values of `basis` that name no versions."""

    VOID = "void"
    """The agent, mandate or writer has lost its authority."""
    LAPSED = "lapsed"
    """An approval became invalid before the write. A hold with this basis is always stale."""


class ApprovalRequirement(Struct, frozen=True, omit_defaults=True):
    """The approvals that one matching hold rule requires."""

    rule: str
    role: str
    quorum: int
    seconds: int | None = None
    """The lifetime of the open hold, and then of its verdict. None for no expiry."""
    excluded: str | None = None


class Ballot(Struct, frozen=True):
    seq: int
    at: datetime
    person: str
    key: str
    approves: bool
    reason: str
    alone: bool = False


class Hold(Struct, frozen=True, kw_only=True):
    id: int
    """The entry that opened it."""
    kind: HoldKind
    tenant: str
    subject: str
    agent_id: str | None = None
    proposer: str | None = None
    """The person who proposed it, if no agent did."""
    content: str
    """The digest of the request or proposal."""
    basis: str
    """The versions that it was last evaluated against. If they have changed, the hold is stale."""
    payload: bytes
    """The request or proposal as JSON, for re-evaluation."""
    mandate_id: str | None = None
    needs: tuple[ApprovalRequirement, ...]
    opened_at: datetime
    expires_at: datetime | None
    ballots: tuple[Ballot, ...] = ()
    """The votes on this basis."""
    used_by: int | None = None
    closed: str | None = None
    """Why it can no longer be approved."""

    def compute_binding(self, basis: str) -> str:
        """Return the digest that a vote signs."""
        return hashlib.sha256(f"{self.id}\n{self.content}\n{basis}".encode()).hexdigest()

    def with_basis(self, basis: str, needs: tuple[ApprovalRequirement, ...], now: datetime) -> Hold:
        if basis == self.basis:
            return replace(self, needs=needs)
        return replace(
            self, basis=basis, needs=needs, ballots=(), expires_at=compute_expiry(needs, now)
        )

    @property
    def rejection(self) -> Ballot | None:
        return self.ballots[-1] if self.ballots and not self.ballots[-1].approves else None

    def has_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and now >= self.expires_at

    def is_live(self, now: datetime) -> bool:
        """Return whether a repeated request joins this hold, or gets its verdict."""
        return self.used_by is None and not self.closed and not self.has_expired(now)

    def is_eligible(self, person: Person, requirement: ApprovalRequirement) -> bool:
        return (
            person.has_role(requirement.role)
            and person.can_access(self.tenant)
            and person.name != requirement.excluded
        )

    def may_decide(self, person: Person) -> bool:
        return any(self.is_eligible(person, need) for need in self.needs)

    def is_sole_approver(self, person: Person, state: AuthorityState) -> bool:
        """Return whether only `person` can decide this, and so may approve their own proposal."""
        others = (other for other in state.people.values() if other.name != person.name)
        return all(n.quorum == 1 for n in self.needs) and not any(map(self.may_decide, others))

    def list_valid_approvals(
        self, requirement: ApprovalRequirement, state: AuthorityState
    ) -> list[Ballot]:
        """Return the approvals by people who are still eligible and still have the signing key."""
        return [
            ballot
            for ballot in self.ballots
            if ballot.approves
            and (person := state.find_person_by_key(ballot.key))
            and self.is_eligible(person, requirement)
        ]

    def has_quorum(self, state: AuthorityState) -> bool:
        return bool(self.ballots) and all(
            len(self.list_valid_approvals(need, state)) >= need.quorum for need in self.needs
        )

    def get_state(self, state: AuthorityState, now: datetime, *, is_stale: bool) -> HoldState:
        if self.used_by is not None:
            return "used"
        if self.closed:
            return "closed"
        if self.has_expired(now):
            return "expired"
        if self.rejection:
            return "rejected"
        return "approved" if not is_stale and self.has_quorum(state) else "open"


def compute_expiry(needs: tuple[ApprovalRequirement, ...], start: datetime) -> datetime | None:
    durations = [need.seconds for need in needs if need.seconds is not None]
    return start + timedelta(seconds=min(durations)) if durations else None


class ReviewState(PolicyState):
    def __init__(self) -> None:
        super().__init__()
        self.holds = History[int, Hold]()
        self.latest_holds = History[str, int]()
        """For each digest of content, the last hold on it."""

    def open_hold(self, hold: Hold) -> None:
        self.holds.set(hold.id, hold.id, hold)
        self.latest_holds.set(hold.content, hold.id, hold.id)

    def close_holds(self, seq: int, reason: str) -> None:
        for hold in self.holds.values():
            if hold.used_by is None and not hold.closed:
                self.holds.set(hold.id, seq, replace(hold, closed=reason))

    def correct_hold_expiries(self, seq: int, now: datetime) -> None:
        """After a clock correction to `now`, shorten expiries and close superseded holds."""
        for hold in self.holds.values():
            expires_at = compute_expiry(hold.needs, now)
            if (
                not (expires_at and hold.expires_at)
                or hold.used_by
                or hold.closed
                or hold.has_expired(now)
            ):
                continue
            if (latest := self.latest_holds.get(hold.content)) != hold.id and not hold.rejection:
                self.holds.set(hold.id, seq, replace(hold, closed=f"hold {latest} replaced it"))
            elif expires_at < hold.expires_at:
                self.holds.set(hold.id, seq, replace(hold, expires_at=expires_at))

    def find_hold_by_content(self, content: str) -> Hold | None:
        hold_id = self.latest_holds.get(content)
        return None if hold_id is None else self.holds.get(hold_id)
