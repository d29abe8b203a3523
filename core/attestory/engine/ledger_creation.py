"""Create a new ledger in a workspace directory."""

import secrets
from datetime import datetime
from pathlib import Path

from attestory.authority.keys import check_public_key
from attestory.authority.ledger_config import Genesis
from attestory.authority.names import check_names
from attestory.authority.state import RECOVERY_SIGNER
from attestory.engine.writer import Writer
from attestory.errors import BadInput
from attestory.ledger.merkle_tree import MerkleTree
from attestory.paths import LEDGER_FILE, VIEWS_FILE, fsync_path, get_workspace_key_path
from attestory.state.fold import State
from attestory.storage.database import Database
from attestory.storage.duckdb_log import LogStore
from attestory.storage.key_store import KeyStore
from attestory.storage.workspace_lock import WorkspaceLock

STAGING_FILE = f"{LEDGER_FILE}.new"
STAGING_FILES = (STAGING_FILE, f"{STAGING_FILE}.wal")
VIEWS_FILES = (VIEWS_FILE, f"{VIEWS_FILE}.wal")


def create_ledger(
    directory: Path, name: str, owner: str, owner_key: str, recovery_key: str | None, now: datetime
) -> None:
    """Create a ledger. Its file is renamed last, so a crash leaves a complete ledger or none."""
    check_names("name", name, owner)
    check_public_key(owner_key)
    if recovery_key is not None:
        check_public_key(recovery_key)
    if owner == RECOVERY_SIGNER or recovery_key == owner_key:
        raise BadInput("the recovery key must be separate from the owner's key and name")
    create_workspace_directory(directory)
    check_directory_unused(directory)
    with WorkspaceLock.acquire_blocking(directory):
        check_directory_unused(directory)
        remove_files(directory, *STAGING_FILES, *VIEWS_FILES)
        (directory / ".gitignore").write_text("*\n")
        key_store, store = KeyStore(directory), LogStore(Database(directory), STAGING_FILE)
        key_store.archive_pin()
        get_workspace_key_path(directory).unlink(missing_ok=True)
        try:
            store.create_tables()
            writer = Writer(store, key_store, State(), MerkleTree())
            writer.set_time(now)
            key = key_store.create_signer(f"attestory/{secrets.token_hex(12)}").key
            writer.add_entry(None, Genesis(name, str(key), owner, owner_key, recovery_key))
            writer.commit_pending()
            store.flush_wal()
        finally:
            store.database.close()
        (directory / STAGING_FILE).rename(directory / LEDGER_FILE)
        fsync_path(directory)


def create_workspace_directory(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise BadInput(f"{directory} is a file; choose a directory")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)


def check_directory_unused(directory: Path) -> None:
    if (directory / LEDGER_FILE).exists():
        raise BadInput(f"{directory} already holds a workspace")
    if not contains_only(directory, *STAGING_FILES, *VIEWS_FILES):
        raise BadInput(
            f"{directory} contains other files; choose a new directory, such as "
            f"{directory / '.attestory'}"
        )


def contains_only(directory: Path, *allowed_names: str) -> bool:
    """Return whether `directory` has no files but `allowed_names` and a workspace's .gitignore.

    That .gitignore matches everything, so a workspace cannot share its directory with other files.
    """
    gitignore = directory / ".gitignore"
    other_names = {path.name for path in directory.iterdir()} - {
        "lost+found",
        gitignore.name,
        *allowed_names,
    }
    return not other_names and (not gitignore.exists() or gitignore.read_bytes() in (b"", b"*\n"))


def remove_files(directory: Path, *names: str) -> None:
    for name in names:
        (directory / name).unlink(missing_ok=True)
