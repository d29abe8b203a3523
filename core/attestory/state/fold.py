"""The fold that builds the ledger's state from entries."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from attestory.authority import (
    ledger_config,
    recovery,
)
from attestory.authority.statement import Act, Envelope, SignedStatement
from attestory.errors import AttestoryError, BadInput, Unverified
from attestory.gate.decision import BudgetUsage, Decision
from attestory.gate.holds import ACTION_GATE
from attestory.gate.outcomes import Outcome
from attestory.gate.state import GateState
from attestory.ledger.entry import FORMAT_VERSION, Body, Entry
from attestory.ledger.hash_chain import DECODE_ERRORS, DecodedEntry
from attestory.ledger.merkle_tree import hash_leaf
from attestory.ledger.trust import Fault
from attestory.memory.checks.packs import run_packs
from attestory.memory.holds import create_memory_gate
from attestory.memory.state import MemoryState
from attestory.review import votes
from attestory.review.holds import HoldKind
from attestory.state.registry import ENTRY_TYPES


class State(GateState, MemoryState, recovery.RecoveryState):
    """The state that the gates read. It is folded from entries and never loaded from a view."""


GATE_BY_HOLD_KIND: dict[HoldKind, votes.GateCallbacks] = {
    "action": ACTION_GATE,
    "memory": create_memory_gate(run_packs),
}


class _EntryHeader(msgspec.Struct):
    """The fields common to every format, so that any version can verify the hash chain."""

    v: int
    seq: int
    prev: str


_decode_partial_entry = msgspec.json.Decoder(Entry[BudgetUsage]).decode
_decode_raw_entry = msgspec.json.Decoder(Entry[Raw]).decode
_decode_header = msgspec.json.Decoder(_EntryHeader).decode
_FAST_PATH_TYPES = frozenset((Decision.TYPE, Outcome.TYPE))
_NEEDS_FULL_DECODE = BudgetUsage(hold=-1)
# Raised by applying a body whose values the product never writes.
_INVALID_BODY_ERRORS = (AttestoryError, ArithmeticError, LookupError, TypeError, ValueError)


def decode_partial_entry(line: bytes) -> Entry[BudgetUsage]:
    """Decode only the fields of `line` that the fold's fast path needs.

    An entry with another shape gets a placeholder body, and the fold decodes it in full later.
    """
    try:
        return _decode_partial_entry(line)
    except msgspec.ValidationError:
        header = _decode_header(line)
        return Entry(header.v, header.seq, header.prev, "", "", None, _NEEDS_FULL_DECODE)


def decode_entry(line: bytes) -> Entry[Body]:
    """Decode `line` in full.

    Raises Unverified if it needs a newer version, and BadInput if it is corrupt.
    """
    try:
        entry = _decode_current_format(line)
        if (entry_type := ENTRY_TYPES.get(entry.type)) is None:
            raise Unverified(
                f"entry {entry.seq} has a type that this version does not know; upgrade"
            )
        if issubclass(body_type := entry_type.body_type, Act):
            envelope = msgspec.json.decode(entry.body, type=Envelope)
            entry.body = SignedStatement.from_envelope(envelope, body_type)
        else:
            entry.body = msgspec.json.decode(entry.body, type=body_type)
        if entry.time.tzinfo is None:
            raise ValueError("its timestamp has no time zone")
    except (*DECODE_ERRORS, ValueError) as error:
        raise BadInput(f"not a valid entry: {error}") from None
    return entry


def _decode_current_format(line: bytes) -> Entry[Any]:
    with suppress(msgspec.ValidationError):
        if (entry := _decode_raw_entry(line)).v == FORMAT_VERSION:
            return entry
    if (header := _decode_header(line)).v > FORMAT_VERSION:
        raise Unverified(f"entry {header.seq} has the newer format {header.v}; upgrade Attestory")
    raise ValueError(f"it does not have the fields of format {FORMAT_VERSION}")


class Fold:
    """Applies entries to a state, and verifies each signed statement.

    Without `track_budgets`, the state omits the data that only the gate needs, and is faster to
    build.
    """

    def __init__(self, state: State | None = None, *, track_budgets: bool) -> None:
        self.state = state or State()
        self.faults: list[Fault] = []
        self.unverified_reason: str | None = None
        self.first_unsupported_seq: int | None = None
        """The first entry that needs a newer version. See `unverified_reason`."""
        self.checks_signatures = True
        self.checks_roles = True
        """Disabled after the first fault, whose effects would be reported as more faults."""
        self._tracks_budgets = track_budgets

    def apply_entries(self, entries: Iterable[DecodedEntry]) -> None:
        state, entry = self.state, None
        for entry, line in entries:
            if (
                entry.v != FORMAT_VERSION
                or entry.type not in _FAST_PATH_TYPES
                or entry.body.hold is not None
            ):
                self._decode_and_apply(entry.seq, line)
                continue
            if entry.at < state.at:
                self._record_time_regression(entry.seq)
            state.at = entry.at
            if self._tracks_budgets and entry.type == Decision.TYPE:
                entry.body.apply_to_state(state, entry)
            elif self._tracks_budgets:
                body = entry.body
                state.link_outcome(body.agent_id or "", body.request_id or "", entry.seq)
        if entry:
            state.size = entry.seq + 1

    def _decode_and_apply(self, seq: int, line: bytes) -> None:
        try:
            entry = decode_entry(line)
            if entry.at < self.state.at and entry.type != ledger_config.CorrectClock.TYPE:
                self._record_time_regression(seq)
            self.state.at = entry.at
            if isinstance(entry.body, ledger_config.Genesis) != (seq == 0):
                raise BadInput("entry 0 must be the only genesis entry")
            if isinstance(entry.body, SignedStatement):
                self._check_statement(entry, entry.body)
            if seq == 0:
                self.state.first_entry = hash_leaf(line).hex()
            entry.body.apply_to_state(self.state, entry)
        except Unverified as error:
            if self.unverified_reason is None:
                self.unverified_reason, self.first_unsupported_seq = str(error), seq
            self.checks_roles = False
        except _INVALID_BODY_ERRORS as error:
            self.faults.append(Fault("integrity", seq, seq, "forged or invalid", found=str(error)))
            self.checks_roles = False

    def _check_statement(self, entry: Entry[Body], signed: SignedStatement) -> None:
        if self.checks_signatures:
            signed.check_signature()
        if self.checks_roles:
            act = signed.parsed.act
            act.authorize_signer(self.state, signed.validate_signer(self.state, entry.time))
            if entry.tenant != act.get_tenant(self.state):
                raise BadInput("the entry's tenant differs from its statement's")

    def _record_time_regression(self, seq: int) -> None:
        if self.checks_roles:
            problem = "its timestamp is earlier than the previous entry's"
            self.faults.append(Fault("integrity", seq, seq, problem))
