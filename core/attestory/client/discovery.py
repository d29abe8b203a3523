"""Resolve a workspace location to a directory and a transport, and stop a local server."""

import os
from collections.abc import Sequence
from pathlib import Path

from attestory.client import launch
from attestory.client.flow import make_blocking
from attestory.client.local_connection import request_stop
from attestory.client.pin_store import (
    ServerPinStore,
    get_default_server,
    get_pin_directory,
    is_pin_directory,
)
from attestory.client.transport import InProcessTransport, Transport, UnixSocketTransport
from attestory.errors import NotAllowed, NotFound
from attestory.ledger.trust import Evidence
from attestory.paths import (
    LEDGER_FILE,
    get_default_workspace,
    get_state_directory,
    is_export,
    is_writable,
)
from attestory.storage.key_store import KeyStore
from attestory.storage.workspace_lock import WorkspaceLock
from attestory.timestamps import Clock, get_system_time
from attestory.urls import is_url
lazy from attestory.client.embedded import EmbeddedTransport
lazy from attestory.client.network_transport import NetworkTransport
lazy from attestory.engine.engine import Engine

WorkspaceLocation = str | os.PathLike[str] | None


def resolve_directory(location: WorkspaceLocation) -> Path:
    """Return the directory for `location`, which need not exist.

    A project directory resolves to its `.attestory`, and a URL to that server's pin directory.
    """
    location = get_default_workspace() if location is None else location
    if is_url(location):
        return get_pin_directory(str(location))
    directory = Path(location).expanduser().resolve()
    is_workspace = (directory / LEDGER_FILE).exists() or is_export(directory)
    return (
        directory / ".attestory"
        if not is_workspace and (directory / ".attestory").is_dir()
        else directory
    )


def require_local_directory(directory: Path) -> Path:
    """Return `directory`, or raise `NotAllowed` if it is a remote server's pin directory."""
    if is_pin_directory(directory):
        raise NotAllowed(
            "this command needs the workspace's files; run it on the server's machine, or pass "
            "a local directory with -w"
        )
    return directory


def _get_default_location() -> str:
    """Return the default workspace, or the last `connect` URL if the user has no workspace."""
    location, user_workspace = get_default_workspace(), get_state_directory() / "workspace"
    is_unset = (
        location == str(user_workspace)
        and not user_workspace.exists()
        and not os.environ.get("ATTESTORY_WORKSPACE")
    )
    return (is_unset and get_default_server()) or location


def find_workspace_directory(location: WorkspaceLocation) -> Path:
    """Return the directory for `location`, or raise `NotFound`.

    A directory whose ledger is missing but pinned on this machine counts as a corrupt workspace.
    """
    location = _get_default_location() if location is None else location
    if is_url(location):
        return ServerPinStore.from_url(str(location)).directory
    directory = resolve_directory(location)
    if (directory / LEDGER_FILE).exists() or is_export(directory):
        return directory
    if is_pin_directory(directory) and (directory / "url").exists():
        return directory
    if directory.is_dir() and KeyStore(directory).read_pin():
        return directory
    raise NotFound(
        f"there is no workspace at {directory}; start one with `attestory init --name NAME`, "
        "or try it with `attestory demo`"
    )


def uses_server(directory: Path) -> bool:
    """Whether `directory` is opened through a server. Exports and read-only copies are not."""
    if is_export(directory) or not (directory / LEDGER_FILE).exists():
        return False
    return launch.is_server_running(directory) or is_writable(directory)


def open_transport(
    directory: Path,
    *,
    embed: bool = False,
    clock: Clock = get_system_time,
    evidence: Sequence[Evidence] = (),
) -> Transport:
    if is_pin_directory(directory):
        return NetworkTransport(ServerPinStore(directory))
    if not uses_server(directory):
        return InProcessTransport(Engine(directory, clock=clock, evidence=evidence, read_only=True))
    if embed:
        connection_or_lock = launch.connect_or_lock(directory)
        if isinstance(connection_or_lock, WorkspaceLock):
            return EmbeddedTransport(directory, connection_or_lock, clock)
        connection_or_lock.close()
    return UnixSocketTransport(directory)


stop_server = make_blocking(request_stop)
