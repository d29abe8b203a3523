"""Response types that belong to no operation."""

from msgspec import Struct


class Failure(Struct, frozen=True):
    """The error class name and message of a failed call."""

    error: str
    message: str


class Hello(Struct, frozen=True):
    """The ledger ID and time that a sign-in needs. Served without authentication."""

    ledger: str
    """The hash of entry 0."""
    time: int
    """Seconds since 1970, by the server's clock."""
