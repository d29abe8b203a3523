"""Connect to a workspace's local server, and start one if none is running."""

import fcntl
import os
import socket
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
lazy import subprocess

from attestory.client.flow import Flow, build_sleep_step, make_blocking
from attestory.paths import get_socket_path
from attestory.storage.workspace_lock import LOCK_TIMEOUT_SECONDS, WorkspaceLock, get_retry_delay


def try_connect(directory: Path) -> socket.socket | None:
    """Return a socket connected to the server of `directory`, or None if none is listening."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(get_socket_path(directory)))
    except FileNotFoundError, ConnectionRefusedError:
        connection.close()
        return None
    return connection


def is_server_running(directory: Path) -> bool:
    if connection := try_connect(directory) if directory.is_dir() else None:
        connection.close()
    return connection is not None


def _await_connection_or_lock(directory: Path) -> Flow[socket.socket | WorkspaceLock]:
    """Return a connection or the workspace lock. The lock's holder serves, or soon releases it."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while (
        connection_or_lock := try_connect(directory) or WorkspaceLock.try_acquire(directory)
    ) is None:
        yield build_sleep_step(get_retry_delay(directory, deadline))
    return connection_or_lock


def create_listener(directory: Path) -> socket.socket:
    """Bind the server socket. The caller holds the lock, so an existing socket file is stale."""
    path = get_socket_path(directory)
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(2048)
    return listener


def get_log_path(directory: Path) -> Path:
    return get_socket_path(directory).with_suffix(".log")


def await_connection(directory: Path) -> Flow[socket.socket]:
    """Return a connection to the server of `directory`, starting the server if necessary.

    The server inherits the lock and the listening socket, so two servers never start and the client
    does not wait for start-up.
    """
    while isinstance(
        connection_or_lock := (yield from _await_connection_or_lock(directory)), WorkspaceLock
    ):
        with connection_or_lock, create_listener(directory) as listener:
            connection = try_connect(directory)
            _start_server(directory, connection_or_lock.descriptor, listener.fileno())
        if connection:
            return connection
    return connection_or_lock


connect_or_lock = make_blocking(_await_connection_or_lock)
connect_or_start = make_blocking(await_connection)


def _start_server(directory: Path, *inherited_descriptors: int) -> None:
    # -P excludes the working directory, which an agent may write to, from the import path.
    command = [sys.executable, "-P", "-m", "attestory.server.main", str(directory)]
    with get_log_path(directory).open("wb") as log_file, ExitStack() as copies:
        # If a standard stream is closed, the lock has its descriptor, which Popen would overwrite.
        descriptors = [
            fcntl.fcntl(original, fcntl.F_DUPFD_CLOEXEC, 3) for original in inherited_descriptors
        ]
        for descriptor in descriptors:
            copies.callback(os.close, descriptor)
        process = subprocess.Popen(
            [*command, *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            pass_fds=descriptors,
            start_new_session=True,
            env={name: value for name, value in os.environ.items() if name != "ATTESTORY_TOKEN"},
        )
    threading.Thread(target=process.wait, daemon=True).start()
