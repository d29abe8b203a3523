"""A workspace's anchors and the last known checkpoints of each, stored beside the pin."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from attestory.errors import Unavailable
from attestory.ledger.trust import Evidence
from attestory.paths import write_private_file

DEFAULT_INTERVAL_SECONDS = 300
DEFAULT_RETAIN_DAYS = 365


class Anchor(Struct, frozen=True, omit_defaults=True):
    name: str
    address: str
    every: int = DEFAULT_INTERVAL_SECONDS
    entries: bool = False
    """Whether it also stores entries, so that `recover` can restore from it."""
    retain_days: int = DEFAULT_RETAIN_DAYS
    witness_key: str | None = None
    same_machine: bool = False

    reach: int = 0
    """How many of this ledger's entries its latest checkpoint covers."""
    note: str | None = None
    """That checkpoint, with the cosignature if this is a witness."""
    at: datetime | None = None
    """When that checkpoint was last read from or written to the anchor."""
    disputed: tuple[str, ...] = ()
    """Its checkpoints that do not match the ledger. They persist if deleted from the anchor."""
    refused: tuple[str, int] | None = None
    """A checkpoint that a witness refused to cosign, and the size that the witness reported."""
    error: str | None = None
    """Why the last attempt failed, if it did."""

    @property
    def source(self) -> str:
        return f"the anchor {self.name}"

    @property
    def has_conflict(self) -> bool:
        return bool(self.disputed or self.refused)

    def list_evidence(self) -> list[Evidence]:
        notes = [note for note in (self.note, *self.disputed) if note]
        evidence = [Evidence.from_notes(self.source, notes, self.same_machine)] if notes else []
        if self.refused:
            evidence.append(Evidence(self.source, self.refused[0], witnessed=self.refused[1]))
        return evidence


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path`, against both threads and processes."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class AnchorRegistry:
    def __init__(self, key_store_directory: Path) -> None:
        self.path = key_store_directory / "anchors.json"

    def list_anchors(self) -> list[Anchor]:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=list[Anchor])
        except FileNotFoundError:
            return []
        except msgspec.DecodeError as error:
            raise Unavailable(
                f"{self.path} is damaged ({error}); move it aside and add the anchors again"
            ) from None

    def find_anchor(self, name: str) -> Anchor | None:
        return next((anchor for anchor in self.list_anchors() if anchor.name == name), None)

    def update_anchors(self, transform: Callable[[list[Anchor]], list[Anchor]]) -> None:
        with lock_file(self.path.with_suffix(".lock")):
            write_private_file(self.path, msgspec.json.encode(transform(self.list_anchors())))

    def update_anchor(self, anchor: Anchor, **changes: Any) -> Anchor:
        """Apply `changes` to `anchor`, and to a stored record with the same name and address.

        The anchor may have been removed, or added again with other settings, since it was read.
        """

        def apply_changes(stored: Anchor) -> Anchor:
            is_same_anchor = (stored.name, stored.address) == (anchor.name, anchor.address)
            return replace(stored, **changes) if is_same_anchor else stored

        self.update_anchors(lambda stored: list(map(apply_changes, stored)))
        return replace(anchor, **changes)
