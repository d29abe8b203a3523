"""A client's stored state for one server: URL, CA certificate, ledger ID and checkpoints.

Each checkpoint is a file named by its size and root. It is deleted only after a later one is proved
to extend it, so any number of threads and processes can share the directory.
"""

import re
from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self
lazy import shutil

from attestory.errors import BadInput, Invalidated, Unavailable
from attestory.ledger.checkpoint import Checkpoint, LogKey
from attestory.ledger.merkle_tree import HASH_BYTES, check_consistency
from attestory.paths import compute_short_digest, get_state_directory, write_private_file
from attestory.protocol import MAX_PINNED_CHECKPOINTS
from attestory.urls import parse_url


class PinnedCheckpoint(NamedTuple):
    size: int
    root: str

    @property
    def file_name(self) -> str:
        return f"{self.size}-{self.root}"


def _get_servers_directory() -> Path:
    return get_state_directory().resolve() / "servers"


def _normalize_url(text: str) -> str:
    url = parse_url(text)
    netloc = url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80")
    return f"{url.scheme}://{netloc}{url.path.rstrip('/')}"


def get_pin_directory(url: str) -> Path:
    """Return the pin directory for `url`, which represents that workspace on a client."""
    url = _normalize_url(url)
    slug = re.sub(r"[^\w.-]+", "_", url.partition("//")[2])[:80]
    return _get_servers_directory() / f"{slug}-{compute_short_digest(url)[:12]}"


def is_pin_directory(directory: Path) -> bool:
    return directory.parent == _get_servers_directory()


def get_default_server() -> str | None:
    """Return the URL of the last `attestory connect`, or None."""
    return _read_optional_text(_get_servers_directory() / "joined")


def _read_optional_text(file: Path) -> str | None:
    try:
        return file.read_text("utf-8")
    except FileNotFoundError:
        return None


class ServerPinStore:
    def __init__(self, directory: Path) -> None:
        self.directory, self.ca_file = directory, directory / "ca.pem"
        self.url = (directory / "url").read_text("utf-8")
        self._checkpoints_directory, self._alarm_file = directory / "seen", directory / "alarm"

    @classmethod
    def from_url(cls, url: str) -> Self:
        directory = get_pin_directory(url)
        if not (directory / "url").exists():
            (directory / "seen").mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private_file(directory / "url", _normalize_url(url).encode())
        return cls(directory)

    def set_default_server(self) -> None:
        write_private_file(_get_servers_directory() / "joined", self.url.encode())

    def remove_pins(self) -> Path | None:
        """Delete the directory. After an alarm it is evidence: rename it and return the
        new path.
        """

        if get_default_server() == self.url:
            (_get_servers_directory() / "joined").unlink()
        if self.alarm is None:
            shutil.rmtree(self.directory)
            return None
        evidence_directory = self.directory.with_name(
            f"{self.directory.name}.alarm-{self._alarm_file.stat().st_mtime_ns}"
        )
        return self.directory.rename(evidence_directory)

    @property
    def ledger_id(self) -> str | None:
        return _read_optional_text(self.directory / "ledger")

    @property
    def alarm(self) -> str | None:
        return _read_optional_text(self._alarm_file)

    def check_alarm(self) -> None:
        if (problem := self.alarm) is not None:
            raise self.build_alarm_error(problem)

    def pin_ledger(self, ledger_id: str) -> None:
        """Pin `ledger_id` on first use. Raise `Invalidated` if it is malformed or has changed."""
        if not re.fullmatch(r"[0-9a-f]{64}", ledger_id):
            raise Invalidated(f"the ledger at {self.url} has no readable first entry")
        if self.ledger_id is None:
            write_private_file(self.directory / "ledger", ledger_id.encode())
        elif self.ledger_id != ledger_id:
            raise self._set_alarm("replaced: it is another ledger than the one pinned here")

    def list_checkpoints(self) -> list[PinnedCheckpoint]:
        """Return the pinned checkpoints, largest first.

        With none, return the tree of size 1, whose root is the ledger ID (the hash of entry 0).
        """
        names = (
            re.fullmatch(r"(\d+)-([0-9a-f]{64})", name)
            for name in (path.name for path in self._checkpoints_directory.iterdir())
        )
        checkpoints = sorted(
            (PinnedCheckpoint(int(name[1]), name[2]) for name in names if name), reverse=True
        )
        return checkpoints[:MAX_PINNED_CHECKPOINTS] or [PinnedCheckpoint(1, self.ledger_id or "")]

    def advance_checkpoint(
        self, pinned_checkpoints: Sequence[PinnedCheckpoint], signed_checkpoint: str, proofs: str
    ) -> None:
        """Replace `pinned_checkpoints` with `signed_checkpoint`, or set the alarm if a
        proof fails.
        """
        try:
            key, _, note = b64decode(signed_checkpoint).decode().partition("\n")
            checkpoint = Checkpoint.parse_unchecked(note)
            latest = PinnedCheckpoint(checkpoint.size, checkpoint.root.hex())
            if list(pinned_checkpoints) == [latest]:
                return
            Checkpoint.parse_verified(note, LogKey.parse(key))
            proof_pairs = list(
                zip(pinned_checkpoints, map(b64decode, proofs.split(",")), strict=True)
            )
        except ValueError, BadInput, Invalidated:
            raise Unavailable("the server's checkpoint cannot be read, so do not act") from None
        for pin, proof in proof_pairs:
            hashes = [
                proof[offset : offset + HASH_BYTES] for offset in range(0, len(proof), HASH_BYTES)
            ]
            try:
                check_consistency(
                    pin.size, bytes.fromhex(pin.root), checkpoint.size, checkpoint.root, hashes
                )
            except Invalidated:
                write_private_file(self.directory / "shown", note.encode())
                fault = "truncated" if checkpoint.size < pin.size else "forked"
                raise self._set_alarm(
                    f"{fault}: its {checkpoint.size:,} entries do not extend the {pin.size:,} "
                    "that this machine saw"
                ) from None
        if not (file := self._checkpoints_directory / latest.file_name).exists():
            file.write_text(note, "utf-8")
        for pin in pinned_checkpoints:
            if pin != latest:
                (self._checkpoints_directory / pin.file_name).unlink(missing_ok=True)

    def _set_alarm(self, problem: str) -> Invalidated:
        write_private_file(self._alarm_file, problem.encode())
        return self.build_alarm_error(problem)

    def build_alarm_error(self, problem: str) -> Invalidated:
        return Invalidated(
            f"the ledger at {self.url} was {problem}. Do not act, and tell an owner. The signed "
            f"checkpoints are in {self.directory}; "
            "`attestory connect URL --forget` clears the alarm"
        )
