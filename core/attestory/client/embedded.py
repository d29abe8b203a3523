"""Open a workspace inside a Python program, and serve it to other processes from a thread."""

import os
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any
lazy import asyncio

import msgspec

from attestory.client import launch
from attestory.client.transport import AnyOperation, InProcessTransport, UnixSocketTransport
from attestory.engine.engine import Engine
from attestory.operations.access import Credential
from attestory.server.main import serve_workspace
from attestory.storage.workspace_lock import WorkspaceLock
from attestory.timestamps import Clock


class EmbeddedTransport(InProcessTransport):
    """Runs operations in process, and falls back to the Unix socket once its server stops.

    A forked child always uses the socket, because it has none of the server's threads.
    """

    def __init__(self, directory: Path, lock: WorkspaceLock, clock: Clock) -> None:
        listener = launch.create_listener(directory)
        super().__init__(Engine(directory, clock=clock))
        self._socket_transport, self._owner_pid = UnixSocketTransport(directory), os.getpid()
        resources = ExitStack()
        resources.enter_context(lock)
        resources.enter_context(listener)
        # A fork that retained the lock and socket would block clients after this server stops.
        os.register_at_fork(after_in_child=resources.close)

        def run_server_thread() -> None:
            with resources:
                try:
                    serve_workspace(self.engine, listener)
                finally:
                    self.engine.close()

        self._thread = threading.Thread(target=run_server_thread, name="server", daemon=True)
        self._thread.start()

    @property
    def _is_serving(self) -> bool:
        return not self.engine.stopping.is_set() and self._owner_pid == os.getpid()

    def send(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any:
        send = super().send if self._is_serving else self._socket_transport.send
        return send(operation, arguments, credential)

    async def send_async(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any:
        send = super().send_async if self._is_serving else self._socket_transport.send_async
        return await send(operation, arguments, credential)

    async def _send_to_worker(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any:
        return await self._socket_transport.send_async(operation, arguments, credential)

    def close(self) -> None:
        self._socket_transport.close()
        self.engine.stopping.set()
        self._thread.join()

    async def close_async(self) -> None:
        self._socket_transport.close()
        self.engine.stopping.set()
        while self._thread.is_alive():
            await asyncio.sleep(0.01)
