"""Run the server: the only process that has a workspace open, which serves it to the others."""

import asyncio
import gc
import itertools
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import uvicorn

from attestory.engine.engine import Engine
from attestory.masking.log_formatter import configure_logging
from attestory.paths import get_socket_path
from attestory.server.anchor_scheduler import run_anchor_scheduler
from attestory.server.app import App
from attestory.server.authentication import LocalAuthenticator, NetworkAuthenticator
from attestory.server.network_listener import NetworkListener
from attestory.server.webhook_notifier import start_webhook_notifier
from attestory.storage.workspace_lock import WorkspaceLock

IDLE_TIMEOUT_SECONDS = 300
_POLL_INTERVAL_SECONDS = 0.02


class _Server(uvicorn.Server):
    def __init__(
        self,
        app: App,
        should_stop: Callable[[], bool],
        stop_event: threading.Event,
        **tls_options: Any,
    ) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                lifespan="off",
                ws="none",
                server_header=False,
                date_header=False,
                proxy_headers=False,
                backlog=2048,
                timeout_keep_alive=IDLE_TIMEOUT_SECONDS,
                timeout_graceful_shutdown=30,
                **tls_options,
            )
        )
        self._stop_event, self._should_stop = stop_event, should_stop

    async def main_loop(self) -> None:
        stop_event = self._stop_event
        for poll_count in itertools.count():
            if (
                self.should_exit
                or stop_event.is_set()
                or (poll_count % 10 == 0 and self._should_stop())
            ):
                break
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        stop_event.set()  # wakes the waiting calls, so that connections close

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Skip Uvicorn's fixed shutdown delay when no connection is open."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            cycle, transport = getattr(connection, "cycle", None), connection.transport
            if self.config.is_ssl and (cycle is None or cycle.response_complete):
                transport.abort()  # an idle client never answers TLS close_notify
        await asyncio.sleep(0)
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)


@contextmanager
def serve_network(engine: Engine, network: NetworkListener) -> Iterator[None]:
    """Serve `network` on a separate thread for the duration of the context."""
    app = App(NetworkAuthenticator(engine, network.is_server_host, network.metrics_token))
    stop_event, tls_options = (
        threading.Event(),
        {"ssl_certfile": network.certificate, "ssl_keyfile": network.key},
    )
    server = _Server(app, engine.stopping.is_set, stop_event, **tls_options)
    thread = threading.Thread(target=server.run, args=[[network.listener]], name="network")
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
        network.listener.close()


def serve_workspace(
    engine: Engine,
    listener: socket.socket,
    idle_timeout_seconds: float | None = None,
    network: NetworkListener | None = None,
) -> None:
    """Serve until a stop request, the idle timeout, or the workspace is moved or deleted."""
    app = App(LocalAuthenticator(engine), replaceable=idle_timeout_seconds is not None)
    idle_tracker, socket_file = app.idle_tracker, Path(listener.getsockname())

    def should_stop() -> bool:
        try:
            is_reachable = get_socket_path(engine.directory) == socket_file and socket_file.exists()
        except OSError:
            return True
        return not is_reachable or (
            idle_timeout_seconds is not None and idle_tracker.idle_seconds > idle_timeout_seconds
        )

    network_server = serve_network(engine, network) if network else nullcontext()
    try:
        start_webhook_notifier(engine)
        with run_anchor_scheduler(engine), network_server:
            _Server(app, should_stop, engine.stopping).run([listener])
    finally:
        socket_file.unlink(missing_ok=True)
        listener.close()


def run_server(
    directory: Path,
    lock: WorkspaceLock,
    listener: socket.socket,
    idle_timeout_seconds: float | None = None,
    network: NetworkListener | None = None,
) -> None:
    """Run the server in a dedicated process. This changes interpreter-wide settings."""
    # The writer releases the GIL at every step of a commit, and must reacquire it quickly.
    sys.setswitchinterval(0.0005)
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    with lock:
        engine = Engine(directory)
        try:
            serve_workspace(engine, listener, idle_timeout_seconds, network)
        finally:
            engine.close()


if __name__ == "__main__":
    configure_logging()
    _, path, lock_descriptor, socket_descriptor = sys.argv
    run_server(
        Path(path),
        WorkspaceLock(int(lock_descriptor)),
        socket.socket(fileno=int(socket_descriptor)),
        IDLE_TIMEOUT_SECONDS,
    )
