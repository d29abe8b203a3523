"""A workspace's pin, anchor registry and private keys, in the user's state directory.

A ledger cannot attest itself, so these are stored outside the workspace and are not copied with it.
"""

import copy
import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from attestory.errors import BadInput
from attestory.ledger.checkpoint import Checkpoint, LogKey, get_first_signer
from attestory.ledger.checkpoint_coverage import parse_if_signed
from attestory.ledger.evidence import (
    LEDGER_ID_PREFIX_LENGTH,
    LedgerOutline,
    contradicts_evidence,
    is_same_ledger,
)
from attestory.ledger.trust import Evidence
from attestory.paths import fsync_path, get_key_store_directory, write_private_file
from attestory.storage.anchor_registry import AnchorRegistry

# A pin fills one disk sector, so that overwriting it is atomic.
_SECTOR_BYTES = 512
_MASKING_KEY_FILE = "masking.key"


class LogSigner(NamedTuple):
    key: LogKey
    sign: Callable[[bytes], bytes]


def derive_signer(origin: str, seed: bytes) -> LogSigner:

    private_key = Ed25519PrivateKey.from_private_bytes(seed)
    return LogSigner(LogKey(origin, private_key.public_key().public_bytes_raw()), private_key.sign)


def _get_file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _build_retained_evidence(note: str) -> Evidence:
    return Evidence("a checkpoint given to an earlier `verify`", note, same_machine=True)


