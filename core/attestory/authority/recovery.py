"""The statement that resumes a ledger after entries were permanently lost."""

from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from attestory.authority.history import History
from attestory.authority.ledger_config import increment_revocation_revision, update_config
from attestory.authority.mandates import DelegationState, Revocation
from attestory.authority.state import Person
from attestory.authority.statement import Act
from attestory.errors import BadInput
from attestory.ledger.checkpoint import Checkpoint, LogKey
from attestory.ledger.entry import Entry
from attestory.ledger.evidence import LEDGER_ID_PREFIX_LENGTH, Loss

VOID_REASON = "void, since entries were lost"


class RecoveryState(DelegationState):
    def __init__(self) -> None:
        super().__init__()
        self.recoveries = History[int, Loss]()
        self.original_name = ""

    @property
    def losses(self) -> list[Loss]:
        return self.recoveries.values()

    @property
    def genesis_hash(self) -> str:
        """The hash of entry 0. `first_entry` equals it only until a recovery renames the ledger."""
        return self.original_name or self.first_entry


class Recover(Act, frozen=True):
    """Revoke all authority except the signer's, since the lost entries may have revoked
    any of it.
    """

    TYPE = "ledger.recover"
    HAS_DEDICATED_OPERATION = True

    after: str
    """The leaf hash of the last retained entry."""
    vouched: int
    """How many retained entries a checkpoint proves. Only the signer attests to the rest."""
    lost: tuple[str, ...]
    """The largest known checkpoints that are inconsistent with the retained entries."""
    log_key: str
    """Its name is the new origin."""
    reason: str

    def apply_to_state(self, state: RecoveryState, signer: Person, entry: Entry[Any]) -> None:
        key = LogKey.parse(self.log_key)
        if entry.prev != self.after:
            raise BadInput("it does not follow the entry that its signer saw")
        lost = tuple(map(Checkpoint.parse_unchecked, self.lost))
        state.recoveries.set(entry.seq, entry.seq, Loss(entry.seq, signer.name, lost))
        # Statements name the ledger, so a new name voids those signed offline or since lost.
        state.original_name = state.genesis_hash
        renamed = sha256(self.log_key.encode()).hexdigest()
        state.first_entry = (
            state.first_entry[:LEDGER_ID_PREFIX_LENGTH] + renamed[LEDGER_ID_PREFIX_LENGTH:]
        )
        update_config(state, entry.seq, log_key=key, policy=None, recovery_key=None)
        increment_revocation_revision(state, entry.seq)
        _revoke_all_authority(state, signer, entry)

    def format_summary(self) -> str:
        return f"carried on under a new origin, with all authority void: {self.reason}"


def _revoke_all_authority(state: RecoveryState, signer: Person, entry: Entry[Any]) -> None:
    seq = entry.seq
    revocation = Revocation(seq, entry.time, signer.name, True, None, VOID_REASON)
    for issued in state.mandates.values():
        if not issued.find_revocation(state):
            revocations = state.revocations.get(issued.mandate.id) or ()
            state.revocations.set(issued.mandate.id, seq, (*revocations, revocation))
    state.close_holds(seq, VOID_REASON)
    for agent in state.agents.values():
        state.agents.set(agent.id, seq, replace(agent, token_sha256="", grants=()))
    for issuer in state.issuers.values():
        state.issuers.set(issuer.name, seq, None)
    for record in state.records.values():
        state.records.set((record.tenant, record.type, record.key), seq, None)
    for person in state.people.values():
        if person.name != signer.name:
            state.people.set(person.name, seq, replace(person, roles=()))
