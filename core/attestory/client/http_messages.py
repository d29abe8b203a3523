"""HTTP requests and responses, independent of the connection that carries them."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from attestory.errors import BadInput, Unavailable, get_error_class


class HttpRequest(NamedTuple):
    path: str
    body: bytes | None
    headers: dict[str, str]

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"


class HttpResponse(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str]
    """By lower-case name."""


def build_headers(token: str | None) -> dict[str, str]:
    if token and not (token.isascii() and token.isprintable()):
        raise BadInput("the agent's token contains non-ASCII or unprintable characters")
    bearer = {"authorization": f"Bearer {token}"} if token else {}
    return {"content-type": "application/json"} | bearer


def decode_result(status: int, body: bytes, decode: Callable[[bytes], Any] = json.loads) -> Any:
    """Return the decoded `body` if `status` is 200, else raise the error that `body` names."""
    try:
        if status == 200:
            return decode(body)
        failure = json.loads(body)
        error = get_error_class(failure["error"])(failure["message"])
    except ValueError, KeyError, TypeError:
        raise Unavailable(
            f"the server's response ({status}) cannot be read, so do not act; "
            "it may be another version, or not an Attestory server"
        ) from None
    raise error