class KeyStore:
    def __init__(self, workspace: Path) -> None:
        self.directory = get_key_store_directory(workspace)
        self._last_signer: tuple[str, bytes] | None = None

    @property
    def _pin_path(self) -> Path:
        return self.directory / "pin"

    @property
    def anchors(self) -> AnchorRegistry:
        return AnchorRegistry(self.directory)

    def read_pin(self) -> Evidence | None:
        try:
            first_entry, _, note = self._pin_path.read_text("utf-8").rstrip(" ").partition("\n")
            Checkpoint.parse_unchecked(note)
        except FileNotFoundError, UnicodeDecodeError, BadInput:
            return None
        return Evidence("the workspace's pin", note, same_machine=True, first_entry=first_entry)

    def list_evidence(self) -> list[Evidence]:
        """Return the pin and each anchor's last known checkpoints, without contacting anchors."""
        anchor_evidence = [
            evidence
            for anchor in self.anchors.list_anchors()
            for evidence in anchor.list_evidence()
        ]
        return [pin, *anchor_evidence] if (pin := self.read_pin()) else anchor_evidence

    def _get_retained_path(self, first_entry: str) -> Path:
        return self.directory / f"checkpoints.{first_entry[:LEDGER_ID_PREFIX_LENGTH]}.json"

    def list_retained(self, first_entry: str) -> list[Evidence]:
        """Return the checkpoints that `retain_contradictions` stored for this ledger."""
        try:
            content = self._get_retained_path(first_entry).read_bytes()
        except FileNotFoundError:
            return []
        return [
            _build_retained_evidence(note) for note in msgspec.json.decode(content, type=list[str])
        ]

    def list_contradictions(self, outline: LedgerOutline) -> list[Evidence]:
        """Return the retained checkpoints that `outline` contradicts. The others attest nothing."""
        retained = self.list_retained(outline.first_entry)
        return [checkpoint for checkpoint in retained if contradicts_evidence(outline, checkpoint)]

    def retain_contradictions(self, outline: LedgerOutline, evidence: Sequence[Evidence]) -> None:
        """Store each checkpoint in `evidence` that proves `outline` truncated or forked.

        Only those signed by the current key count, so that a reader cannot stop the gate with a
        retired key.
        """
        if not (outline.first_entry and outline.keys.activations):
            return
        _, key = outline.keys.activations[-1]
        notes = [
            note
            for source in evidence
            for note in source.notes
            if contradicts_evidence(outline, _build_retained_evidence(note))
            and parse_if_signed(key, note)
        ]
        if notes:
            notes += [checkpoint.note for checkpoint in self.list_retained(outline.first_entry)]
            content = msgspec.json.encode(sorted(set(notes)))
            with suppress(OSError):  # the report then states that writes are not stopped
                write_private_file(self._get_retained_path(outline.first_entry), content)

    def find_other_copies(self, first_entry: str) -> list[KeyStore]:
        """Return this machine's key stores for the same ledger at other workspace paths."""
        key_stores = []
        for path in sorted(self.directory.parent.glob("*/pin")):
            other = copy.copy(self)
            other.directory = path.parent
            pin = other.read_pin() if other.directory != self.directory else None
            if pin and is_same_ledger(pin.first_entry or "", first_entry):
                key_stores.append(other)
        return key_stores

    def write_pin(self, first_entry: str, note: str) -> None:
        """Durably set the pin to `note`.

        A key that `note` retires is destroyed first, so that a crash cannot leave it on disk
        permanently.
        """
        if (signer := get_first_signer(note)) != self._last_signer:
            self._destroy_retired_keys(note)
            self._last_signer = signer
        content = f"{first_entry}\n{note}".encode().ljust(_SECTOR_BYTES)
        # Cosignatures can lengthen a note, and an overwrite would leave the old trailing bytes.
        if not (len(content) == _SECTOR_BYTES == _get_file_size(self._pin_path)):
            return write_private_file(self._pin_path, content)
        descriptor = os.open(self._pin_path, os.O_WRONLY | os.O_DSYNC)
        try:
            if os.write(descriptor, content) != len(content):
                raise OSError(f"{self._pin_path} was only partly written")
        finally:
            os.close(descriptor)

    def _destroy_retired_keys(self, note: str) -> None:
        if not (pin := self.read_pin()):
            return
        origin = Checkpoint.parse_unchecked(pin.note).origin
        for path in self.directory.glob(f"{'[0-9a-f]' * 64}.key"):
            key = LogKey(origin, bytes.fromhex(path.stem))
            if parse_if_signed(key, pin.note) and not parse_if_signed(key, note):
                self.destroy_key(key)

    def archive_pin(self) -> None:
        """Archive the pin and anchors before a new ledger uses this path.

        `find_other_copies` still finds them.
        """
        archive_directory = self.directory.with_name(
            f"{self.directory.name}.{secrets.token_hex(4)}"
        )
        for path in filter(Path.exists, (self._pin_path, self.anchors.path)):
            archive_directory.mkdir(mode=0o700, exist_ok=True)
            path.replace(archive_directory / path.name)

    def create_signer(self, origin: str) -> LogSigner:
        seed = secrets.token_bytes(32)
        signer = derive_signer(origin, seed)
        self.write_seed(signer.key, seed)
        return signer

    def write_seed(self, key: LogKey, seed: bytes) -> None:
        write_private_file(self._get_key_path(key), seed)

    def read_seed(self, key: LogKey) -> bytes:
        """Return the private key for `key`, or empty bytes if it is not stored."""
        path = self._get_key_path(key)
        return path.read_bytes() if path.exists() else b""

    def load_signer(self, key: LogKey) -> LogSigner | None:
        seed = self.read_seed(key)
        signer = derive_signer(key.name, seed) if len(seed) == 32 else None
        return signer if signer and signer.key == key else None

    def destroy_key(self, key: LogKey) -> None:
        """Delete the private key of a retired `key`, which could now only sign a fork."""
        self._get_key_path(key).unlink(missing_ok=True)
        if self.directory.exists():
            fsync_path(self.directory)

    def _get_key_path(self, key: LogKey) -> Path:
        return self.directory / f"{key.public.hex()}.key"

    def load_masking_secret(self) -> bytes:
        """Return the masking secret, and create it on first use."""
        if not (path := self.directory / _MASKING_KEY_FILE).exists():
            self.write_masking_secret(secrets.token_bytes(32))
        return path.read_bytes()

    def write_masking_secret(self, secret: bytes) -> None:
        write_private_file(self.directory / _MASKING_KEY_FILE, secret)
