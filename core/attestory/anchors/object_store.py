"""The append-only object store behind directory, git and S3 anchors, and its layout.

checkpoints/SIZE-ROOT.txt            a signed checkpoint
entries/START-END-ROOT.jsonl.gz      entries START to END - 1, if it stores entries

ROOT is the root hash at SIZE or END, in hex. One object store serves one ledger.
"""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from attestory.errors import BadInput, Unavailable
from attestory.ledger.checkpoint import Checkpoint
from attestory.ledger.merkle_tree import MerkleTree
from attestory.paths import move_durably

MAX_FILE_BYTES = 32 * 2**20
TIMEOUT_SECONDS = 20
"""How long to wait for an unresponsive anchor."""

_CHECKPOINT_NAME = re.compile(r"checkpoints/(\d{14})-([0-9a-f]{64})\.txt")
_SEGMENT_NAME = re.compile(r"entries/(\d{14})-(\d{14})-([0-9a-f]{64})\.jsonl\.gz")


class ObjectRef(NamedTuple):
    name: str
    version: str = ""


class ObjectStore(Protocol):
    """Append-only storage. Each method raises Unavailable or OSError if it is inaccessible."""

    def prepare_store(self) -> None:
        """Initialize the store, and raise if it is unsuitable as an anchor."""

    def list_objects(self) -> list[ObjectRef]:
        """List every retained version of every object, including overwritten and deleted ones."""

    def read_objects(self, objects: Sequence[ObjectRef]) -> list[bytes]: ...

    def put_object(self, name: str, content: bytes) -> None: ...


class DirectoryObjectStore:
    def __init__(self, path: Path) -> None:
        self._path = path

    def prepare_store(self) -> None:
        (self._path / "checkpoints").mkdir(parents=True, exist_ok=True)

    def list_objects(self) -> list[ObjectRef]:
        if not (self._path / "checkpoints").is_dir():  # such as an unmounted network share
            raise Unavailable(f"{self._path} has no directory named checkpoints")
        subdirectories = [
            name for name in ("checkpoints", "entries") if (self._path / name).is_dir()
        ]
        return [
            ObjectRef(f"{p}/{file.name}")
            for p in subdirectories
            for file in (self._path / p).iterdir()
        ]

    def read_objects(self, objects: Sequence[ObjectRef]) -> list[bytes]:
        return [self._read_file(self._path / object_ref.name) for object_ref in objects]

    def _read_file(self, path: Path) -> bytes:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_FILE_BYTES))

    def put_object(self, name: str, content: bytes) -> None:
        path = self._path / name
        path.parent.mkdir(exist_ok=True)
        temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
        temporary_path.write_bytes(content)
        move_durably(temporary_path, path)


def _matches_tree(tree: MerkleTree, size: str, root: str) -> bool:
    return int(size) <= len(tree) and tree.get_root(int(size)).hex() == root


def read_checkpoints(
    object_store: ObjectStore, objects: Sequence[ObjectRef], tree: MerkleTree | None = None
) -> list[str]:
    """Read the checkpoints in `objects`.

    Of those whose names match `tree`, only the latest is read.
    """
    matching: list[ObjectRef] = []
    others: list[ObjectRef] = []
    for object_ref in sorted(objects):
        if name_match := _CHECKPOINT_NAME.fullmatch(object_ref.name):
            is_matching = tree is not None and _matches_tree(tree, name_match[1], name_match[2])
            (matching if is_matching else others).append(object_ref)
    notes = []
    for content in object_store.read_objects(
        [*others, *(i for i in matching if i.name == matching[-1].name)]
    ):
        with suppress(BadInput, UnicodeError):
            note = content.decode().replace("\r\n", "\n")
            Checkpoint.parse_unchecked(note)
            notes.append(note)
    return list(dict.fromkeys(notes))


def put_checkpoint(object_store: ObjectStore, note: str) -> None:
    checkpoint = Checkpoint.parse_unchecked(note)
    object_store.put_object(
        f"checkpoints/{checkpoint.size:014}-{checkpoint.root.hex()}.txt", note.encode()
    )


def count_stored_entries(objects: Sequence[ObjectRef], tree: MerkleTree) -> int:
    """Return how many entries of `tree`, contiguous from entry 0, are stored in `objects`."""
    stored_count = 0
    for object_ref in sorted(objects):
        name_match = _SEGMENT_NAME.fullmatch(object_ref.name)
        if (
            name_match
            and int(name_match[1]) <= stored_count
            and _matches_tree(tree, name_match[2], name_match[3])
        ):
            stored_count = max(stored_count, int(name_match[2]))
    return stored_count


def put_entries(
    object_store: ObjectStore, tree: MerkleTree, start: int, lines: Sequence[bytes]
) -> None:
    end = start + len(lines)
    name = f"entries/{start:014}-{end:014}-{tree.get_root(end).hex()}.jsonl.gz"
    object_store.put_object(
        name, gzip.compress(b"\n".join(lines) + b"\n", compresslevel=1, mtime=0)
    )


def iter_unverified_entries(
    object_store: ObjectStore, on_corrupt: Callable[[str], None]
) -> Iterator[bytes]:
    for object_ref in sorted(
        object_ref
        for object_ref in object_store.list_objects()
        if _SEGMENT_NAME.fullmatch(object_ref.name)
    ):
        compressed = io.BytesIO(object_store.read_objects([object_ref])[0])
        try:
            yield from gzip.GzipFile(fileobj=compressed).read(MAX_FILE_BYTES).splitlines()
        except gzip.BadGzipFile, EOFError, zlib.error:
            on_corrupt(f"{object_ref.name} is damaged")
