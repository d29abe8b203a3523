"""Async HTTP connections to a remote server, with httpx2."""

import asyncio
import ssl
from collections.abc import AsyncGenerator

import httpx2

from attestory.client.http_messages import HttpRequest, HttpResponse

_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32)
"""Each awaited hold occupies a connection, so their number is unlimited."""

type _Closer = AsyncGenerator[None]


class AsyncNetworkPool:
    """One httpx2 pool for each event loop. It follows no redirect and uses no proxy."""

    def __init__(
        self, origin: str, ssl_context: ssl.SSLContext | None, timeout_seconds: dict[str, float]
    ) -> None:
        self._origin, self._ssl_context = origin, ssl_context
        self._extensions = {"timeout": timeout_seconds}
        self._pools: dict[asyncio.AbstractEventLoop, tuple[httpx2.AsyncHTTPTransport, _Closer]] = {}

    async def _get_pool(self) -> httpx2.AsyncHTTPTransport:
        if (loop := asyncio.get_running_loop()) not in self._pools:
            for closed_loop in [other for other in list(self._pools) if other.is_closed()]:
                self._pools.pop(closed_loop, None)
            pool = httpx2.AsyncHTTPTransport(
                self._ssl_context or self._origin.startswith("https:"), limits=_LIMITS
            )
            self._pools[loop] = pool, (closer := _close_on_finalization(pool))
            await anext(closer)
            return pool
        return self._pools[loop][0]

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        """Raise `OSError` on any failure. Cancellation closes the connection."""
        message = httpx2.Request(
            request.method,
            self._origin + request.path,
            headers=request.headers,
            content=request.body,
            extensions=self._extensions,
        )
        try:
            response = await (await self._get_pool()).handle_async_request(message)
            return HttpResponse(response.status_code, await response.aread(), response.headers)
        except httpx2.RequestError as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, ssl.SSLCertVerificationError):
                cause = cause.__cause__ or cause.__context__
            raise cause or ConnectionError(str(error) or type(error).__name__) from None

    def close(self) -> None:
        """Have each event loop close its connections. This may be called from any thread."""
        self._pools.clear()

    async def close_async(self) -> None:
        if entry := self._pools.pop(asyncio.get_running_loop(), None):
            await entry[1].aclose()


async def _close_on_finalization(pool: httpx2.AsyncHTTPTransport) -> _Closer:
    """An event loop closes an async generator at shutdown, or once it is unreferenced."""
    async with pool:
        yield
