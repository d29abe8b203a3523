"""Authenticate agents by JWT: a SPIFFE JWT-SVID or an OIDC token."""

import json
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

lazy import jwt

from attestory.authority.names import matches_any_pattern
from attestory.authority.state import Agent, AuthorityState, Issuer
from attestory.errors import BadInput

MAX_JWT_LENGTH = 16 * 1024
LEEWAY_SECONDS = 30
_ALGORITHMS = {
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES256", "ES384", "ES512"],
    "OKP": ["EdDSA"],
}
_PUBLIC_MEMBERS = ("alg", "crv", "e", "kid", "kty", "n", "x", "y")
_PRIVATE_MEMBERS = {"d", "p", "q", "dp", "dq", "qi", "k", "priv"}


class _Claims(NamedTuple):
    subject: str
    not_before: float
    expires_at: float


class KeySet(NamedTuple):
    keys: tuple[str, ...]
    """The usable signing keys, each as the ledger stores it."""
    skipped: tuple[str, ...]
    """For each signing key that cannot be used, its id and the reason."""


def parse_key_set(text: str) -> KeySet:
    """Parse a JWK set, a SPIFFE bundle or one JWK. Unusable keys are skipped (RFC 7517, 5)."""
    try:
        document = json.loads(text)
        members = list(document.get("keys", [document]))
        has_private_key = any(_PRIVATE_MEMBERS & member.keys() for member in members)
    except ValueError, TypeError, AttributeError, RecursionError:
        raise BadInput('not a JWK set; expected JSON such as {"keys": [{"kty": …}]}') from None
    if has_private_key:
        raise BadInput("it holds a private or shared key, which must never enter the ledger")
    keys, skipped = [], []
    for number, member in enumerate(members, 1):
        if member.get("use", "sig") not in ("sig", "jwt-svid"):
            continue
        key = {name: member[name] for name in _PUBLIC_MEMBERS if name in member}
        key_text = json.dumps(key, separators=(",", ":"))
        if error := _find_key_error(key_text):
            skipped.append(f"key {key.get('kid', number)!r:.80}: {error}")
        else:
            keys.append(key_text)
    if not keys:
        raise BadInput("; ".join(["it holds no key for signing JWTs", *skipped[:5]]))
    return KeySet(tuple(keys), tuple(skipped))


def _find_key_error(key_text: str) -> str | None:
    try:
        _, key, algorithms = _load_jwk(key_text)
    except ValueError, TypeError, KeyError, jwt.PyJWTError:
        return "its kty, crv or alg is not supported, or it is malformed"
    if key.algorithm_name not in algorithms:
        return f"the algorithm {key.algorithm_name} is not supported"
    if key.key_type == "RSA" and key.key.key_size < 2048:
        return "an RSA key needs at least 2,048 bits"
    return None


def is_jwt(token: str) -> bool:
    return token.count(".") == 2 and len(token) <= MAX_JWT_LENGTH


def authenticate_jwt(token: str, state: AuthorityState, now: datetime) -> Agent | None:
    """Return the agent that `token` authenticates, or None.

    Only signature verification is cached; the issuer, agent and expiry are checked on every call.
    """
    for issuer in state.issuers.values():
        claims = _verify_claims(token, issuer)
        if claims and claims.not_before <= now.timestamp() < claims.expires_at:
            agent = state.find_active_agent(claims.subject)
            # A recovery that lost entries leaves an agent no token, and no JWT revives it.
            return agent if agent and agent.token_sha256 else None
    return None


def find_issuer_missing_key(token: str, state: AuthorityState, now: datetime) -> Issuer | None:
    """Return the issuer that an unexpired `token` claims, if no registered key signed it."""
    issuers = state.issuers.values()
    if any(_is_signed_by(token, issuer) for issuer in issuers):
        return None
    for issuer in issuers:
        with suppress(jwt.PyJWTError, KeyError, TypeError, ValueError, RecursionError):
            claims = jwt.decode(
                token,
                audience=issuer.audience,
                issuer=issuer.iss,
                options={"verify_signature": False, "verify_aud": True, "verify_iss": True},
            )
            is_current = isinstance(claims["sub"], str) and now.timestamp() < claims["exp"]
            if is_current and matches_any_pattern(issuer.agents, claims["sub"]):
                return issuer
    return None


@lru_cache(maxsize=256)
def _is_signed_by(token: str, issuer: Issuer) -> bool:
    for key_id, key, algorithms in map(_load_jwk, issuer.keys):
        with suppress(jwt.PyJWTError, TypeError, ValueError, RecursionError):
            if not key_id or jwt.get_unverified_header(token).get("kid", key_id) == key_id:
                jwt.api_jws.decode(token, key, algorithms)
                return True
    return False


@lru_cache(maxsize=256)
def _load_jwk(text: str) -> tuple[str | None, Any, list[str]]:
    key = json.loads(text)
    algorithms = [name for name in _ALGORITHMS[key["kty"]] if key.get("alg", name) == name]
    return key.get("kid"), jwt.PyJWK(key), algorithms


@lru_cache(maxsize=4096)
def _verify_claims(token: str, issuer: Issuer) -> _Claims | None:
    for key_id, key, algorithms in map(_load_jwk, issuer.keys):
        try:
            if key_id and jwt.get_unverified_header(token).get("kid", key_id) != key_id:
                continue
            claims = jwt.decode(
                token,
                key,
                algorithms,
                audience=issuer.audience,
                issuer=issuer.iss,
                options={
                    "require": ["exp", "sub", "aud"],
                    "verify_exp": False,
                    "verify_nbf": False,
                    "verify_iat": False,
                },
            )
            start, end = claims.get("nbf", 0) - LEEWAY_SECONDS, float(claims["exp"] + 0)
        except jwt.PyJWTError, TypeError, ValueError, OverflowError, RecursionError:
            continue
        if matches_any_pattern(issuer.agents, claims["sub"]):
            return _Claims(claims["sub"], start, end)
    return None
