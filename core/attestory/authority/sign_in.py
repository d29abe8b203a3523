"""Sign-in tokens: short-lived claims, signed by a person's key, for one ledger at one host.

The signature prefix differs from a statement's, so neither signature is valid as the other.
"""

import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec import Struct

from attestory.authority.keys import Signer, is_signed_by
from attestory.authority.recovery import RecoveryState
from attestory.errors import Unauthenticated

SIGNATURE_PREFIX = b"attestory/sign-in/v1\n"
TOKEN_PREFIX = "attp_"
LIFETIME_SECONDS = 15 * 60
_SIGNATURE_LENGTH = 64
_MAX_CLOCK_SKEW_SECONDS = 60

_is_signed_by = lru_cache(maxsize=1024)(is_signed_by)


class SignInClaims(Struct, frozen=True, forbid_unknown_fields=True):
    ledger: str
    host: str
    key: str
    expires: int


def build_unknown_key_error() -> Unauthenticated:
    return Unauthenticated("this ledger does not know your key; ask an owner to add you")


def create_sign_in_token(signer: Signer, ledger_id: str, host: str, now: int) -> str:
    claims = msgspec.json.encode(
        SignInClaims(ledger_id, host, signer.public, now + LIFETIME_SECONDS)
    )
    return (
        TOKEN_PREFIX + urlsafe_b64encode(signer.sign(SIGNATURE_PREFIX + claims) + claims).decode()
    )


def verify_sign_in_token(
    token: str, state: RecoveryState, is_server_host: Callable[[str], bool]
) -> str:
    """Return the public key that signed `token`, or raise `Unauthenticated`.

    The signature is checked last, so that an unknown caller costs little CPU time.
    """
    try:
        raw = urlsafe_b64decode(token.removeprefix(TOKEN_PREFIX))
        claims = msgspec.json.decode(raw[_SIGNATURE_LENGTH:], type=SignInClaims)
    except ValueError, msgspec.DecodeError:
        raise Unauthenticated(
            "the token is not a sign-in; create one with `attestory whoami --bearer`"
        ) from None
    if claims.ledger != state.genesis_hash:
        raise Unauthenticated("the sign-in is for another ledger")
    if not is_server_host(claims.host):
        raise Unauthenticated(
            "the sign-in is for another host; use the name in this server's certificate, "
            "or the one given to `serve --behind-proxy`"
        )
    if not 0 < claims.expires - int(time.time()) <= LIFETIME_SECONDS + _MAX_CLOCK_SKEW_SECONDS:
        raise Unauthenticated("the sign-in has expired")
    if state.find_person_by_key(claims.key) is None or not _is_signed_by(
        claims.key, raw[:_SIGNATURE_LENGTH], SIGNATURE_PREFIX + raw[_SIGNATURE_LENGTH:]
    ):
        raise build_unknown_key_error()
    return claims.key
