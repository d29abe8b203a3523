"""People's Ed25519 keys, in OpenSSH format, used directly or through ssh-agent."""

import os
import re
import socket
from base64 import b64decode, b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

lazy from cryptography.hazmat.primitives import serialization
lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
lazy from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from attestory.errors import BadInput, KeyLocked
from attestory.ledger.checkpoint import is_valid_signature
from attestory.parsing.input_files import Source, prefix_errors, read_text
from attestory.paths import write_private_file

# The SSH wire form of a public key: two length-prefixed strings, the second of 32 bytes.
_WIRE_PREFIX = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"
_PUBLIC_KEY_PATTERN = re.compile(r"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42}")
MAX_PASSPHRASE_ATTEMPTS = 3

_PRIVATE_KEY_PATTERN = re.compile(r"-----BEGIN OPENSSH PRIVATE KEY-----([A-Za-z0-9+/=\s]+)-----END")
_REQUEST_IDENTITIES, _SIGN_REQUEST, _SIGN_RESPONSE = b"\x0b", b"\x0d", b"\x0e"


class Signer(Protocol):
    @property
    def public(self) -> str: ...

    def sign(self, message: bytes) -> bytes: ...


def format_public_key(raw: bytes) -> str:
    return f"ssh-ed25519 {b64encode(_WIRE_PREFIX + raw).decode()}"


def check_public_key(public_key: str) -> None:
    if not _PUBLIC_KEY_PATTERN.fullmatch(public_key):
        raise BadInput("not an Ed25519 public key; expected a line that starts with ssh-ed25519")


def read_public_key(source: Source) -> str:
    text = read_text(source)
    with prefix_errors(source):
        return parse_public_key(text)


def parse_public_key(text: str) -> str:
    keys = set(_PUBLIC_KEY_PATTERN.findall(text))
    if len(keys) != 1:
        hint = "give the .pub file beside it" if "PRIVATE" in text else "make one with `key new`"
        raise BadInput(f"expected one ssh-ed25519 public key; {hint}")
    return str(keys.pop())


def is_signed_by(public_key: str, signature: bytes, message: bytes) -> bool:
    if not _PUBLIC_KEY_PATTERN.fullmatch(public_key):
        return False
    return is_valid_signature(b64decode(public_key.split()[1])[-32:], signature, message)


def generate_key(path: Path, passphrase: str | None = None) -> Key:
    """Write `path` and `path.pub`. An existing key is never overwritten."""

    if path.exists():
        raise BadInput(f"{path} already exists; choose another file")
    private_key = Ed25519PrivateKey.generate()
    encryption = (
        serialization.BestAvailableEncryption(passphrase.encode())
        if passphrase
        else serialization.NoEncryption()
    )
    write_private_file(
        path,
        private_key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, encryption
        ),
    )
    key = Key(path)
    key._sign = private_key.sign
    path.with_name(f"{path.name}.pub").write_text(f"{key.public}\n")
    return key


class Key:
    """A key file. The public key is read immediately, and the private key on first use.

    `prompt` is called only if a passphrase is needed and ssh-agent lacks the key. `path` may be a
    `.pub` file if ssh-agent holds the private key.
    """

    def __init__(
        self,
        path: Path,
        prompt: Callable[[], str | None] = lambda: None,
        retry_prompt: Callable[[], str | None] = lambda: None,
    ) -> None:
        """`retry_prompt` is called after a wrong passphrase, and returns None to cancel."""
        self.path, self._prompt, self._retry_prompt = path, prompt, retry_prompt
        self._text = read_text(path)
        self._sign: Callable[[bytes], bytes] | None = None
        if pem_match := _PRIVATE_KEY_PATTERN.search(self._text):
            body = re.sub(r"[\s=]", "", pem_match[1])
            raw = b64decode(body[: len(body) // 4 * 4]).partition(_WIRE_PREFIX)[2][:32]
            self.public = format_public_key(raw)
        else:
            self.public = next(iter(_PUBLIC_KEY_PATTERN.findall(self._text)), "")
        if not _PUBLIC_KEY_PATTERN.fullmatch(self.public):
            raise BadInput(f"{path}: not an Ed25519 key in OpenSSH format; make one with `key new`")

    def sign(self, message: bytes) -> bytes:
        return self.unlock()(message)

    def unlock(self, passphrase: str | None = None) -> Callable[[bytes], bytes]:
        """Return the signing function. Raise KeyLocked if a required passphrase is missing or
        wrong.
        """
        if self._sign is None:
            try:
                self._sign = self._load_private_key(passphrase)
            except KeyLocked:
                if passphrase is not None:
                    raise
                key_blob = b64decode(self.public.split()[1])
                in_agent = key_blob in _call_ssh_agent(_REQUEST_IDENTITIES)
                self._sign = self._sign_in_agent if in_agent else self._prompt_and_load()
        return self._sign

    def _prompt_and_load(self) -> Callable[[bytes], bytes]:
        passphrase = self._prompt()
        for _ in range(MAX_PASSPHRASE_ATTEMPTS - 1):
            try:
                return self._load_private_key(passphrase)
            except KeyLocked:
                if not (passphrase and (passphrase := self._retry_prompt())):
                    raise
        return self._load_private_key(passphrase)

    def _load_private_key(self, passphrase: str | None) -> Callable[[bytes], bytes]:

        if not _PRIVATE_KEY_PATTERN.search(self._text):
            raise KeyLocked(f"{self.path} is a public key, and ssh-agent lacks its private half")
        try:
            private_key = load_ssh_private_key(
                self._text.encode(), (passphrase or "").encode() or None
            )
        except TypeError:
            if passphrase:
                return self._load_private_key(None)
            raise KeyLocked(
                f"{self.path} needs its passphrase; add it to ssh-agent or use --passphrase-file"
            ) from None
        except ValueError as error:
            if passphrase:
                raise KeyLocked(f"{self.path}: wrong passphrase") from None
            raise BadInput(f"{self.path}: the key is damaged ({error})") from None
        if not isinstance(private_key, Ed25519PrivateKey):
            raise BadInput(f"{self.path}: not an Ed25519 key")
        return private_key.sign

    def _sign_in_agent(self, message: bytes) -> bytes:
        key_blob = b64decode(self.public.split()[1])
        reply = _call_ssh_agent(
            _SIGN_REQUEST + _add_length_prefix(key_blob) + _add_length_prefix(message) + bytes(4)
        )
        if reply[:1] != _SIGN_RESPONSE:
            raise KeyLocked(f"ssh-agent refused to sign with {self.path}")
        return reply[-64:]


def _add_length_prefix(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def _call_ssh_agent(message: bytes) -> bytes:
    """Send `message` to ssh-agent and return its reply, which is empty if no agent is running."""
    try:
        with socket.socket(socket.AF_UNIX) as agent:
            agent.connect(os.environ["SSH_AUTH_SOCK"])
            agent.sendall(_add_length_prefix(message))
            with agent.makefile("rb") as reply:
                return reply.read(int.from_bytes(reply.read(4)))
    except KeyError, OSError:
        return b""
