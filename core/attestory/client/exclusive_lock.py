"""Stop a workspace's server and lock its files, for exclusive access."""

from pathlib import Path

from attestory.client import launch
from attestory.client.discovery import stop_server
from attestory.errors import Unavailable
from attestory.storage.workspace_lock import WorkspaceLock

_MAX_ATTEMPT_COUNT = 20


def acquire_exclusive_lock(directory: Path) -> WorkspaceLock:
    """Return the lock. This retries, because an open console restarts a server that stops."""
    for _ in range(_MAX_ATTEMPT_COUNT):
        connection_or_lock = launch.connect_or_lock(directory)
        if isinstance(connection_or_lock, WorkspaceLock):
            return connection_or_lock
        connection_or_lock.close()
        stop_server(directory)
    raise Unavailable(
        f"other programs keep starting a server for {directory}; close them and retry"
    )
