"""The ASGI application that serves each operation as `POST /v1/NAME`, with JSON bodies.

Operations are handled directly in ASGI, because HTTP handling is most of a remote decision's cost.
Starlette serves the other routes.
"""

import asyncio
import time
from base64 import b64encode
from collections.abc import Awaitable
from functools import partial
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from attestory import protocol
from attestory.cancellation import is_caller_gone
from attestory.engine.job_queue import log_exception
from attestory.errors import AttestoryError, BadInput, Unauthenticated, Unavailable
from attestory.gate.decision import Verdict
from attestory.ledger.hash_chain import DECODE_ERRORS
from attestory.operations import OPERATIONS, actions
from attestory.operations.access import CallContext, Credential
from attestory.operations.execution import execute_operation, get_build_version, is_non_blocking
from attestory.operations.registry import Operation
from attestory.server.authentication import Authenticator, Headers
from attestory.server.request_batcher import RequestBatcher
from attestory.server.responses import Failure
from attestory.server.routes import create_routes_app
from attestory.state.snapshot import LedgerSnapshot

_encode_json = msgspec.json.Encoder().encode

HttpResponse = tuple[int, bytes, list[tuple[bytes, bytes]]]

_MAX_UNAUTHENTICATED_BODY_BYTES = 64 * 1024
_MAX_BATCHED_REQUEST_LENGTH = 8 * 1024
_JSON_CONTENT_TYPE = (b"content-type", b"application/json")


class IdleTracker:
    """Tracks how long the server has had no active call."""

    def __init__(self) -> None:
        self._active_call_count, self._last_call_time = 0, time.monotonic()

    def __enter__(self) -> None:
        self._active_call_count += 1

    def __exit__(self, *_: object) -> None:
        self._active_call_count, self._last_call_time = (
            self._active_call_count - 1,
            time.monotonic(),
        )

    @property
    def idle_seconds(self) -> float:
        return 0 if self._active_call_count else time.monotonic() - self._last_call_time


class App:
    """If `replaceable`, rejects a client of another version, which then starts a new server."""

    def __init__(self, authenticator: Authenticator, *, replaceable: bool = False) -> None:
        self.idle_tracker, self._authenticator, self._routes_app = (
            IdleTracker(),
            authenticator,
            create_routes_app(authenticator),
        )
        self._batcher = RequestBatcher(authenticator.engine)
        self._version = get_build_version() if replaceable else None
        self._operations = {
            protocol.get_operation_path(name): operation for name, operation in OPERATIONS.items()
        }
        self._operations[protocol.ACTIONS_PATH] = actions.decide_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.idle_tracker:
            if scope["method"] != "POST" or not scope["path"].startswith("/v1/"):
                return await self._routes_app(scope, receive, send)
            headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in scope["headers"]}
            is_caller_gone.set(partial(_is_disconnected, receive))
            status, body, response_headers = await self._handle_request(
                scope["path"], headers, receive
            )
            response_headers += _JSON_CONTENT_TYPE, (b"content-length", b"%d" % len(body))
            if status == Unauthenticated.status:
                response_headers.append((b"www-authenticate", b"Bearer"))
            await send(
                {"type": "http.response.start", "status": status, "headers": response_headers}
            )
            return await send({"type": "http.response.body", "body": body})

    async def _handle_request(self, path: str, headers: Headers, receive: Receive) -> HttpResponse:
        """Convert any exception to an error response, which cannot be mistaken for a verdict."""
        if self._version and headers.get(protocol.VERSION_HEADER, self._version) != self._version:
            version_failure = Failure("Unavailable", f"this server is version {self._version}")
            return protocol.VERSION_MISMATCH_STATUS, _encode_json(version_failure), []
        try:
            return await self._dispatch_operation(path, headers, receive)
        except AttestoryError as error:
            failure = error
        except Exception as error:
            log_exception(f"{path} failed", error)
            failure = Unavailable(f"the server failed, so do not act: {type(error).__name__}")
        return failure.status, _encode_json(Failure(type(failure).__name__, str(failure))), []

    async def _dispatch_operation(
        self, path: str, headers: Headers, receive: Receive
    ) -> HttpResponse:
        operation, engine = self._operations.get(path), self._authenticator.engine
        if operation is None:
            failure = Failure("NotFound", "this server has no such operation; see /openapi.json")
            return 404, _encode_json(failure), []
        try:
            call, sizes_header = (
                await self._authenticator.authenticate_request(headers),
                headers.get(protocol.PINNED_SIZES_HEADER),
            )
            body = await _read_body(receive, protocol.MAX_BODY_BYTES)
        except Unauthenticated:
            # An unauthenticated `decide` call gets a verdict, which the ledger may log.
            if operation is not actions.decide_requests:
                raise
            call, sizes_header = CallContext(engine, Credential(local=False)), None
            body = await _read_body(receive, _MAX_UNAUTHENTICATED_BODY_BYTES)
            if body is None:
                raise
        if body is None:
            raise BadInput(f"the request body exceeds {protocol.MAX_BODY_BYTES // 2**20} MiB")
        if path == protocol.ACTIONS_PATH:
            [result] = await self._decide_requests(call, [_decode_text(body)])
            status = _get_http_status(result)
        elif operation is actions.decide_requests:
            [requests] = msgspec.structs.astuple(_decode_arguments(operation, body))
            status, result = 200, await self._decide_requests(call, requests)
        else:
            status, result = (
                200,
                await _run_operation(operation, call, _decode_arguments(operation, body)),
            )
        if sizes_header is None:
            return status, _encode_json(result), []
        head = (
            engine.snapshot if engine.is_open else await run_in_threadpool(lambda: engine.snapshot)
        )
        sizes = _parse_pinned_sizes(sizes_header)
        if head.is_intact and max(sizes) > head.size:  # this node may be behind another
            head = await run_in_threadpool(engine.get_verified_snapshot)
        return status, _encode_json(result), _build_consistency_headers(head, sizes)

    def _decide_requests(self, call: CallContext, requests: list[str]) -> Awaitable[Any]:
        is_small = len(requests) == 1 and len(requests[0]) <= _MAX_BATCHED_REQUEST_LENGTH
        if is_small and call.is_agent and not call.credential.local:  # already authenticated
            return self._batcher.submit_work(actions.build_decision_job(call, requests))
        return _run_operation(
            actions.decide_requests, call, actions.decide_requests.input_type(requests)
        )


