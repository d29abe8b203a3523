"""Route JSON-RPC messages between an MCP client and server, and intercept some methods.

Other messages are forwarded unchanged, so every revision and extension of the protocol works.
Client messages are re-serialized after parsing, so the server cannot parse the same bytes as a
different call.
"""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any

from attestory.cancellation import Cancellation
from attestory.errors import Unavailable, describe_exception
from attestory.integrations.gate_client import JsonObject
from attestory.integrations.mcp.stdio import MessageStream, ServerProcess

MessageId = str | int
Handler = Callable[[JsonObject], None]

INVALID_PARAMS, _INVALID_REQUEST, _INTERNAL_ERROR = -32602, -32600, -32603
TIMEOUT_SECONDS, _DRAIN_TIMEOUT_SECONDS = 10, 2
_DUPLICATE_ID_MESSAGE = "a request with this id is in progress"
_ENVELOPE_FIELDS = {"jsonrpc", "id", "method", "params", "result", "error"}


class MessageRouter:
    """Sends a request to the handler for its method, or to the server if there is none."""

    def __init__(
        self,
        client: MessageStream,
        server: ServerProcess,
        handlers: Mapping[str, Handler],
        on_server_message: Handler,
    ) -> None:
        """`on_server_message` receives each server message before the client does."""
        self._client, self._server, self._handlers, self._on_server_message = (
            client,
            server,
            handlers,
            on_server_message,
        )
        self._pending_responses: dict[MessageId, Future[JsonObject]] = {}
        """The responses that a handler awaits, which are not forwarded to the client."""
        self._forwarded_ids: set[MessageId] = set()
        """The server may still respond to these, so a new call must not reuse their IDs."""
        self._handler_threads: dict[MessageId, threading.Thread] = {}
        self._cancelled_ids: set[MessageId] = set()
        self._cancellations: dict[MessageId, Cancellation] = {}
        self._send_lock = threading.Lock()
        self._closed_event = threading.Event()
        self._is_client_closed = False
        """The client's input has ended. Running calls may finish, and held ones stop waiting."""

    def run_until_closed(self) -> int:
        """Run until the client or the server closes, and return the server's exit code."""
        threading.Thread(target=self._read_client_messages, daemon=True).start()
        (reader_thread := threading.Thread(target=self._read_server_messages, daemon=True)).start()
        try:
            self._closed_event.wait()
        finally:
            self._closed_event.set()
            exit_code = self._server.stop_process()
            reader_thread.join(_DRAIN_TIMEOUT_SECONDS)
            self._fail_pending_requests()  # a child of the server may keep its output open
            _join_threads([*self._handler_threads.values()], _DRAIN_TIMEOUT_SECONDS)
        return exit_code

    def _read_client_messages(self) -> None:
        try:
            for _, message in self._client:
                self._route_client_message(message)
            self._is_client_closed = True
            _join_threads([*self._handler_threads.values()], TIMEOUT_SECONDS)
        finally:
            self._closed_event.set()

    def _route_client_message(self, message: Any) -> None:
        id: Any = message.get("id") if isinstance(message, dict) else None
        if not isinstance(message, dict) or not message.keys() <= _ENVELOPE_FIELDS:
            return self.send_error(id, _INVALID_REQUEST, "send one JSON-RPC message per line")
        method, params = message.get("method"), message.get("params")
        if method and _is_message_id(id) and (previous_thread := self._handler_threads.get(id)):
            previous_thread.join(1)  # it may have answered, and be about to end
            if previous_thread.is_alive():
                return self.send_error(id, _INVALID_REQUEST, _DUPLICATE_ID_MESSAGE)
        if not isinstance(method or "", str):
            return self.send_error(id, _INVALID_REQUEST, "method must be a string")
        if method and method in self._handlers:
            return self._start_handler(self._handlers[method], message)
        if method and _is_message_id(id):
            self._forwarded_ids.add(id)
        with self._send_lock:
            if method == "notifications/cancelled" and isinstance(params, dict):
                self._cancel_request(params.get("requestId"))
            return self._server.send(message)

    def _cancel_request(self, id: Any) -> None:
        if _is_message_id(id) and id in self._handler_threads:
            self._cancelled_ids.add(id)
            if cancellation := self._cancellations.get(id):
                cancellation.cancel()
            if response := self._pending_responses.pop(id, None):
                self._forwarded_ids.add(id)
                response.set_result({})

    def _read_server_messages(self) -> None:
        try:
            for line, message in self._server:
                fields = message if isinstance(message, dict) else {}
                self._on_server_message(fields)
                id: Any = None if "method" in fields else fields.get("id")
                if _is_message_id(id) and (response := self._pending_responses.pop(id, None)):
                    response.set_result(fields)
                else:
                    self._forwarded_ids.discard(id if _is_message_id(id) else None)
                    self._client.send(line)
        finally:
            self._closed_event.set()
            self._fail_pending_requests()

    def _fail_pending_requests(self) -> None:
        for id in list(self._pending_responses):
            if response := self._pending_responses.pop(id, None):
                response.set_exception(Unavailable("the server ended before it answered"))

    def _start_handler(self, handler: Handler, message: JsonObject) -> None:
        """Run `handler` on a separate thread, so that a held call delays no other."""
        id: Any = message.get("id")
        if not _is_message_id(id) or not isinstance(message.get("params") or {}, dict):
            return self.send_error(
                id, _INVALID_REQUEST, "id is required, and params must be an object"
            )
        if id in self._forwarded_ids:
            return self.send_error(id, _INVALID_REQUEST, _DUPLICATE_ID_MESSAGE)

        def run_handler() -> None:
            try:
                handler(message)
            except Exception as error:
                self.send_error(id, _INTERNAL_ERROR, describe_exception(error))
            finally:
                self._cancelled_ids.discard(id)
                del self._cancellations[id]
                del self._handler_threads[id]

        self._cancellations[id] = Cancellation()
        self._handler_threads[id] = threading.Thread(target=run_handler, daemon=True)
        return self._handler_threads[id].start()

    def _is_active(self, id: MessageId) -> bool:
        return id not in self._cancelled_ids and not self._closed_event.is_set()

    def get_cancellation(self, id: MessageId) -> Cancellation:
        """Return the flag that is set when the client cancels the request `id`."""
        return self._cancellations[id]

    def can_wait(self, id: MessageId) -> bool:
        return self._is_active(id) and not self._is_client_closed

    def send_request(
        self, message: JsonObject, timeout_seconds: float | None = None
    ) -> JsonObject | None:
        """Return the server's response: `{}` if cancelled after sending, None if never sent.

        `timeout_seconds` does not expire while a client's call is pending, because a server may
        handle requests serially.
        """
        response = Future[JsonObject]()
        with self._send_lock:
            self._pending_responses[message["id"]] = response
            if not self._is_active(message["id"]):
                self._pending_responses.pop(message["id"], None)
                return None
            self._server.send(message)
        is_server_busy = True
        while is_server_busy:
            is_server_busy = any(
                id in self._pending_responses for id in list(self._handler_threads)
            )
            if wait([response], timeout_seconds).done:
                break
        return response.result(0)

    def send_result(self, id: MessageId, result: JsonObject) -> None:
        if id not in self._cancelled_ids:
            self._client.send({"jsonrpc": "2.0", "id": id, "result": result})

    def send_error(self, id: object, code: int, error_message: str) -> None:
        self._client.send(
            {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": error_message}}
        )


def _join_threads(threads: list[threading.Thread], timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    for thread in threads:
        thread.join(deadline - time.monotonic())


def _is_message_id(value: object) -> bool:
    return type(value) in (str, int)
