"""Votes on holds, and the re-evaluation of stale holds."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from attestory.authority.state import Person
from attestory.authority.statement import Act
from attestory.errors import BadInput, Conflict, NotAllowed, NotFound
from attestory.ledger.entry import Body, Entry, PendingEntry
from attestory.review.holds import (
    ApprovalRequirement,
    Ballot,
    Hold,
    HoldState,
    ReviewState,
    compute_expiry,
)
from attestory.timestamps import format_display_time

MAX_REASON_LENGTH = 4000


class HoldReevaluation(Body):
    """A stale hold, re-evaluated under the current rules: it needs new votes, or it is closed."""

    TYPE = "hold.rejudged"

    hold: int
    basis: str
    needs: tuple[ApprovalRequirement, ...] = ()
    closed: str | None = None
    gate: int = 1
    """For an action hold, the gate version that judged it."""

    def apply_to_state(self, state: ReviewState, entry: Entry[Any]) -> None:
        if hold := state.holds.get(self.hold):
            state.holds.set(hold.id, entry.seq, self.update_hold(hold, entry.time))

    def update_hold(self, hold: Hold, now: datetime) -> Hold:
        if self.closed:
            return replace(hold, closed=self.closed)
        return hold.with_basis(self.basis, self.needs, now)

    def format_summary(self) -> str:
        outcome = f"closed: {self.closed}" if self.closed else "it needs new votes"
        return f"stale hold {self.hold} was judged again; {outcome}"


class GateCallbacks(NamedTuple):
    """The callbacks of the gate that opened a hold. Each takes (state, hold, now)."""

    compute_basis: Callable[[Any, Hold, datetime], str]
    reevaluate_hold: Callable[[Any, Hold, datetime], HoldReevaluation]
    resolve_hold: Callable[[Any, Hold, datetime], Iterable[PendingEntry]] = lambda *_: ()
    """Returns the entries that a vote on the hold, or its closing, appends."""
    describe_effect: Callable[[Any, Hold, datetime], str | None] = lambda *_: None
    """Returns the outcome of the held item."""


def find_hold(state: ReviewState, hold_id: int, caller: Person) -> Hold:
    hold = state.holds.get(hold_id)
    if hold is None or not caller.can_access(hold.tenant):
        raise NotFound(f"there is no hold {hold_id}; `queue` lists the open ones")
    return hold


def describe_resolution(hold: Hold, state: HoldState) -> str | None:
    """Describe how `hold` was resolved, or return None if it is open."""
    last = hold.ballots[-1] if hold.ballots else None
    verb = "Rejected" if hold.rejection else "Approved"
    vote_text = f"{verb} by {last.person} at {last.at:%H:%M:%S}Z" if last else None
    if state == "closed":
        return f"Closed: {hold.closed}"
    if state == "expired" and hold.expires_at:
        prefix = f"{vote_text}, then expired" if vote_text else "Expired"
        return f"{prefix} at {format_display_time(hold.expires_at)}"
    if state == "used" and last and last.seq == hold.used_by:  # the vote itself resolved it
        return f"Made an alias by {last.person}, in entry {last.seq}"
    if state == "used":
        usage_text = f"{'used' if hold.kind == 'action' else 'landed'} in entry {hold.used_by}"
        return f"{vote_text}, and {usage_text}" if vote_text else usage_text.capitalize()
    return None if state == "open" else vote_text


def find_vote_error(
    state: ReviewState, hold: Hold, person: Person, *, approves: bool = True
) -> str | None:
    """Return why `person` may not cast this vote on the open `hold`, or None."""
    if not hold.needs:
        return "it only waits for a held node that it refers to; decide that one"
    if not hold.may_decide(person):
        if any(person.has_role(need.role) and person.name == need.excluded for need in hold.needs):
            return f"{person.name} issued the mandate, and this rule excludes its issuer"
        roles = " or ".join(dict.fromkeys(need.role for need in hold.needs))
        return f"{person.name} needs the {roles} role to decide this"
    if not approves:
        return None
    if person.name == hold.proposer and not hold.is_sole_approver(person, state):
        return f"{person.name} proposed this, so someone else must approve it"
    if any(ballot.key == person.key for ballot in hold.ballots):
        return f"{person.name} already approved this; still {format_tally(state, hold)}"
    return None


def count_missing_approvals(state: ReviewState, hold: Hold) -> int:
    """A vote counts for every rule with its role, so the strictest of those rules applies."""
    missing = Counter[str]()
    for need in hold.needs:
        missing |= Counter({need.role: need.quorum - len(hold.list_valid_approvals(need, state))})
    return missing.total()


def format_tally(state: ReviewState, hold: Hold) -> str:
    """Return the approvals given and required, such as "1 of 2"."""
    required = count_missing_approvals(state, replace(hold, ballots=()))
    return f"{required - count_missing_approvals(state, hold)} of {required}"


def check_reason(reason: str) -> None:
    if not reason.strip() or len(reason) > MAX_REASON_LENGTH:
        raise BadInput(f"give a reason, of at most {MAX_REASON_LENGTH:,} characters")


class Vote(Act, frozen=True):
    APPROVES: ClassVar[bool]
    HAS_DEDICATED_OPERATION = True

    hold: int
    binding: str
    """Ties the vote to what the voter saw: the content, and all that it was judged against."""
    reason: str
    alone: bool = False
    """The voter proposed this, and nobody else is eligible."""

    def get_tenant(self, state: ReviewState) -> str | None:
        hold = state.holds.get(self.hold)
        return hold.tenant if hold else None

    def authorize_signer(self, state: ReviewState, signer: Person) -> None:
        hold = find_hold(state, self.hold, signer)
        if error := find_vote_error(state, hold, signer, approves=self.APPROVES):
            raise NotAllowed(error)
        if self.binding != hold.compute_binding(hold.basis):
            raise Conflict(f"hold {hold.id} changed after you looked at it; nothing written")
        if self.APPROVES and self.alone != (signer.name == hold.proposer):
            raise NotAllowed("an approval must say whether it is of one's own proposal")

    def check_preconditions(self, state: ReviewState, signer: Person) -> None:
        check_reason(self.reason)

    def apply_to_state(self, state: ReviewState, signer: Person, entry: Entry[Any]) -> None:
        if hold := state.holds.get(self.hold):
            ballot = Ballot(
                entry.seq,
                entry.time,
                signer.name,
                signer.key,
                self.APPROVES,
                self.reason,
                self.alone,
            )
            hold = replace(hold, ballots=(*hold.ballots, ballot))
            if not self.APPROVES or hold.has_quorum(state):
                hold = replace(hold, expires_at=compute_expiry(hold.needs, entry.time))
            state.holds.set(hold.id, entry.seq, hold)

    def format_summary(self) -> str:
        note = " (their own, as the only eligible person)" if self.alone else ""
        verb = "approved" if self.APPROVES else "rejected"
        return f"{verb} hold {self.hold}{note}: {self.reason}"


class Approve(Vote, frozen=True):
    TYPE = "hold.approve"
    APPROVES = True


class Reject(Vote, frozen=True):
    TYPE = "hold.reject"
    APPROVES = False
