"""Inspect and prepare workspace directories."""

import shutil
from pathlib import Path

from attestory.client.discovery import (
    WorkspaceLocation,
    require_local_directory,
    resolve_directory,
    stop_server,
)
from attestory.client.pin_store import ServerPinStore, is_pin_directory
from attestory.client.transport import UnixSocketTransport
from attestory.paths import LEDGER_FILE, get_state_directory
from attestory.workspace import Workspace


def resolve_local_directory(location: WorkspaceLocation) -> Path:
    """Return the directory for `location`, which need not exist. Raise `NotAllowed` for a URL."""
    return require_local_directory(resolve_directory(location))


def format_location(directory: Path) -> str:
    """Return the server's URL if `directory` is a pin directory, and otherwise its path."""
    return ServerPinStore(directory).url if is_pin_directory(directory) else str(directory)


def has_ledger(directory: Path) -> bool:
    return (directory / LEDGER_FILE).exists()


def uses_local_server(workspace: Workspace) -> bool:
    return isinstance(workspace.transport, UnixSocketTransport)


def reset_demo_directory() -> Path:
    """Delete the default demo workspace, after stopping its server, and return its path."""
    directory = get_state_directory().resolve() / "demo"
    if directory.exists():
        stop_server(directory)
        shutil.rmtree(directory)
    return directory
