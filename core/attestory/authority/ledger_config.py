"""Entries that configure the ledger: genesis, signing key, recovery key and clock correction."""

from typing import Any

from msgspec.structs import replace

from attestory.authority.keys import check_public_key
from attestory.authority.state import BUILT_IN_ROLES, AuthorityState, LedgerConfig, Person
from attestory.authority.statement import Act
from attestory.errors import BadInput, Conflict
from attestory.ledger.checkpoint import LogKey
from attestory.ledger.checkpoint_coverage import parse_if_signed
from attestory.ledger.entry import Body, Entry


def update_config(state: AuthorityState, seq: int, **changes: Any) -> None:
    state.config = replace(state.config, **changes)
    state.configs.set(None, seq, state.config)


def increment_revocation_revision(state: AuthorityState, seq: int) -> None:
    """Increment the counter that each receipt records, to show which revocations preceded it."""
    update_config(state, seq, revocation_revision=state.config.revocation_revision + 1)


def check_key_unused(state: AuthorityState, key: str) -> None:
    """Raise Conflict if `key` was ever registered, since a shared key could cast two votes."""
    check_public_key(key)
    if owner_name := state.key_owners.get(key):
        raise Conflict(f"that key belongs, or belonged, to {owner_name}; make a new one")
    if key == state.config.recovery_key:
        raise Conflict("that is the recovery key; make a new one")


class Genesis(Body):
    TYPE = "genesis"

    name: str
    log_key: str
    owner: str
    owner_key: str
    recovery_key: str | None = None

    def apply_to_state(self, state: AuthorityState, entry: Entry[Any]) -> None:
        state.config = LedgerConfig(self.name, LogKey.parse(self.log_key), self.recovery_key)
        state.configs.set(None, entry.seq, state.config)
        state.people.set(self.owner, entry.seq, Person(self.owner, self.owner_key, BUILT_IN_ROLES))
        state.key_owners.set(self.owner_key, entry.seq, self.owner)

    def format_summary(self) -> str:
        return f"{self.owner} started the ledger {self.name}"


class AdoptLedger(Act, frozen=True):
    """An owner accepts a copy's current `checkpoint`, and sets the `log_key` that signs from then
    on.
    """

    TYPE = "ledger.adopt"
    HAS_DEDICATED_OPERATION = True

    checkpoint: str
    log_key: str

    def authorize_signer(self, state: AuthorityState, signer: Person) -> None:
        super().authorize_signer(state, signer)
        current_key = state.config.log_key
        if current_key is None or parse_if_signed(current_key, self.checkpoint) is None:
            raise Conflict("its checkpoint is not by the key in force, which may have just changed")
        if LogKey.parse(self.log_key).name != current_key.name:
            raise BadInput("log_key must have the same origin as the current key")

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        state.handovers.set(entry.seq, entry.seq, (entry.seq, self.checkpoint))
        update_config(state, entry.seq, log_key=LogKey.parse(self.log_key))

    def format_summary(self) -> str:
        return "adopted this copy of the ledger, under a new key"


class RotateLedgerKey(AdoptLedger, frozen=True):
    """Replace the signing key of a ledger that has not been moved.

    `checkpoint` is recent but need not be the latest, so that writes can continue meanwhile.
    """

    TYPE = "ledger.rotate"

    def format_summary(self) -> str:
        return "replaced the ledger's key"


class SetRecoveryKey(Act, frozen=True):
    TYPE = "recovery.set"

    key: str

    def get_subject(self) -> str:
        return "the recovery key"

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        check_key_unused(state, self.key)

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        update_config(state, entry.seq, recovery_key=self.key)

    def format_summary(self) -> str:
        return "set the recovery key"


class CorrectClock(Act, frozen=True):
    """Correct ledger time that ran ahead. Only this entry may be timestamped before its
    predecessor.
    """

    TYPE = "clock.correct"

    reason: str

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        """Use the timestamp of `entry` as the corrected time."""
        state.correct_hold_expiries(entry.seq, entry.time)

    def format_summary(self) -> str:
        return f"corrected the clock: {self.reason}"
