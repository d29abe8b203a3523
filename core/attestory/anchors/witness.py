"""A witness, which cosigns a checkpoint only if it extends the last one cosigned for its origin."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from attestory.anchors.witness_client import (
    ED25519_COSIGNATURE,
    AddCheckpointRequest,
    cosign_checkpoint,
    hash_origin,
    parse_witness_key,
)
from attestory.errors import BadInput, Invalidated
from attestory.ledger.checkpoint import Checkpoint, LogKey
from attestory.ledger.checkpoint_coverage import parse_if_signed
from attestory.ledger.merkle_tree import MerkleTree, check_consistency
from attestory.paths import write_private_file
from attestory.storage.anchor_registry import lock_file
from attestory.storage.key_store import LogSigner, derive_signer
from attestory.timestamps import Clock, get_system_time

KEY_FILE = "witness.vkey"


class WitnessResponse(NamedTuple):
    status: int
    text: str


class Witness:
    """Stores its key and the latest checkpoint of each origin in `directory`."""

    def __init__(
        self,
        directory: Path,
        log_keys: Sequence[LogKey],
        name: str | None,
        clock: Clock = get_system_time,
    ) -> None:
        self._directory, self._log_keys, self._clock = directory, log_keys, clock
        with lock_file(directory / "lock"):
            self._signer = self._load_signer(name)
        self.key = self._signer.key

    def _load_signer(self, name: str | None) -> LogSigner:
        private_key_path, public_key_path = (
            self._directory / "witness.key",
            self._directory / KEY_FILE,
        )
        if not private_key_path.exists():
            if public_key_path.exists():
                raise BadInput(
                    f"the witness's private key, {private_key_path}, is missing. Restore it, or "
                    f"remove {KEY_FILE} and give each ledger's team the new key"
                )
            write_private_file(private_key_path, secrets.token_bytes(32))
        stored_name = (
            parse_witness_key(public_key_path.read_text("utf-8")).name
            if public_key_path.exists()
            else None
        )
        if name and stored_name and name != stored_name:
            raise BadInput(
                f"the witness in {self._directory} is named {stored_name}; leave out the name"
            )
        name = stored_name or name or f"witness/{secrets.token_hex(6)}"
        if "+" in name or name.split() != [name]:
            raise BadInput("a witness name must contain no spaces and no +")
        ed25519_key, sign = derive_signer(name, private_key_path.read_bytes())
        key = LogKey(name, ed25519_key.public, ED25519_COSIGNATURE)
        if not stored_name:
            public_key_path.write_text(f"{key}\n", "utf-8")
        return LogSigner(key, sign)

    def read_latest_checkpoint(self, origin_digest: str) -> str | None:
        file = self._directory / f"{origin_digest}.checkpoint"
        return file.read_text("utf-8") if origin_digest.isalnum() and file.exists() else None

    def add_checkpoint(self, body: bytes) -> WitnessResponse:
        try:
            old_size, proof, note = AddCheckpointRequest.parse(body.decode())
            checkpoint = Checkpoint.parse_unchecked(note)
        except (BadInput, UnicodeError) as error:
            return WitnessResponse(400, f"{error}\n")
        keys = [key for key in self._log_keys if key.name == checkpoint.origin]
        if not keys:
            return WitnessResponse(404, "unknown origin\n")
        if not any(parse_if_signed(key, note) for key in keys):
            return WitnessResponse(403, "not signed by a key known for this origin\n")
        if old_size > checkpoint.size:
            return WitnessResponse(400, "the old size is larger than the checkpoint's\n")
        with lock_file(self._directory / "lock"):
            digest = hash_origin(checkpoint.origin)
            previous_note = self.read_latest_checkpoint(digest)
            previous = Checkpoint.parse_unchecked(previous_note) if previous_note else None
            if old_size != (size := previous.size if previous else 0):
                return WitnessResponse(409, f"{size}\n")
            if not _is_extension(checkpoint, previous, proof):
                return WitnessResponse(422, "the checkpoint does not extend the last one\n")
            line = cosign_checkpoint(note, self._signer, int(self._clock().timestamp()))
            write_private_file(self._directory / f"{digest}.checkpoint", (note + line).encode())
        return WitnessResponse(200, line)


def _is_extension(
    checkpoint: Checkpoint, previous: Checkpoint | None, proof: Sequence[bytes]
) -> bool:
    if previous is None or not previous.size:
        return not proof and (checkpoint.size > 0 or checkpoint.root == MerkleTree().get_root(0))
    try:
        check_consistency(previous.size, previous.root, checkpoint.size, checkpoint.root, proof)
    except Invalidated:
        return False
    return True
