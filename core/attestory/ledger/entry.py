"""The entry format. An entry is one line of JSON, and its stored bytes are authoritative."""

from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct

FORMAT_VERSION = 1
MAX_ENTRY_BYTES = 4 * 2**20
GENESIS_PREV_HASH = "0" * 64
DEFAULT_TENANT = "default"


Line = tuple[int, bytes]
"""A sequence number and the bytes stored under it."""


class Entry[B](Struct, gc=False):
    v: int
    seq: int
    prev: str
    at: str
    type: str
    tenant: str | None
    body: B

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.at)


class Body(Struct, omit_defaults=True, gc=False):
    """The base class of entry payloads."""

    TYPE: ClassVar[str]

    @property
    def entry_type(self) -> str:
        return self.TYPE

    def apply_to_state(self, state: Any, entry: Entry[Any]) -> None:
        """Fold this body into `state`. It applies the recorded result and never re-evaluates it."""

    def format_summary(self) -> str:
        """Return one line for the timeline. It may contain user-supplied text."""
        raise NotImplementedError


PendingEntry = tuple[str | None, Body]
"""The tenant and body of an entry that has no sequence number yet."""
