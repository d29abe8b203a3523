"""Add a node to a log in PostgreSQL, with an invitation from an existing node."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct

from attestory.admin.storage_migration import StorageStatus, check_is_node, ignore_progress
from attestory.engine.ledger_creation import (
    STAGING_FILE,
    STAGING_FILES,
    contains_only,
    remove_files,
)
from attestory.engine.node import hash_masking_secret
from attestory.errors import BadInput, Conflict, Invalidated, Unavailable, Unverified
from attestory.ledger.checkpoint import Checkpoint, LogKey
from attestory.ledger.entry import Line
from attestory.ledger.evidence import is_same_ledger
from attestory.ledger.trust import Evidence, parse_checkpoint_size
from attestory.parsing.input_files import Source, read_text
from attestory.paths import LEDGER_FILE, fsync_path
from attestory.storage.chunks import iter_chunks
from attestory.storage.database import Database
from attestory.storage.duckdb_log import LogStore
from attestory.storage.key_store import KeyStore
from attestory.storage.node_membership import MARKER_FILE, NodeMembership
from attestory.storage.postgres import PostgresLog
from attestory.storage.workspace_lock import WorkspaceLock
from attestory.verification.verifier import ProgressCallback, scan_log


class Invitation(Struct, frozen=True, forbid_unknown_fields=True):
    """What a new node must get from another node, not the database. It contains the private key."""

    ledger: str
    checkpoint: str
    log_key: str
    private_key: bytes
    masking_secret: bytes


def write_invitation(directory: Path, ledger_id: str, log_key: str, path: Path) -> None:
    key_store = KeyStore(directory)
    check_is_node(NodeMembership(directory, ledger_id))
    pin, key = key_store.read_pin(), LogKey.parse(log_key)
    if pin is None or key_store.load_signer(key) is None:
        raise Unverified("this machine holds no pin or key for this ledger; ask another node")
    if path.resolve().is_relative_to(directory):
        raise BadInput("an invitation contains the ledger's key, so write it outside the workspace")
    invitation = Invitation(
        ledger_id, pin.note, log_key, key_store.read_seed(key), key_store.load_masking_secret()
    )
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    with os.fdopen(descriptor, "wb") as stream:
        stream.write(msgspec.json.encode(invitation) + b"\n")


def read_invitation(source: Source) -> Invitation:
    text = read_text(source)
    try:
        invitation = msgspec.json.decode(text, type=Invitation)
        Checkpoint.parse_verified(invitation.checkpoint, LogKey.parse(invitation.log_key))
    except msgspec.DecodeError, BadInput, Invalidated:
        raise BadInput(f"{source} is not a file that `attestory storage invite` wrote") from None
    return invitation


def join_shared_log(
    directory: Path,
    invitation: Invitation,
    address: str,
    progress: ProgressCallback = ignore_progress,
) -> StorageStatus:
    """Create a node in `directory`. The replica's file is renamed last, after verification."""
    with closing(PostgresLog(address)) as log:
        log_status = log.fetch_status(0)
        if log_status.ledger_id != invitation.ledger:
            raise Conflict("that database contains another ledger than the invitation's")
        if log_status.owner_node_id:
            raise Unavailable("the log has moved out of that database, or is still moving in")
        if log_status.masking_digest != hash_masking_secret(invitation.masking_secret):
            raise Conflict("the invitation's masking secret is not the log's; ask for another")
        _check_directory_empty(directory)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with WorkspaceLock.acquire_blocking(directory):
            _check_directory_empty(directory)
            key_store = KeyStore(directory)
            try:
                note = _download_log(log, directory, key_store, invitation, progress)
                _install_secrets(key_store, invitation, note)
                NodeMembership(directory, invitation.ledger).register_node(address)
                (directory / ".gitignore").write_text("*\n")
                (directory / STAGING_FILE).rename(directory / LEDGER_FILE)
                fsync_path(directory)
            finally:
                remove_files(directory, *STAGING_FILES)
    size = parse_checkpoint_size(note)
    return StorageStatus("postgresql", size, log.redacted_address, size)


def _check_directory_empty(directory: Path) -> None:
    if directory.exists() and not (
        directory.is_dir() and contains_only(directory, *STAGING_FILES, MARKER_FILE)
    ):
        raise BadInput(f"{directory} is not an empty directory; choose a new one for the node")


def _download_log(
    log: PostgresLog,
    directory: Path,
    key_store: KeyStore,
    invitation: Invitation,
    progress: ProgressCallback,
) -> str:
    """Download and verify the log, and return its checkpoint.

    The pin of an earlier node at this path also counts as evidence.
    """
    evidence = [Evidence("the invitation", invitation.checkpoint, first_entry=invitation.ledger)]
    if (pin := key_store.read_pin()) and is_same_ledger(pin.first_entry or "", invitation.ledger):
        evidence += key_store.list_evidence()
    remove_files(directory, *STAGING_FILES)
    with closing(Database(directory)) as database:
        (store := LogStore(database, STAGING_FILE)).create_tables()
        end, row_count, checkpoints = log.read_contents()
        scan_result = scan_log(
            _store_chunks(log.scan_lines(end), store),
            checkpoints,
            row_count=row_count,
            progress=progress,
        )
        report = scan_result.build_report(evidence)
        for finding in (report.integrity, report.completeness):
            if finding.state == report.ledger_state != "verified":
                error_class = Invalidated if finding.state == "invalidated" else Unverified
                raise error_class(f"the log in PostgreSQL is {finding.state}: {finding.summary}")
        if str(scan_result.state.config.log_key) != invitation.log_key:
            raise Conflict("the ledger's key has changed since the invitation; ask for another")
        store.load_lines([], checkpoints)
        store.flush_wal()
    return checkpoints[-1].note


def _store_chunks(batches: Iterable[list[Line]], store: LogStore) -> Iterator[list[Line]]:
    for chunk in iter_chunks(chain.from_iterable(batches)):
        yield chunk
        store.load_lines([chunk], [])


def _install_secrets(key_store: KeyStore, invitation: Invitation, note: str) -> None:
    key = LogKey.parse(invitation.log_key)
    key_store.write_seed(key, invitation.private_key)
    if key_store.load_signer(key) is None:
        raise BadInput("the invitation's private key is not the ledger's; ask for another")
    key_store.write_masking_secret(invitation.masking_secret)
    if (pin := key_store.read_pin()) and not is_same_ledger(
        pin.first_entry or "", invitation.ledger
    ):
        key_store.archive_pin()
    key_store.write_pin(invitation.ledger, note)
