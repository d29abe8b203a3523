"""Verify a mandate that was signed offline and embedded in a request. Its first valid use
logs it.
"""

from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from attestory.authority.mandates import IssuedMandate, IssueMandate
from attestory.authority.statement import Envelope, SignedStatement, encode_canonical
from attestory.errors import AttestoryError
from attestory.gate.reasons import Denial
from attestory.gate.state import GateState

_MAX_MANDATE_BYTES = 64 * 2**10


@lru_cache(maxsize=256)
def _parse_signed_mandate(text: bytes) -> tuple[SignedStatement, IssuedMandate, bool]:
    """Return the statement, its mandate and whether its signature is valid."""
    embedded = msgspec.json.decode(text)
    envelope = Envelope(Raw(encode_canonical(embedded["statement"])), str(embedded["signature"]))
    signed = SignedStatement.from_envelope(envelope, IssueMandate)
    statement = signed.parsed
    assert isinstance(statement.act, IssueMandate)
    statement.act.mandate.validate_fields()
    issued = IssuedMandate.from_mandate(
        statement.act.mandate, statement.signer, statement.key, None
    )
    return signed, issued, envelope.is_signed_by(statement.key)


def verify_embedded_mandate(
    state: GateState, tenant: str, embedded: dict[str, Any], now: datetime
) -> tuple[IssuedMandate, SignedStatement | None]:
    """Return the mandate, and its statement if that is not yet logged. Raise Denial if invalid."""
    text = msgspec.json.encode(embedded)
    if len(text) > _MAX_MANDATE_BYTES or embedded.keys() != {"statement", "signature"}:
        raise Denial("INVALID_MANDATE_SIGNATURE", "the mandate is not as `mandate sign` prints it")
    try:
        signed, issued, is_signed = _parse_signed_mandate(text)
    except AttestoryError as error:
        raise Denial("INVALID_MANDATE_SIGNATURE", str(error)[:300]) from None
    statement, mandate = signed.parsed, issued.mandate
    if mandate.tenant != tenant or statement.ledger != state.first_entry:
        raise Denial("UNKNOWN_MANDATE", "the mandate was signed for another tenant or ledger")
    if not is_signed:
        raise Denial("INVALID_MANDATE_SIGNATURE", "it was altered after it was signed")
    person = state.people.get(statement.signer)
    keys = (person.key, *person.former_keys) if person else ()
    if statement.key not in keys or mandate.human_id != statement.signer:
        raise Denial("INVALID_MANDATE_SIGNATURE", "the key that signed it is not its issuer's")
    if logged := state.mandates.get(mandate.id):
        if logged.sha256 != issued.sha256:
            raise Denial("UNKNOWN_MANDATE", f"the id {mandate.id} belongs to another mandate")
        return logged, None
    is_nonce_used = state.nonces.find_seq(statement.key, statement.nonce) is not None
    if is_nonce_used or statement.submit_by < now < mandate.expires_at:
        raise Denial("INVALID_MANDATE_SIGNATURE", "the statement can no longer be submitted")
    return issued, signed
