"""Parse an agent's bytes into a request, and replace what must not be logged with digests."""

import hmac
from typing import Any

import msgspec
from msgspec import Struct

from attestory.authority.mandates import IssueMandate
from attestory.ledger.entry import MAX_ENTRY_BYTES
from attestory.masking.names import is_pair_value, is_secret_field, is_secret_name
from attestory.masking.text import is_plain_word, mask_text
from attestory.masking.values import ValueMasker
from attestory.parsing.input_files import MAX_DEPTH, parse_json

MAX_REQUEST_BYTES = 16 * 2**20
MAX_LOGGED_BYTES = MAX_ENTRY_BYTES - 2**20
MAX_VALUE_BYTES = 2048

IDENTIFIER_FIELDS = frozenset(
    ("request_id", "action", "agent_id", "tenant", "mandate_id", "mandate", "currency")
)
"""The gate matches these against signed entries, so they are masked only if one does not match."""
_CONTAINER_TYPES = (dict, list)
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class Request(Struct, gc=False):
    fields: dict[str, Any]
    logged: bytes
    error: str | None = None
    """Why the request is malformed, in which case `fields` is empty."""

    @classmethod
    def from_log(cls, logged: bytes) -> Request:
        return cls(_decode(logged), logged)


class RequestParser:
    """Parses requests, replacing secrets and long values with HMACs under the workspace's
    secret.
    """

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._non_secret_names: dict[tuple[str, ...], set[str]] = {}

    def parse(self, text: str, secrets: tuple[str, ...]) -> Request:
        """Parse `text`, and mask each field that is named like a secret or listed in `secrets`."""
        try:
            fields, logged = _parse_fields(text)
            non_secret_names = self._non_secret_names.setdefault(secrets, set())
            if not fields.keys() <= non_secret_names or logged.count(b"{") + logged.count(b"[") > 1:
                fields = self._mask_by_name(fields, secrets, 0)
                logged = _encode(fields)
        except ValueError as error:
            return self.build_malformed(text, mask_text(str(error)))
        return Request(fields, logged)

    def mask_by_shape(
        self, request: Request, secrets: tuple[str, ...], retained_names: frozenset[str]
    ) -> Request:
        """Mask the secrets inside values. Returns `request` itself where there are none.

        A request that is too large to log, before or after masking, becomes malformed.
        """
        if len(request.logged) <= MAX_LOGGED_BYTES:
            fields = request.fields
            names = [name for name in fields if name not in retained_names]
            masked = ValueMasker(self._format_mask, secrets).mask_fields(fields, names)
            if masked is fields:
                return request
            if len(logged := _encode(masked)) <= MAX_LOGGED_BYTES:
                return Request(masked, logged)
        problem = f"what rules or people must read of it is over {MAX_LOGGED_BYTES // 2**20} MiB"
        return self.build_malformed(request.logged.decode(), problem)

    def build_malformed(self, text: str, error: str) -> Request:
        return Request({}, _encode(self._build_placeholder(text.encode(errors="replace"))), error)

    def digest_long_values(self, request: Request, retained_names: set[str]) -> Request:
        """Replace each long value outside the fields in `retained_names` with a digest."""
        fields = {
            name: value if name in retained_names else self._digest_if_long(value)
            for name, value in request.fields.items()
        }
        return Request(fields, _encode(fields))

    def _digest_if_long(self, value: Any) -> Any:
        if isinstance(value, dict) and len(value) <= 64:
            return {name: self._digest_if_long(item) for name, item in value.items()}
        encoded = value.encode() if isinstance(value, str) else _encode(value)
        return self._build_placeholder(encoded) if len(encoded) > MAX_VALUE_BYTES else value

    def _mask_by_name(self, value: Any, secrets: tuple[str, ...], depth: int) -> Any:
        if depth >= MAX_DEPTH and type(value) in _CONTAINER_TYPES:
            raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels")
        if type(value) is list:
            # Headers also come as [["Authorization", "…"]].
            return [
                [item[0], self._mask_value(item[1])]
                if type(item) is list and len(item) == 2 and is_secret_name(item[0], secrets)
                else self._mask_by_name(item, secrets, depth + 1)
                for item in value
            ]
        if type(value) is not dict:
            return value
        if secrets and _is_signed_mandate(value):
            secrets = ()  # the gate must read its `key` and `signature`
        masked, non_secret_names = dict(value), self._non_secret_names.setdefault(secrets, set())
        for name, item in value.items():
            if name not in non_secret_names:
                if is_secret_field(name, value, secrets):
                    masked[name] = self._mask_value(item)
                    continue
                if len(non_secret_names) < 4096 and len(name) <= 256 and not is_pair_value(name):
                    non_secret_names.add(name)
            if type(item) in _CONTAINER_TYPES:
                masked[name] = self._mask_by_name(item, secrets, depth + 1)
        return masked

    def _format_mask(self, secret: str) -> str:
        return f"[secret:{self._compute_hmac(secret.encode())[:32]}]"

    def _mask_value(self, secret: Any) -> dict[str, str]:
        return {"hmac_sha256": self._compute_hmac(_encode(secret))}

    def _build_placeholder(self, content: bytes) -> dict[str, Any]:
        return {"hmac_sha256": self._compute_hmac(content), "length": len(content)}

    def _compute_hmac(self, content: bytes) -> str:
        return hmac.digest(self._secret, content, "sha256").hex()


def is_plain_request(request: Request, retained_names: frozenset[str]) -> bool:
    """Return whether no field outside `retained_names` is long or could contain a secret."""
    for name, value in request.fields.items():
        if name not in retained_names and not (
            (is_plain_word(value) if type(value) is str else type(value) is int and value < 10**13)
            and is_plain_word(name)
        ):
            return False
    return len(request.logged) <= MAX_VALUE_BYTES


def _is_signed_mandate(value: dict[str, Any]) -> bool:
    statement = value.get("statement")
    return (
        len(value) == 2 and type(statement) is dict and statement.get("type") == IssueMandate.TYPE
    )


def _parse_fields(text: str) -> tuple[dict[str, Any], bytes]:
    if len(text) > MAX_REQUEST_BYTES:
        raise ValueError(f"it is larger than {MAX_REQUEST_BYTES // 2**20} MiB")
    try:
        fields = _decode(text)
        logged = _encode(fields)
    except RecursionError:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if type(fields) is not dict:
        raise ValueError("it is not a JSON object")
    # The gate and the tool could resolve a duplicate key differently. Quote counts reveal one.
    if text.count('"') != logged.count(b'"') or "\\u0022" in text:
        parse_json(text)
    return fields, logged
