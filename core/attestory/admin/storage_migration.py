"""Migrate a log to PostgreSQL and back. Each operation can be rerun after an interruption.

None of them writes an entry, and each works on the files while no server is running.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from msgspec import Struct

from attestory.client.exclusive_lock import acquire_exclusive_lock
from attestory.engine.background_tasks import BackgroundTasks
from attestory.engine.node import Node, hash_masking_secret, open_shared_log
from attestory.engine.postgres_backend import PostgresBackend
from attestory.engine.workspace_files import WorkspaceFiles
from attestory.errors import BadInput, Conflict, Invalidated, Unavailable
from attestory.ledger.checkpoint import Checkpoint
from attestory.ledger.trust import parse_checkpoint_size
from attestory.state.snapshot import LedgerSnapshot
from attestory.storage.key_store import KeyStore
from attestory.storage.node_membership import NodeMembership
from attestory.verification.verifier import ProgressCallback
lazy from attestory.storage.postgres import LogStatus


class StorageStatus(Struct, frozen=True):
    """The backend and size of a workspace's log."""

    kind: Literal["embedded", "postgresql"]
    entries: int
    """The number of entries in the workspace's local file."""
    database: str | None = None
    """Its address, without secrets."""
    shared_entries: int | None = None
    problem: str | None = None


def ignore_progress(_: int) -> None:
    """A progress callback that does nothing."""


def _get_log_size(log_status: LogStatus) -> int:
    return log_status.checkpoints[-1].size if log_status.checkpoints else 0


def get_storage_status(directory: Path, ledger_id: str, size: int) -> StorageStatus:
    membership, redacted_address = NodeMembership(directory, ledger_id), None
    if not membership.is_node:
        return StorageStatus("embedded", size)
    try:
        with closing(open_shared_log(membership.read_address())) as log:
            redacted_address = log.redacted_address
            log_status = log.fetch_status(0)
    except (Invalidated, Unavailable) as error:
        return StorageStatus("postgresql", size, redacted_address, problem=str(error))
    problem = None
    if log_status.owner_node_id == membership.load_node_id():
        problem = "a move was interrupted; run `storage move` or `storage embed` again"
    elif log_status.owner_node_id:
        problem = "the log has moved out of this database, into another workspace"
    return StorageStatus("postgresql", size, redacted_address, _get_log_size(log_status), problem)


@contextmanager
def _open_exclusively(
    directory: Path, progress: ProgressCallback
) -> Iterator[tuple[WorkspaceFiles, LedgerSnapshot, NodeMembership]]:
    with (
        acquire_exclusive_lock(directory),
        closing(WorkspaceFiles(directory, BackgroundTasks(), read_only=False)) as files,
    ):
        snapshot = files.verify_and_fold([], progress, lambda _: None, anchor_listener=None)
        yield files, snapshot, NodeMembership(directory, snapshot.state.first_entry)


def _check_writable(files: WorkspaceFiles, snapshot: LedgerSnapshot) -> None:
    """Raise unless the ledger is writable, or is a node whose database is closed or unreachable."""
    is_usable = snapshot.is_intact and snapshot.has_pin_and_key and not snapshot.is_read_only
    is_disconnected = (
        isinstance(files.backend, PostgresBackend) and files.backend.opened_disconnected
    )
    if (error := snapshot.get_write_error()) and not (is_disconnected and is_usable):
        raise error


def move_to_postgres(
    directory: Path, address: str, progress: ProgressCallback = ignore_progress
) -> StorageStatus:
    """Copy the log to `address`, and make the workspace its first node.

    The database must be empty, or one that this workspace moved out of.
    """
    with (
        closing(open_shared_log(address)) as log,
        _open_exclusively(directory, progress) as (files, snapshot, membership),
    ):
        _check_writable(files, snapshot)
        ledger_id = snapshot.state.first_entry
        if membership.is_node and membership.read_address() != address:
            raise Conflict("the log is in PostgreSQL already; first run `attestory storage embed`")
        if not membership.is_node:
            log.create_schema(ledger_id, membership.load_node_id())
        log_status = log.fetch_status(0, lock=True)
        if log_status.ledger_id != ledger_id:
            raise Conflict("that database contains another ledger; give an empty one")
        if log_status.owner_node_id != membership.load_node_id():
            raise Conflict(
                "that database contains this ledger already; `storage join` makes a node"
            )
        database_size = _get_log_size(log_status)
        if database_size > snapshot.size or (
            database_size
            and Checkpoint.parse_unchecked(log_status.checkpoints[-1].note).root
            != snapshot.tree.get_root(database_size)
        ):
            raise Invalidated("this ledger does not extend the one in the database")
        with closing(files.store.scan_lines(database_size, snapshot.size)) as chunks:
            checkpoints = files.store.read_checkpoints()
            log.import_log(
                chunks,
                checkpoints,
                hash_masking_secret(KeyStore(directory).load_masking_secret()),
                progress,
            )
        # Allow other nodes to append only after this workspace can no longer write locally.
        log.set_owner_node(membership.load_node_id())
        membership.register_node(address)
        log.fetch_status(0, lock=True)
        log.set_owner_node(None)
        return StorageStatus("postgresql", snapshot.size, log.redacted_address, snapshot.size)


def move_to_embedded(
    directory: Path, progress: ProgressCallback = ignore_progress
) -> StorageStatus:
    """Close the shared log, so that no node can append, and continue in this workspace's file."""
    with _open_exclusively(directory, progress) as (files, snapshot, membership):
        check_is_node(membership)
        _check_writable(files, snapshot)
        node, node_id = files.start_writing(pin_note=snapshot.note), membership.load_node_id()
        assert isinstance(node, Node)
        is_resumed = node.log.fetch_status(snapshot.size).owner_node_id == node_id
        node.apply_remote_commits(lock=True, owner_node_id=node_id if is_resumed else None)
        node.flush_replica()
        node.log.set_owner_node(node_id)
        files.store.flush_wal()
        membership.unregister_node()
        return StorageStatus("embedded", parse_checkpoint_size(node.note))


def check_is_node(membership: NodeMembership) -> None:
    if not membership.is_node:
        raise BadInput("the log is not in PostgreSQL; `attestory storage move` puts it there")


def change_database_address(
    directory: Path, address: str, progress: ProgressCallback = ignore_progress
) -> StorageStatus:
    """Change the address or password that the node uses for the same shared log."""
    with (
        closing(open_shared_log(address)) as log,
        _open_exclusively(directory, progress) as (_, snapshot, membership),
    ):
        check_is_node(membership)
        log_status = log.fetch_status(0)
        if log_status.ledger_id != snapshot.state.first_entry:
            raise Conflict("that database contains another ledger")
        membership.register_node(address)
        return StorageStatus(
            "postgresql", snapshot.size, log.redacted_address, _get_log_size(log_status)
        )


def detach_replica(directory: Path, progress: ProgressCallback = ignore_progress) -> StorageStatus:
    """Convert a replica to a plain copy, which is read-only until an owner adopts it."""
    with _open_exclusively(directory, progress) as (_, snapshot, membership):
        check_is_node(membership)
        if snapshot.get_write_error() is None:
            raise Conflict("the database is valid and reachable; use `attestory storage embed`")
        if (key := snapshot.state.config.log_key) is None:
            raise Invalidated("this replica cannot be read; detach another node's")
        KeyStore(directory).destroy_key(key)  # other nodes have it too; adoption creates a new key
        membership.unregister_node()
        return StorageStatus("embedded", snapshot.size)
