"""Call a workspace's server over its Unix socket.

The Python client and the hook both use this module, so it imports no operation.
"""

import json
import socket
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from attestory.client import launch
from attestory.client.connection_pool import ConnectionPool, receive_async
from attestory.client.flow import Flow, Step, build_sleep_step, run_flow_async
from attestory.client.http_messages import HttpRequest, HttpResponse, decode_result
from attestory.errors import Unavailable
from attestory.paths import get_socket_path
from attestory.protocol import VERSION_HEADER, VERSION_MISMATCH_STATUS, get_operation_path
from attestory.storage.workspace_lock import LOCK_TIMEOUT_SECONDS, WorkspaceLock, get_retry_delay


class LocalConnection:
    """Starts the server if none is running, and replaces one whose version is not `version`.

    Retrying a call is safe. A statement, an outcome or an ingest is applied once, and a request
    that was permitted is denied as a replay, with the first receipt.
    """

    def __init__(self, directory: Path, version: str | None = None, attempt_count: int = 4) -> None:
        self._directory, self._attempt_count = directory, attempt_count
        self._version_headers = {VERSION_HEADER: version} if version else {}
        connect = Step(
            lambda: launch.connect_or_start(directory),
            lambda: run_flow_async(launch.await_connection(directory)),
        )
        self.pool = ConnectionPool("localhost", connect, _read_response)

    def call_operation(
        self,
        operation: str,
        body: bytes,
        headers: dict[str, str],
        decode: Callable[[bytes], Any] = json.loads,
    ) -> Flow[Any]:
        path, failure = get_operation_path(operation), "it is of another version"
        for attempt in range(self._attempt_count):
            try:
                request = HttpRequest(path, body, headers | self._version_headers)
                response = yield from self.pool.send_request(request)
                if response.status != VERSION_MISMATCH_STATUS:
                    return decode_result(response.status, response.body, decode)
                # Replace the server once, or clients of two versions would do so indefinitely.
                version_headers, self._version_headers = self._version_headers, {}
                if version_headers:
                    yield from request_stop(self._directory)
            except OSError as error:
                failure = str(error)
                self.pool.close_idle_sockets()
                if self.pool.is_closed or not self._directory.exists():
                    raise Unavailable(f"{self._directory} is closed or no longer exists") from None
                yield build_sleep_step(0.05 * attempt)
        raise Unavailable(
            f"the server did not answer, so do not act ({failure}); "
            f"see {launch.get_log_path(self._directory)}"
        )


def _read_response(sock: socket.socket) -> Flow[HttpResponse]:
    """Parse our own server's response. `http.client` would add a third to the hook's time."""
    receive, data = Step(sock.recv, partial(receive_async, sock), (2**16,)), bytearray()

    def extend_data() -> Flow[None]:
        if not (chunk := (yield receive)):
            raise ConnectionError("the connection closed before the response was complete")
        data.extend(chunk)

    while (head_length := data.find(b"\r\n\r\n")) < 0:
        yield from extend_data()
    status_line, *lines = data[:head_length].decode("latin-1").lower().split("\r\n")
    try:
        headers = dict(line.split(": ", 1) for line in lines)
        status, body_length = int(status_line[9:12]), int(headers["content-length"])
    except ValueError, KeyError:
        raise ConnectionError("the response is malformed") from None
    del data[: head_length + 4]
    while len(data) < body_length:
        yield from extend_data()
    return HttpResponse(status, bytes(data), headers)


def request_stop(directory: Path) -> Flow[bool]:
    """Stop the server and wait until it releases the lock. Return whether one was running."""
    if not launch.is_server_running(directory):
        return False
    socket_file = get_socket_path(directory)
    socket_ctime = socket_file.stat().st_ctime_ns
    with closing((connection := LocalConnection(directory)).pool):
        yield from connection.call_operation("stop", b"{}", {})
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while (lock := WorkspaceLock.try_acquire(directory)) is None:
        if _get_socket_ctime(socket_file) not in (socket_ctime, None):
            return True  # an open console has started another server
        yield build_sleep_step(get_retry_delay(directory, deadline))
    lock.close()
    return True


def _get_socket_ctime(socket_file: Path) -> int | None:
    try:
        return socket_file.stat().st_ctime_ns
    except FileNotFoundError:
        return None
