"""Operations on signed statements. People sign locally, and send only the statement."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from attestory.authority.free_text import check_free_text
from attestory.authority.ledger_config import CorrectClock
from attestory.authority.sign_in import build_unknown_key_error
from attestory.authority.state import Person
from attestory.authority.statement import (
    Act,
    Envelope,
    SignedStatement,
    Statement,
    Terms,
    encode_canonical,
)
from attestory.errors import BadInput, Conflict, NotAllowed, Unauthenticated
from attestory.gate.outcomes import Release
from attestory.ledger.entry import MAX_ENTRY_BYTES
from attestory.ledger.hash_chain import DECODE_ERRORS
from attestory.operations.access import LOCAL_READER, Access, CallContext
from attestory.operations.registry import operation
from attestory.state.fold import decode_entry
from attestory.state.registry import ENTRY_TYPES
lazy from attestory.engine.writer import Writer


class Recorded(Struct, frozen=True):
    seq: int
    type: str
    summary: str
    warnings: tuple[str, ...] = ()
    """Likely mistakes in the act, which was recorded nonetheless."""


def require_signer(call: CallContext) -> Person:
    if call.person is LOCAL_READER:
        raise build_unknown_key_error()
    return call.person


def _get_act_type(entry_type: str) -> type[Act]:
    registration = ENTRY_TYPES.get(entry_type)
    if registration is None or not issubclass(registration.body_type, Act):
        raise BadInput(f"{entry_type[:60]!r} is not a statement type")
    return registration.body_type


def verify_envelope(call: CallContext, envelope: Envelope) -> SignedStatement:
    """Parse `envelope` and verify its signature.

    An unknown key is rejected first, because that check is cheap.
    """
    try:
        if len(envelope.statement) > MAX_ENTRY_BYTES:
            raise BadInput(f"a statement may have at most {MAX_ENTRY_BYTES // 2**20} MiB; split it")
        header = msgspec.json.decode(envelope.statement, type=Statement[Raw])
        if (signer := call.engine.snapshot.state.find_person_by_key(header.key)) is None:
            raise Unauthenticated("this ledger does not know the key that signed this")
        if signer.name != header.signer:
            raise NotAllowed(f"the key that signed this is not that of {header.signer}")
        signed = SignedStatement.from_envelope(envelope, _get_act_type(header.type))
        signed.check_signature()
        if encode_canonical(msgspec.json.decode(signed.statement)) != bytes(signed.statement):
            raise BadInput("the statement is not in the form of RFC 8785")
    except DECODE_ERRORS as error:
        raise BadInput(f"not a statement: {error}") from None
    return signed


def append_statement(writer: Writer, signed: SignedStatement) -> int:
    state, act = writer.state, signed.parsed.act
    signer = signed.validate_signer(state, writer.now)
    act.authorize_signer(state, signer)
    check_free_text(act)
    act.check_preconditions(state, signer)
    if isinstance(act, CorrectClock):
        if not writer.is_clock_behind:
            raise Conflict("the clock is not behind the ledger, so there is nothing to correct")
        writer.set_time(writer.clock, is_correction=True)
    seq = writer.add_entry(act.get_tenant(state), signed)
    writer.add_entries(act.build_follow_up_entries(state, seq, writer.now))
    return seq


def find_duplicate_seq(writer: Writer, signed: SignedStatement) -> int | None:
    """Return the `seq` of `signed` if it is already logged, so that retries are idempotent."""
    return writer.state.nonces.find_seq(signed.parsed.key, signed.parsed.nonce)


def commit_statement(call: CallContext, signed: SignedStatement) -> Recorded:
    return _commit_statements(call, [signed])[0]


def _commit_statements(call: CallContext, batch: list[SignedStatement]) -> list[Recorded]:
    def run_job(writer: Writer) -> list[int]:
        # A rollback reloads the ledger, so detect a lost race before the first entry is added.
        first_by_subject = {signed.parsed.act.get_subject(): signed for signed in reversed(batch)}
        for signed in first_by_subject.values():
            if not find_duplicate_seq(writer, signed):
                signed.validate_signer(writer.state, writer.now)
        return [
            find_duplicate_seq(writer, signed) or append_statement(writer, signed)
            for signed in batch
        ]

    seqs = call.engine.submit_write(run_job).result()
    state = call.engine.snapshot.state
    return [
        Recorded(
            seq, signed.entry_type, signed.format_summary(), signed.parsed.act.find_warnings(state)
        )
        for seq, signed in zip(seqs, batch, strict=True)
    ]


def find_recorded(call: CallContext, signed: SignedStatement) -> Recorded | None:
    """Return the entry of a statement that is already durable."""
    head = call.engine.get_verified_snapshot()
    seq = head.state.nonces.find_seq(signed.parsed.key, signed.parsed.nonce)
    if seq is None or head.get_write_error():
        return None
    return Recorded(seq, signed.entry_type, signed.format_summary())


@operation("terms", Access.PERSON)
def get_terms(call: CallContext, subject: str | None = None) -> Terms:
    """Return the values that a statement on `subject` must contain."""
    head = call.engine.snapshot
    if head.trust == "invalidated" and (error := head.get_write_error()):
        raise error
    replaces = head.state.last_statements.get(subject) if subject else None
    return Terms(
        head.state.first_entry, require_signer(call).name, replaces, call.engine.get_current_time()
    )


@operation("rehearse", Access.PERSON)
def validate_act(call: CallContext, type: str, act: dict[str, Any]) -> None:
    """Check `act`, of the entry type `type`, without writing it. It fails as submitting would."""
    try:
        parsed_act = msgspec.convert(act, _get_act_type(type))
    except msgspec.ValidationError as error:
        raise BadInput(f"not a {type}: {error}") from None
    parsed_act.authorize_signer(call.engine.snapshot.state, require_signer(call))
    parsed_act.check_preconditions(call.engine.snapshot.state, require_signer(call))


@operation("submit", Access.SIGNATURE)
def submit_statement(call: CallContext, envelope: Envelope) -> Recorded:
    """Log the signed statement in `envelope`."""
    return commit_statement(call, _verify_submission(call, envelope))


@operation("submit_all", Access.SIGNATURE)
def submit_statements(call: CallContext, envelopes: list[Envelope]) -> list[Recorded]:
    """Log signed statements in order, in one commit. If any is refused, none is written."""
    if not envelopes:
        raise BadInput("envelopes is empty")
    return _commit_statements(call, [_verify_submission(call, envelope) for envelope in envelopes])


def _verify_submission(call: CallContext, envelope: Envelope) -> SignedStatement:
    signed = verify_envelope(call, envelope)
    act = signed.parsed.act
    if act.HAS_DEDICATED_OPERATION:
        raise BadInput(f"a {act.TYPE} statement has an operation of its own")
    if isinstance(act, Release):
        act.authorize_signer(call.engine.snapshot.state, _find_signer(call, signed))
        if act != _build_release(call, act.permit, act.reason):
            raise BadInput(f"the release does not match entry {act.permit}")
    return signed


def _find_signer(call: CallContext, signed: SignedStatement) -> Person:
    return call.engine.snapshot.state.find_person_by_key(signed.parsed.key) or LOCAL_READER


def _build_release(call: CallContext, permit: int, reason: str) -> Release:
    if not 0 <= permit < call.engine.snapshot.size:
        raise BadInput(f"there is no entry {permit}")
    return Release.from_receipt(
        permit, decode_entry(call.engine.read_lines([permit])[permit]).body, reason
    )


@operation("release_of", Access.PERSON)
def prepare_release(call: CallContext, permit: int, reason: str) -> Release:
    """Return the `budget.release` act for the entry `permit`, for the caller to sign."""
    act = Release.from_receipt(permit, call.create_read_context().get_entry(permit).body, reason)
    act.authorize_signer(call.engine.snapshot.state, require_signer(call))
    return act
