"""Validate URLs and connect to them. HTTPS is allowed to any host, plain HTTP only to loopback."""

import ipaddress
from urllib.parse import SplitResult, urlsplit
lazy from http.client import HTTPConnection, HTTPSConnection
lazy from ssl import SSLContext

from attestory.errors import BadInput


def is_url(location: object) -> bool:
    return isinstance(location, str) and location.strip().lower().startswith(
        ("http://", "https://")
    )


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def parse_url(text: str) -> SplitResult:
    """Parse `text`, or raise `BadInput`. Errors omit the URL, since a webhook's is often
    a secret.
    """
    text = text.strip()
    try:
        url = urlsplit(text)
        if not (is_url(text) and url.hostname and url.port != 0):
            raise ValueError
        url.hostname.encode("idna")  # as `connect` does; rejects an empty or overlong label
    except ValueError:
        raise BadInput("not a URL; expected one such as https://ledger.example:8477") from None
    if url.username is not None or not (text.isascii() and text.isprintable()) or " " in text:
        raise BadInput("a URL must not contain a user name, a space or a character outside ASCII")
    if url.scheme == "http" and not is_loopback(url.hostname):
        raise BadInput(f"plain http would expose what is sent to {url.hostname}; use https")
    return url


def create_connection(
    url: SplitResult, ssl_context: SSLContext | None, timeout_seconds: float
) -> HTTPConnection:
    """Return a connection to `url` that follows no redirect and uses no proxy."""

    if url.scheme == "http":
        return HTTPConnection(url.netloc, timeout=timeout_seconds)
    return HTTPSConnection(url.netloc, timeout=timeout_seconds, context=ssl_context)
