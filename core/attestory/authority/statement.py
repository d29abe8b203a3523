"""Signed statements. Every change by a person is one, signed with their key over RFC 8785 bytes."""

import hashlib
import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, ClassVar

import msgspec
from msgspec import Raw, Struct
lazy import rfc8785

from attestory.authority.free_text import mask_free_text
from attestory.authority.keys import Signer, is_signed_by
from attestory.authority.state import OWNER, AuthorityState, Person
from attestory.errors import BadInput, Conflict, NotAllowed, Overtaken
from attestory.ledger.entry import Body, Entry, PendingEntry
from attestory.timestamps import format_display_time

SIGNATURE_PREFIX = b"attestory/statement/v1\n"
SUBMIT_TIMEOUT = timedelta(minutes=10)


def encode_canonical(value: Any) -> bytes:
    try:
        return rfc8785.dumps(msgspec.to_builtins(value))
    except (rfc8785.CanonicalizationError, UnicodeError) as error:
        raise BadInput(f"this cannot be signed: {error}") from None


def compute_digest(value: Any) -> str:
    return hashlib.sha256(encode_canonical(value)).hexdigest()


class Act(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The payload of a statement. `TYPE` is the type of its entry."""

    TYPE: ClassVar[str]
    ROLES: ClassVar[tuple[str, ...]] = (OWNER,)
    HAS_DEDICATED_OPERATION: ClassVar[bool] = False
    """If True, `submit` rejects it, because it needs additional checks or effects."""

    def get_subject(self) -> str | None:
        """Return what this changes. Each statement on a subject references the previous one."""
        return None

    def get_tenant(self, state: Any) -> str | None:
        return None

    def authorize_signer(self, state: Any, signer: Person) -> None:
        """Raise unless `signer` may do this. Verification reruns it, so never make it stricter."""
        signer.require_role(self.ROLES, self.get_tenant(state))

    def check_preconditions(self, state: Any, signer: Person) -> None:
        """Raise unless this act is valid in `state`. Only the writer runs it."""

    def find_warnings(self, state: Any) -> tuple[str, ...]:
        """Return likely mistakes that do not prevent recording this act."""
        return ()

    def apply_to_state(self, state: Any, signer: Person, entry: Entry[Any]) -> None:
        raise NotImplementedError

    def build_follow_up_entries(
        self, state: Any, seq: int, now: datetime
    ) -> Iterable[PendingEntry]:
        """Return the entries to append after this one, `seq`, in the same commit."""
        return ()

    def format_summary(self) -> str:
        """Return the text that follows the signer's name in the timeline."""
        raise NotImplementedError


class Terms(Struct, frozen=True):
    """The values that a client must put in a statement before signing it."""

    ledger: str
    signer: str
    replaces: str | None
    now: datetime


class Statement[A](Struct, frozen=True, forbid_unknown_fields=True):
    ledger: str
    """The hash of entry 0."""
    signer: str
    key: str
    nonce: str
    submit_by: datetime
    replaces: str | None
    type: str
    act: A


class Envelope(Struct, frozen=True, forbid_unknown_fields=True):
    """The signed bytes, exactly, and the signature."""

    statement: Raw
    signature: str

    def is_signed_by(self, key: str) -> bool:
        try:
            signature = b64decode(self.signature, validate=True)
        except ValueError:
            return False
        return is_signed_by(key, signature, SIGNATURE_PREFIX + bytes(self.statement))


def sign_act(act: Act, terms: Terms, key: Signer, submit_by: datetime | None = None) -> Envelope:
    deadline = submit_by or terms.now + SUBMIT_TIMEOUT
    nonce = secrets.token_hex(16)
    act = mask_free_text(act)
    statement = Statement(
        terms.ledger, terms.signer, key.public, nonce, deadline, terms.replaces, act.TYPE, act
    )
    text = encode_canonical(statement)
    return Envelope(Raw(text), b64encode(key.sign(SIGNATURE_PREFIX + text)).decode())


class SignedStatement(Body, dict=True, gc=True):
    """The body of an entry that a person signed."""

    statement: Raw
    signature: str

    @classmethod
    def from_envelope(cls, envelope: Envelope, act_type: type[Act]) -> SignedStatement:
        signed = cls(envelope.statement.copy(), envelope.signature)
        try:
            statement = msgspec.json.decode(envelope.statement, type=Statement[act_type])  # type: ignore[valid-type]
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BadInput(f"not a {act_type.TYPE} statement: {error}") from None
        if statement.type != act_type.TYPE or statement.submit_by.tzinfo is None:
            raise BadInput(f"not a {act_type.TYPE} statement")
        signed.__dict__["parsed"] = statement
        return signed

    @property
    def parsed(self) -> Statement[Act]:
        return self.__dict__["parsed"]  # type: ignore[no-any-return]

    @property
    def entry_type(self) -> str:
        return self.parsed.type

    def check_signature(self) -> None:
        if not Envelope(self.statement, self.signature).is_signed_by(self.parsed.key):
            raise NotAllowed(f"the statement does not carry the signature of {self.parsed.signer}")

    def validate_signer(self, state: AuthorityState, now: datetime) -> Person:
        """Return the signer. Raise unless this is a fresh statement for this ledger, by their
        current key.
        """
        statement = self.parsed
        signer = state.find_person_by_key(statement.key)
        if signer is None or signer.name != statement.signer:
            raise NotAllowed(f"the key that signed this is not that of {statement.signer}")
        if statement.ledger != state.first_entry:
            raise NotAllowed("the statement was signed for another ledger")
        if state.nonces.find_seq(statement.key, statement.nonce) is not None:
            raise Conflict("the statement was submitted before")
        if now > statement.submit_by:
            raise Conflict(
                f"the statement had to be submitted by {format_display_time(statement.submit_by)}"
            )
        subject = statement.act.get_subject()
        if subject and statement.replaces != state.last_statements.get(subject):
            raise Overtaken(f"{subject} changed after this was signed; reload it and retry")
        return signer

    def apply_to_state(self, state: AuthorityState, entry: Entry[Any]) -> None:
        statement = self.parsed
        state.nonces.add(statement.key, entry.seq, statement.nonce)
        if subject := statement.act.get_subject():
            state.last_statements.set(
                subject, entry.seq, hashlib.sha256(self.statement).hexdigest()
            )
        signer = state.find_person_by_key(statement.key) or Person(
            statement.signer, statement.key, ()
        )
        statement.act.apply_to_state(state, signer, entry)

    def format_summary(self) -> str:
        return f"{self.parsed.signer} {self.parsed.act.format_summary()}"