async def _run_operation(
    operation: Operation[..., Any], call: CallContext, arguments: msgspec.Struct
) -> Any:
    if is_non_blocking(operation, call):
        result = operation.run_handler(call, arguments)
    else:
        result = await run_in_threadpool(execute_operation, operation, call, arguments)
    return await asyncio.wrap_future(result) if operation.queued else result


def _is_disconnected(receive: Receive) -> bool:
    """Read the flag on Uvicorn's request. Awaiting `http.disconnect` would cost a task per call."""
    return getattr(getattr(receive, "__self__", None), "disconnected", False)


def _get_http_status(verdict: Verdict) -> int:
    """Return the status for `verdict`. A hold is 409, since callers may treat any 2xx as
    a permit.
    """
    if verdict.permitted:
        return 200
    if verdict.decision == "HOLD":
        return 409
    return 401 if verdict.reason == "UNKNOWN_WORKLOAD" else 403


async def _read_body(receive: Receive, max_bytes: int) -> bytes | None:
    """Return the request body, or None if it exceeds `max_bytes`."""
    chunks, size = [], 0
    while (message := await receive())["type"] == "http.request":
        chunks.append(message["body"])
        if (size := size + len(chunks[-1])) > max_bytes:
            return None
        if not message["more_body"]:
            return b"".join(chunks)
    raise BadInput("the connection closed before the request body was complete")


def _decode_text(body: bytes) -> str:
    try:
        return body.decode("utf-8-sig")
    except UnicodeError:
        raise BadInput("the request is not UTF-8 text") from None


def _decode_arguments(operation: Operation[..., Any], body: bytes) -> msgspec.Struct:
    try:
        return msgspec.json.decode(body or b"{}", type=operation.input_type)
    except DECODE_ERRORS as error:
        hint = f"; POST a single request to {protocol.ACTIONS_PATH}" * (
            operation is actions.decide_requests
        )
        raise BadInput(f"{operation.name}: {error}{hint}") from None


def _parse_pinned_sizes(header: str) -> list[int]:
    fields = header.replace(" ", "").split(",")[: protocol.MAX_PINNED_CHECKPOINTS]
    return [int(size) if size.isdecimal() and len(size) < 19 else 0 for size in fields]


def _build_consistency_headers(head: LedgerSnapshot, sizes: list[int]) -> list[tuple[bytes, bytes]]:
    """Return headers with the latest checkpoint and a consistency proof from each of `sizes`."""
    if not head.is_intact:
        return []
    proofs = (
        head.tree.prove_consistency(s, head.size) if 0 < s <= head.size else [] for s in sizes
    )
    signed_checkpoint = f"{head.state.config.log_key}\n{head.note}"
    return [
        (protocol.CHECKPOINT_HEADER.encode(), b64encode(signed_checkpoint.encode())),
        (
            protocol.PROOFS_HEADER.encode(),
            b",".join(b64encode(b"".join(proof)) for proof in proofs),
        ),
    ]
