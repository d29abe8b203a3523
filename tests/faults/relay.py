"""A TCP proxy between a test's client and server that drops connections on demand."""

import socket
import threading
from contextlib import suppress


class Relay:
    """`get_cutoff(data, is_outbound)` returns None to forward `data`, or the number of bytes to
    forward before the connection is dropped.
    """

    def __init__(self, connect):
        self.get_cutoff = lambda data, is_outbound: None
        self.is_down = False
        self._connect, self._connections = connect, set()
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client_socket = self._listener.accept()[0]
                with self._lock:  # `disconnect_all` must not miss a connection being opened
                    if self.is_down:
                        client_socket.close()
                        continue
                    server_socket = self._connect()
                    self._connections |= {client_socket, server_socket}
                for pump_arguments in (
                    (client_socket, server_socket, True),
                    (server_socket, client_socket, False),
                ):
                    threading.Thread(
                        target=self._forward_data, args=pump_arguments, daemon=True
                    ).start()

    def _forward_data(self, source, sink, is_outbound):
        with suppress(OSError):
            while data := source.recv(2**16):
                byte_count = self.get_cutoff(data, is_outbound)
                sink.sendall(data[:byte_count])
                if byte_count is not None:
                    break
        _shut_down_sockets(source, sink)

    def disconnect_all(self):
        with self._lock:
            self.is_down = True
            _shut_down_sockets(*self._connections)

    def close(self):
        _shut_down_sockets(self._listener, *self._connections)
        for connection in (self._listener, *self._connections):
            connection.close()


def _shut_down_sockets(*connections):
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
