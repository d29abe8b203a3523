"""Call a remote server, verifying its certificate and its consistency with pinned checkpoints.

The Python client and the hook both use this module, so it imports no operation.
"""

import json
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from http.client import HTTPException, HTTPResponse
from typing import Any, NamedTuple

from attestory import protocol
from attestory.client.connection_pool import ConnectionPool
from attestory.client.flow import Flow, Step, run_flow
from attestory.client.http_messages import HttpRequest, HttpResponse, decode_result
from attestory.client.pin_store import ServerPinStore
from attestory.errors import Invalidated, Unauthenticated, Unavailable
from attestory.urls import create_connection, parse_url
lazy from attestory.client.async_network_pool import AsyncNetworkPool

_TIMEOUT_SECONDS = {"connect": 10.0, "read": 600.0, "write": 600.0}


class ServerInfo(NamedTuple):
    """A server's ledger ID, which matches the pin, and its clock in seconds since 1970."""

    ledger: str
    time: int


class PinnedConnection:
    """Never retries a call: a lost response raises `Unavailable`, and the caller must not act."""

    def __init__(self, pins: ServerPinStore) -> None:
        self.pins, self.url = pins, parse_url(pins.url)
        self._pool = ConnectionPool(self.url.netloc, Step(self._open_socket), _read_response)
        self._async_pool: AsyncNetworkPool | None = None
        self._is_ledger_checked = False

    @cached_property
    def _ssl_context(self) -> ssl.SSLContext | None:
        ca_file = self.pins.ca_file if self.pins.ca_file.exists() else None
        return ssl.create_default_context(cafile=ca_file) if self.url.scheme == "https" else None

    def _open_socket(self) -> socket.socket:
        connection = create_connection(self.url, self._ssl_context, _TIMEOUT_SECONDS["connect"])
        connection.connect()
        sock: socket.socket = connection.sock
        sock.settimeout(_TIMEOUT_SECONDS["read"])
        return sock

    def _send_blocking(self, request: HttpRequest) -> HttpResponse:
        return run_flow(self._pool.send_request(request))

    async def _send_async(self, request: HttpRequest) -> HttpResponse:
        self._pool.check_request(request)
        if self._async_pool is None:
            origin = f"{self.url.scheme}://{self.url.netloc}"
            self._async_pool = AsyncNetworkPool(origin, self._ssl_context, _TIMEOUT_SECONDS)
        return await self._async_pool.send_request(request)

    def _send_request(
        self, path: str, body: bytes | None, headers: dict[str, str]
    ) -> Flow[HttpResponse]:
        try:
            request = HttpRequest(self.url.path + path, body, headers)
            response: HttpResponse = yield Step(self._send_blocking, self._send_async, (request,))
        except ssl.SSLCertVerificationError as error:
            raise Unavailable(
                f"the certificate of {self.pins.url} is not trusted ({error.verify_message}); "
                "for a private CA, run `attestory connect URL --ca FILE`"
            ) from None
        except (OSError, HTTPException) as error:
            raise Unavailable(f"{self.pins.url} did not answer, so do not act ({error})") from None
        return response

    def fetch_server_info(self) -> Flow[ServerInfo]:
        response = yield from self._send_request(protocol.HELLO_PATH, None, {})
        server_info: ServerInfo = decode_result(response.status, response.body, _parse_server_info)
        self.pins.pin_ledger(server_info.ledger)
        self._is_ledger_checked = True
        return server_info

    def call_operation(self, operation: str, body: bytes, headers: dict[str, str]) -> Flow[Any]:
        """Return the result as JSON values. Raise `Invalidated` if the pin's alarm is set."""
        self.pins.check_alarm()
        result = yield from self.call_ignoring_alarm(
            operation, body, headers, json.loads, lambda _: False
        )
        self.pins.check_alarm()
        return result

    def call_ignoring_alarm(
        self,
        operation: str,
        body: bytes,
        headers: dict[str, str],
        decode: Callable[[bytes], Any],
        requires_proof: Callable[[Any], bool],
    ) -> Flow[Any]:
        """Return the decoded result. The caller must check `pins.alarm` afterwards.

        A server whose ledger is still being checked, or is corrupt, sends no consistency proof. A
        permit, a hold, or a result for which `requires_proof` is true then raises `Unavailable`.
        """
        if not self._is_ledger_checked:
            yield from self.fetch_server_info()
        pinned_checkpoints = self.pins.list_checkpoints()
        headers = headers | {
            protocol.PINNED_SIZES_HEADER: ",".join(
                str(checkpoint.size) for checkpoint in pinned_checkpoints
            )
        }
        response = yield from self._send_request(
            protocol.get_operation_path(operation), body, headers
        )
        signed_checkpoint = response.headers.get(protocol.CHECKPOINT_HEADER)
        is_unproved_verdict = (
            operation == "decide" and response.status == 200 and not signed_checkpoint
        )
        # A replaced ledger also rejects the caller, so check the ledger ID again.
        if response.status == Unauthenticated.status or is_unproved_verdict:
            yield from self.fetch_server_info()
        result = decode_result(response.status, response.body, decode)
        if self.pins.alarm:
            return result
        if signed_checkpoint:
            with suppress(Invalidated):  # the alarm is now set
                self.pins.advance_checkpoint(
                    pinned_checkpoints,
                    signed_checkpoint,
                    response.headers.get(protocol.PROOFS_HEADER, ""),
                )
        elif _has_permit_or_hold(response) if is_unproved_verdict else requires_proof(result):
            raise Unavailable(
                "the server did not prove that it extends the pinned checkpoint, so do not act"
            )
        return result

    def close(self) -> None:
        self._pool.close()
        if self._async_pool:
            self._async_pool.close()

    async def close_async(self) -> None:
        self._pool.close()
        if self._async_pool:
            await self._async_pool.close_async()
        self.close()


def _parse_server_info(body: bytes) -> ServerInfo:
    fields = json.loads(body)
    return ServerInfo(str(fields["ledger"]), int(fields["time"]))


def _has_permit_or_hold(response: HttpResponse) -> bool:
    return any(verdict["decision"] != "DENY" for verdict in json.loads(response.body))


def _read_response(sock: socket.socket) -> Flow[HttpResponse]:
    with HTTPResponse(sock) as response:
        yield Step(response.begin)
        headers = {name.lower(): value for name, value in response.getheaders()}
        if response.will_close:
            headers["connection"] = "close"
        return HttpResponse(response.status, (yield Step(response.read)), headers)
