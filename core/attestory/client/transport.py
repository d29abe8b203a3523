"""Transports that send an operation to a workspace: the interface, in process, and Unix socket."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary
lazy import asyncio

import msgspec

from attestory.cancellation import Cancellation, client_cancellation, is_caller_gone
from attestory.client.flow import Flow, await_shielded, run_flow, run_flow_async
from attestory.client.http_messages import build_headers
from attestory.client.local_connection import LocalConnection
from attestory.errors import BadInput
from attestory.operations import actions, ledger
from attestory.operations.access import CallContext, Credential
from attestory.operations.execution import (
    READ_ACCESS,
    execute_operation,
    get_build_version,
    is_non_blocking,
)
from attestory.operations.registry import Operation
from attestory.protocol import KEY_HEADER, MAX_BODY_BYTES
lazy from attestory.engine.engine import Engine

type AnyOperation = Operation[..., Any]

_MAX_CONCURRENT_CALLS = 128
"""Each async call occupies a connection, and a process often has only 1,024 file descriptors."""
_LONG_POLLS = (actions.await_hold, ledger.await_change)
"""Exempt from `_MAX_CONCURRENT_CALLS`, since they would delay the call that ends their wait."""
_semaphores: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()
"""For each transport and event loop that has a call in progress."""


class Transport(ABC):
    @abstractmethod
    def send(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any: ...

    @abstractmethod
    async def send_async(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any:
        """Cancellation withdraws a queued `decide` call. Any other write still takes effect."""

    @abstractmethod
    def close(self) -> None: ...

    async def close_async(self) -> None:
        self.close()


class InProcessTransport(Transport):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def send(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any:
        cancellation = client_cancellation.get() or Cancellation()
        with is_caller_gone.set(cancellation.is_cancelled):
            result = execute_operation(operation, CallContext(self.engine, credential), arguments)
        try:
            return result.result() if operation.queued else result
        except KeyboardInterrupt:
            cancellation.cancel()
            raise

    async def send_async(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any:
        call, cancellation = CallContext(self.engine, credential), Cancellation()
        if not is_non_blocking(operation, call):
            return await self._send_to_worker(operation, arguments, credential)
        with is_caller_gone.set(cancellation.is_cancelled):
            future = execute_operation(operation, call, arguments)
        try:
            return await await_shielded(asyncio.wrap_future(future))
        except asyncio.CancelledError:
            cancellation.cancel()
            raise

    async def _send_to_worker(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any:
        """An export has no server to run its queries, which would block the event loop."""
        return await asyncio.to_thread(self.send, operation, arguments, credential)

    def close(self) -> None:
        self.engine.close()


class HttpTransport(Transport):
    """A subclass defines a call once, as a flow."""

    @abstractmethod
    def _call_server(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Flow[Any]: ...

    def send(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any:
        return run_flow(self._call_server(operation, arguments, credential))

    async def send_async(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Any:
        flow = self._call_server(operation, arguments, credential)
        if operation in _LONG_POLLS:
            return await run_flow_async(flow)
        call = self._run_with_limit(flow)
        is_cancellable = operation.access in READ_ACCESS or operation is actions.decide_requests
        return await (call if is_cancellable else await_shielded(call))

    async def _run_with_limit(self, flow: Flow[Any]) -> Any:
        key = self, asyncio.get_running_loop()
        async with _semaphores.setdefault(key, asyncio.Semaphore(_MAX_CONCURRENT_CALLS)):
            return await run_flow_async(flow)


class UnixSocketTransport(HttpTransport):
    def __init__(self, directory: Path) -> None:
        self._connection = LocalConnection(directory, get_build_version())

    def _call_server(
        self, operation: AnyOperation, arguments: msgspec.Struct, credential: Credential
    ) -> Flow[Any]:
        return self._connection.call_operation(
            operation.name, *encode_call(arguments, credential), create_decoder(operation)
        )

    def close(self) -> None:
        self._connection.pool.close()


def encode_call(arguments: msgspec.Struct, credential: Credential) -> tuple[bytes, dict[str, str]]:
    try:
        body = msgspec.json.encode(arguments)
    except UnicodeError:
        raise BadInput("an argument is not valid Unicode text") from None
    if len(body) > MAX_BODY_BYTES:
        raise BadInput(f"the request body exceeds {MAX_BODY_BYTES // 2**20} MiB")
    key_header = {KEY_HEADER: credential.key} if credential.key else {}
    return body, build_headers(credential.token) | key_header


def create_decoder(operation: AnyOperation) -> Callable[[bytes], Any]:
    return lambda body: msgspec.json.decode(body, type=operation.output_type)
