"""A pool of HTTP connections to one server. The hook uses it, so it has few imports.

httpx2 is too slow for this. In CPU time, importing it takes 120 ms, more than the hook's whole
budget. A local `decide` call takes 370 µs with its bare transport and 520 µs with its client,
against 110 µs here, and 600 to 1,200 µs when async. Nor can it abort one call from another thread.
Only async calls to a remote server use it, since they need TLS on the event loop.
"""

import os
import select
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
lazy import asyncio

from attestory.cancellation import client_cancellation
from attestory.client.flow import Flow, Step
from attestory.client.http_messages import HttpRequest, HttpResponse
from attestory.errors import BadInput
from attestory.protocol import get_operation_path


class ConnectionPool:
    """Reuses connections to `host` across calls. Safe for threads and forks."""

    def __init__(
        self, host: str, connect: Step, read_response: Callable[[socket.socket], Flow[HttpResponse]]
    ) -> None:
        self._host, self._connect, self._read_response = host, connect, read_response
        self._idle_sockets: list[socket.socket] = []
        self._active_sockets: set[socket.socket] = set()
        self._owner_pid = os.getpid()
        self.is_closed = False

    def check_request(self, request: HttpRequest) -> None:
        if self.is_closed:
            raise ConnectionAbortedError("this client is closed")
        if not all(value.isascii() and value.isprintable() for value in request.headers.values()):
            raise BadInput("a credential contains non-ASCII or unprintable characters")

    def send_request(self, request: HttpRequest) -> Flow[HttpResponse]:
        """Raise `OSError` on a failure. Any exception, or cancellation, closes the connection."""
        self.check_request(request)
        body = request.body or b""
        fields = {"host": self._host, "accept-encoding": "identity", "content-length": len(body)}
        headers = "".join(f"{n}: {v}\r\n" for n, v in (fields | request.headers).items())
        head = f"{request.method} {request.path} HTTP/1.1\r\n{headers}\r\n"
        sock = self._pop_idle_socket() or (yield self._connect)
        self._active_sockets.add(sock)
        try:
            with _disconnect_on_cancel(request.path, sock):
                yield Step(sock.sendall, partial(_send_async, sock), (head.encode() + body,))
                response = yield from self._read_response(sock)
        except BaseException:
            sock.close()
            raise
        finally:
            self._active_sockets.discard(sock)
        if self.is_closed or response.headers.get("connection") == "close":
            sock.close()
        else:
            self._idle_sockets.append(sock)
        return response

    def _pop_idle_socket(self) -> socket.socket | None:
        self._close_inherited_sockets()
        with suppress(IndexError):
            while _is_dropped(sock := self._idle_sockets.pop()):
                sock.close()
            return sock
        return None

    def _close_inherited_sockets(self) -> None:
        """After a fork, two processes sharing a connection would read each other's verdicts."""
        if self._owner_pid != os.getpid():
            self.close_idle_sockets()
            self._active_sockets, self._owner_pid = set(), os.getpid()

    def close_idle_sockets(self) -> None:
        idle, self._idle_sockets = self._idle_sockets, []
        for sock in idle:
            sock.close()

    def close(self) -> None:
        """Close all connections. Calls in progress fail."""
        self.is_closed = True
        self._close_inherited_sockets()
        self.close_idle_sockets()
        for sock in list(self._active_sockets):
            _shut_down_socket(sock)


async def _send_async(sock: socket.socket, data: bytes) -> None:
    with _set_non_blocking(sock):
        await asyncio.get_running_loop().sock_sendall(sock, data)


async def receive_async(sock: socket.socket, max_bytes: int) -> bytes:
    with _set_non_blocking(sock):
        return await asyncio.get_running_loop().sock_recv(sock, max_bytes)


@contextmanager
def _set_non_blocking(sock: socket.socket) -> Iterator[None]:
    """The next user of a pooled socket may be a blocking call."""
    sock.settimeout(0)
    try:
        yield
    finally:
        sock.settimeout(None)


def _is_dropped(sock: socket.socket) -> bool:
    """An idle connection is readable only after the peer has closed it."""
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return bool(poll.poll(0))


def _shut_down_socket(sock: socket.socket) -> None:
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


def _disconnect_on_cancel(path: str, sock: socket.socket) -> AbstractContextManager[None]:
    """Only `decide` is cancellable. Other writes, such as an outcome, still take effect."""
    cancellation = client_cancellation.get()
    if cancellation and path.endswith(get_operation_path("decide")):
        return cancellation.abort_with(lambda: _shut_down_socket(sock))
    return nullcontext()
