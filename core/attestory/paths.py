"""Default paths of workspaces, keys and sockets, and helpers for durable file writes."""

import hashlib
import os
import stat
from pathlib import Path

from attestory.errors import Unavailable

LEDGER_FILE = "ledger.duckdb"
VIEWS_FILE = "views.duckdb"
EXPORT_ENTRIES_FILE = "entries.jsonl"


def _get_xdg_directory(variable: str, default: str) -> Path:
    """Use `default` if `variable` is unset or relative, as the XDG specification requires."""
    # Importing platformdirs would add 4 ms to the hook's 80 ms, on every tool call.
    directory = Path(os.environ.get(variable, ""))
    return (directory if directory.is_absolute() else Path.home() / default) / "attestory"


def get_config_directory() -> Path:
    return _get_xdg_directory("XDG_CONFIG_HOME", ".config")


def get_state_directory() -> Path:
    return _get_xdg_directory("XDG_STATE_HOME", ".local/state")


def get_default_key_path(workspace: Path | None = None) -> Path:
    """Return $ATTESTORY_KEY, else the key specific to `workspace` (the demo's), else the user's."""
    if configured := os.environ.get("ATTESTORY_KEY"):
        return Path(configured)
    workspace_key_path = get_workspace_key_path(workspace) if workspace else None
    return (
        workspace_key_path
        if workspace_key_path and workspace_key_path.exists()
        else get_config_directory() / "key"
    )


def get_workspace_key_path(workspace: Path) -> Path:
    return get_key_store_directory(workspace) / "person"


def get_default_workspace() -> str:
    """Return the path of the default workspace.

    This is $ATTESTORY_WORKSPACE, else the nearest `.attestory` in the working directory or its
    parents, else the user's workspace in the state directory.
    """
    if configured := os.environ.get("ATTESTORY_WORKSPACE"):
        return configured
    candidates = (directory / ".attestory" for directory in (Path.cwd(), *Path.cwd().parents))
    return str(
        next(
            (candidate for candidate in candidates if candidate.is_dir()),
            get_state_directory() / "workspace",
        )
    )


def compute_short_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def get_key_store_directory(workspace: Path) -> Path:
    """Return the directory for the pin and private key, which is outside `workspace`.

    A copy of the workspace therefore does not include them.
    """
    return get_state_directory() / "ledgers" / compute_short_digest(str(workspace.resolve()))


def get_socket_path(workspace: Path) -> Path:
    """Return the path of the Unix socket of the server for `workspace`.

    A socket path is limited to about 100 bytes, so it cannot be inside the workspace. It is
    independent of the environment, so all clients of a workspace find the same server.
    """
    directory = Path(f"/tmp/attestory-{os.getuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077 or not stat.S_ISDIR(status.st_mode):
        raise Unavailable(
            f"{directory} is not a directory that only you can access; remove it and retry"
        )
    return (
        directory
        / f"{compute_short_digest(f'{workspace.resolve()} {workspace.stat().st_ino}')}.sock"
    )


def is_export(directory: Path) -> bool:
    return (directory / EXPORT_ENTRIES_FILE).exists() and not (directory / LEDGER_FILE).exists()


def is_writable(workspace: Path) -> bool:
    """Check both access and mode bits, because `os.access` always succeeds for root."""
    paths = (workspace, workspace / LEDGER_FILE)
    return all(os.access(path, os.W_OK) and path.stat().st_mode & 0o222 for path in paths)


def fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_durably(source: Path, destination: Path) -> None:
    """Atomically replace `destination` with the file `source`, and fsync the result."""
    fsync_path(source)
    source.replace(destination)
    fsync_path(destination.parent)


def write_private_file(path: Path, content: bytes) -> None:
    """Atomically write `content` to `path`, with mode 0600."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    temporary_path.touch(mode=0o600)
    temporary_path.write_bytes(content)
    move_durably(temporary_path, path)
