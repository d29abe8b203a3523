"""The witness client and cosignature formats: c2sp.org/tlog-witness, c2sp.org/tlog-cosignature."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple
lazy from http.client import HTTPException
lazy from urllib.error import HTTPError
lazy from urllib.request import urlopen

lazy from cryptography.exceptions import InvalidSignature
lazy from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

from attestory.anchors.object_store import TIMEOUT_SECONDS
from attestory.errors import BadInput, Invalidated, Unavailable
from attestory.ledger.checkpoint import (
    Checkpoint,
    LogKey,
    format_signature_line,
    is_valid_signature,
    iter_key_signatures,
    split_note,
)
from attestory.ledger.merkle_tree import MerkleTree
from attestory.storage.key_store import LogSigner

ED25519_COSIGNATURE = b"\4"
ML_DSA_44 = b"\6"
_PUBLIC_KEY_SIZES = {ED25519_COSIGNATURE: 32, ML_DSA_44: 1312}
MAX_MESSAGE_BYTES = 2**16
_MAX_ATTEMPTS = 4
_REQUEST_PATTERN = re.compile(
    r"old (0|[1-9][0-9]{0,19})\n((?:[A-Za-z0-9+/]{43}=\n){0,63})\n(.*\n)", re.S
)


class AddCheckpointRequest(NamedTuple):
    """The body of `POST /add-checkpoint`."""

    old_size: int
    proof: Sequence[bytes]
    note: str

    def __str__(self) -> str:
        hashes = "".join(f"{b64encode(node).decode()}\n" for node in self.proof)
        return f"old {self.old_size}\n{hashes}\n{self.note}"

    @classmethod
    def parse(cls, text: str) -> AddCheckpointRequest:
        if match := _REQUEST_PATTERN.fullmatch(text):
            return cls(int(match[1]), [b64decode(node) for node in match[2].split()], match[3])
        raise BadInput("expected `old SIZE`, hashes, a blank line and a checkpoint")


class CosignatureRefused(Invalidated):
    """The witness has cosigned `size` entries of this origin that the ledger does not extend."""

    def __init__(self, size: int) -> None:
        super().__init__(f"the witness has seen {size:,} entries that this ledger does not extend")
        self.size = size


def parse_witness_key(text: str) -> LogKey:
    for algorithm, size in _PUBLIC_KEY_SIZES.items():
        with suppress(BadInput):
            if (key := LogKey.parse(text, size)).algorithm == algorithm:
                return key
    raise BadInput(
        "that is not a witness's key; expected name+id+key for Ed25519 or ML-DSA-44 cosignatures, "
        "such as `attestory witness` prints when it starts"
    )


def _encode_cosignature_message(note: str, timestamp: int) -> bytes:
    return f"cosignature/v1\ntime {timestamp}\n{split_note(note)[0]}".encode()


def _encode_subtree_message(note: str, cosigner_name: str, timestamp: int) -> bytes:
    """Return the `cosigned_message` of a checkpoint, which is the subtree that starts at 0."""
    origin, size, root = Checkpoint.parse_unchecked(note)

    def prefix_length(text: str) -> bytes:
        return len(text.encode()).to_bytes(1) + text.encode()

    header = b"subtree/v1\n\0" + prefix_length(cosigner_name) + timestamp.to_bytes(8)
    return header + prefix_length(origin) + bytes(8) + size.to_bytes(8) + root


def _is_cosigned(note: str, key: LogKey, timestamp: int, signature: bytes) -> bool:
    if key.algorithm != ML_DSA_44:
        return is_valid_signature(
            key.public, signature, _encode_cosignature_message(note, timestamp)
        )
    try:
        message = _encode_subtree_message(note, key.name, timestamp)
        MLDSA44PublicKey.from_public_bytes(key.public).verify(signature, message)
    except InvalidSignature, ValueError, OverflowError:
        return False
    return True


def cosign_checkpoint(note: str, witness: LogSigner, timestamp: int) -> str:
    return format_signature_line(
        witness.key,
        timestamp.to_bytes(8) + witness.sign(_encode_cosignature_message(note, timestamp)),
    )


def find_cosignature(note: str, key: LogKey) -> str | None:
    """Return the line of `note` with a valid cosignature by `key`, or None."""
    for signature in iter_key_signatures(note, key):
        if _is_cosigned(note, key, int.from_bytes(signature[:8]), signature[8:]):
            return format_signature_line(key, signature)
    return None


def hash_origin(origin: str) -> str:
    return sha256(origin.encode()).hexdigest()


class WitnessClient:
    def __init__(self, address: str, key: LogKey) -> None:
        self._address, self._key = address.rstrip("/"), key

    def add_checkpoint(self, note: str, tree: MerkleTree, old_size: int) -> str:
        """Submit `note` and return it cosigned. `old_size` estimates the witness's current size."""
        size, reported_size = Checkpoint.parse_unchecked(note).size, None
        for _ in range(_MAX_ATTEMPTS):
            proof = tree.prove_consistency(old_size, size) if old_size else []
            status, response = self._send_request(
                "add-checkpoint", str(AddCheckpointRequest(old_size, proof, note))
            )
            if status == 200:
                return note + self._require_cosignature(note + response)
            if status == 422 or (status == 409 and reported_size == old_size == size):
                raise CosignatureRefused(old_size)
            if status != 409 or not re.fullmatch(r"[0-9]{1,18}\n?", response):
                raise self._build_status_error(status, response)
            # The sizes may be equal because a response was lost. One more request detects that.
            reported_size = old_size = int(response)
            if old_size > size:
                raise CosignatureRefused(old_size)
        raise Unavailable("the witness's size keeps changing")

    def fetch_latest_checkpoint(self, origin: str) -> str | None:
        """Return the witness's latest checkpoint of `origin`, or None if it serves none."""
        status, note = self._send_request(f"{hash_origin(origin)}/checkpoint")
        if status in (404, 405):
            return None
        if status != 200:
            raise self._build_status_error(status, note)
        self._require_cosignature(note)
        if Checkpoint.parse_unchecked(note).origin != origin:
            raise Unavailable("the witness answered with the checkpoint of another ledger")
        return note

    def _require_cosignature(self, note: str) -> str:
        try:
            line = find_cosignature(note, self._key)
        except BadInput:
            line = None
        if line is None:
            raise Unavailable(
                f"the witness's response has no valid cosignature by {self._key.name}"
            )
        return line

    def _build_status_error(self, status: int, response: str) -> Unavailable:
        if status in (403, 404):
            return Unavailable(
                "the witness does not know this ledger's key; give its operator the one that "
                "`attestory anchor key` prints"
            )
        return Unavailable(f"the witness answered {status}: {response[:200].strip()}")

    def _send_request(self, path: str, body: str | None = None) -> tuple[int, str]:

        try:
            try:
                response = urlopen(
                    f"{self._address}/{path}", body.encode() if body else None, TIMEOUT_SECONDS
                )
            except HTTPError as http_error:
                response = http_error
            with response:
                return response.status, response.read(MAX_MESSAGE_BYTES).decode(errors="replace")
        except (OSError, HTTPException, ValueError) as error:
            raise Unavailable(f"{self._address}: {getattr(error, 'reason', error)}") from None
