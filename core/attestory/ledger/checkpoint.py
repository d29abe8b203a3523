"""Signed notes and checkpoints: c2sp.org/signed-note and c2sp.org/tlog-checkpoint."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import NamedTuple

lazy from cryptography.exceptions import InvalidSignature
lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from attestory.errors import BadInput, Invalidated

ED25519 = b"\1"
_SURROGATE = re.compile("[\ud800-\udfff]")  # invalid UTF-8 in argv decodes to surrogates
_VERIFIER_KEY = re.compile(
    r"([^\s+]+)\+([0-9a-f]{8})\+((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{3}=)?)"
)
_CHECKPOINT_TEXT = re.compile(
    r"([^\n]+)\n(0|[1-9][0-9]{0,19})\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*"
)


def is_valid_signature(public_key: bytes, signature: bytes, message: bytes) -> bool:

    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, message)
    except InvalidSignature, ValueError:
        return False
    return True


class LogKey(NamedTuple):
    """A named public key. Its text is the content of `log.vkey`."""

    name: str
    public: bytes
    algorithm: bytes = ED25519

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + self.algorithm + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(self.algorithm + self.public).decode()}"

    @classmethod
    def parse(cls, text: str, public_key_size: int = 32) -> LogKey:
        match = _VERIFIER_KEY.fullmatch(text.strip())
        material = b64decode(match[3]) if match else b""
        if match and len(material) == 1 + public_key_size and not _SURROGATE.search(text):
            key = cls(match[1], material[1:], material[:1])
            if key.id.hex() == match[2]:
                return key
        raise BadInput("not a verifier key; expected the line in log.vkey: name+id+key")


def format_signature_line(key: LogKey, signature: bytes) -> str:
    return f"— {key.name} {b64encode(key.id + signature).decode()}\n"


def split_note(note: str) -> tuple[str, list[str]]:
    """Split `note` into its text and its signature lines."""
    if _SURROGATE.search(note):
        raise BadInput("not a signed note; it is not UTF-8 text")
    text, separator, signatures = note.rpartition("\n\n")
    lines = signatures.removesuffix("\n").split("\n")
    if not separator or not all(
        re.fullmatch(r"— [^\s+]+ [A-Za-z0-9+/]+=*", line) for line in lines
    ):
        raise BadInput("not a signed note; expected text, a blank line and signature lines")
    return text + "\n", lines


def _iter_signatures(note: str) -> Iterator[tuple[tuple[str, bytes], bytes]]:
    for line in split_note(note)[1]:
        _, name, encoded = line.split(" ")
        signature = b64decode(encoded + "==") if len(encoded.rstrip("=")) % 4 != 1 else b""
        yield (name, signature[:4]), signature[4:]


def get_first_signer(note: str) -> tuple[str, bytes]:
    """Return the key name and id of the first signature in `note`, without verifying it."""
    return next(_iter_signatures(note))[0]


def iter_key_signatures(note: str, key: LogKey) -> Iterator[bytes]:
    """Yield the signatures in `note` that name `key`. Other signatures are ignored."""
    return (
        signature for signer, signature in _iter_signatures(note) if signer == (key.name, key.id)
    )


def verify_note(note: str, key: LogKey) -> str:
    """Return the text of `note`. Raises Invalidated unless `key` signed it."""
    text = split_note(note)[0]
    signatures = list(iter_key_signatures(note, key))
    if not signatures or not all(
        is_valid_signature(key.public, s, text.encode()) for s in signatures
    ):
        raise Invalidated(f"it is not signed by the key {key.name}+{key.id.hex()}")
    return text


class StoredCheckpoint(NamedTuple):
    """A stored checkpoint. `leaf`, the hash of its last entry, is used only to locate faults."""

    size: int
    note: str
    leaf: bytes | None = None


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes

    def sign_note(self, key: LogKey, sign: Callable[[bytes], bytes]) -> str:
        text = f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"
        return f"{text}\n{format_signature_line(key, sign(text.encode()))}"

    @classmethod
    def parse_unchecked(cls, note: str) -> Checkpoint:
        if match := _CHECKPOINT_TEXT.fullmatch(split_note(note)[0]):
            return cls(match[1], int(match[2]), b64decode(match[3]))
        raise BadInput("not a checkpoint; expected an origin, a size and a root hash")

    @classmethod
    def parse_verified(cls, note: str, key: LogKey) -> Checkpoint:
        verify_note(note, key)
        return cls.parse_unchecked(note)
