"""Statements that add people and change their roles and keys."""

from typing import Any

from msgspec.structs import replace

from attestory.authority.ledger_config import check_key_unused, increment_revocation_revision
from attestory.authority.names import check_names
from attestory.authority.state import OWNER, RECOVERY_SIGNER, AuthorityState, Person
from attestory.authority.statement import Act
from attestory.authority.tenants import check_tenant
from attestory.errors import BadInput, Conflict, NotAllowed, NotFound
from attestory.ledger.entry import Entry
from attestory.parsing.input_files import format_suggestion


class _PersonAct(Act, frozen=True):
    name: str

    def get_subject(self) -> str:
        return f"person {self.name}"

    def appoints_owner(self, state: AuthorityState) -> bool:
        """Return whether this appoints an owner, which is all that the recovery key may sign."""
        return False

    def authorize_signer(self, state: AuthorityState, signer: Person) -> None:
        if not (signer.name == RECOVERY_SIGNER and self.appoints_owner(state)):
            super().authorize_signer(state, signer)


class AddPerson(_PersonAct, frozen=True):
    TYPE = "person.add"

    key: str
    roles: tuple[str, ...]
    tenants: tuple[str, ...] | None = None

    def appoints_owner(self, state: AuthorityState) -> bool:
        return OWNER in self.roles

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        check_names("name", self.name)
        check_names("role", *self.roles)
        check_names("tenant", *(self.tenants or ()))
        for tenant in self.tenants or ():
            check_tenant(state, tenant, signer)
        if self.tenants == ():
            raise BadInput("name at least one tenant, or leave tenants out for all of them")
        if state.people.get(self.name) or self.name == RECOVERY_SIGNER:
            raise Conflict(f"the name {self.name} is taken, and names are never reused")
        check_key_unused(state, self.key)

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        roles = tuple(dict.fromkeys(self.roles))
        state.people.set(self.name, entry.seq, Person(self.name, self.key, roles, self.tenants))
        state.key_owners.set(self.key, entry.seq, self.name)

    def format_summary(self) -> str:
        tenant_suffix = f", for {', '.join(self.tenants)}" if self.tenants else ""
        return f"added {self.name} ({', '.join(self.roles) or 'no roles'}){tenant_suffix}"


class _PersonUpdate(_PersonAct, frozen=True):
    def update_person(self, person: Person) -> Person:
        raise NotImplementedError

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        people = {person.name: person for person in state.people.values() if not person.removed}
        if self.name not in people:
            raise NotFound(f"there is no person {self.name}{format_suggestion(self.name, people)}")
        updated = self.update_person(people[self.name])
        if updated == people[self.name]:
            raise Conflict(
                f"nothing to change: {self.name} has {', '.join(updated.roles) or 'no role'}"
            )
        people[self.name] = updated
        if not any(person.has_role(OWNER) and person.tenants is None for person in people.values()):
            raise Conflict(f"{self.name} is the last owner; appoint another first")

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        if person := state.people.get(self.name):
            updated = self.update_person(person)
            state.people.set(self.name, entry.seq, updated)
            state.key_owners.set(updated.key, entry.seq, self.name)
            if not isinstance(self, GrantRole):
                increment_revocation_revision(state, entry.seq)


class GrantRole(_PersonUpdate, frozen=True):
    TYPE = "person.grant"

    role: str

    def appoints_owner(self, state: AuthorityState) -> bool:
        return self.role == OWNER

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        check_names("role", self.role)
        super().check_preconditions(state, signer)

    def update_person(self, person: Person) -> Person:
        return replace(person, roles=tuple(dict.fromkeys((*person.roles, self.role))))

    def format_summary(self) -> str:
        return f"granted {self.role} to {self.name}"


class RevokeRole(_PersonUpdate, frozen=True):
    TYPE = "person.revoke"

    role: str

    def update_person(self, person: Person) -> Person:
        return replace(person, roles=tuple(role for role in person.roles if role != self.role))

    def format_summary(self) -> str:
        return f"took {self.role} from {self.name}"


class ReplaceKey(_PersonUpdate, frozen=True):
    """Mandates and unused votes signed with the old key stop counting."""

    TYPE = "person.rekey"

    key: str

    def appoints_owner(self, state: AuthorityState) -> bool:
        person = state.people.get(self.name)
        return person is not None and person.has_role(OWNER)

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        check_key_unused(state, self.key)
        super().check_preconditions(state, signer)

    def update_person(self, person: Person) -> Person:
        return replace(person, key=self.key, former_keys=(*person.former_keys, person.key))

    def format_summary(self) -> str:
        return f"replaced the key of {self.name}"


class RotateKey(ReplaceKey, frozen=True):
    """A person replaces their own key, signing with the old one.

    Their logged mandates and votes remain valid. Mandates that the old key signed offline do not,
    since their signing time cannot be proved.
    """

    TYPE = "person.rotate"

    def authorize_signer(self, state: AuthorityState, signer: Person) -> None:
        if signer.name != self.name or signer.name == RECOVERY_SIGNER:
            raise NotAllowed(f"only {self.name} may rotate their key; an owner can `person rekey`")

    def apply_to_state(self, state: Any, signer: Person, entry: Entry[Any]) -> None:
        super().apply_to_state(state, signer, entry)
        for issued in state.mandates.values():
            if issued.key == signer.key:
                state.mandates.set(issued.mandate.id, entry.seq, replace(issued, key=self.key))
        for hold in state.holds.values():
            if hold.used_by is None and any(vote.key == signer.key for vote in hold.ballots):
                votes = (
                    replace(v, key=self.key) if v.key == signer.key else v for v in hold.ballots
                )
                state.holds.set(hold.id, entry.seq, replace(hold, ballots=tuple(votes)))

    def format_summary(self) -> str:
        return "moved to a new key"


class RemovePerson(_PersonUpdate, frozen=True):
    TYPE = "person.remove"

    def update_person(self, person: Person) -> Person:
        return replace(person, removed=True)

    def format_summary(self) -> str:
        return f"removed {self.name}"
