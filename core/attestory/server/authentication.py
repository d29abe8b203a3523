"""Authenticate callers. The Unix socket accepts a claimed key; the network requires proof of it."""

import asyncio
import hmac
from collections.abc import Callable, Mapping

from starlette.concurrency import run_in_threadpool

from attestory.authority import sign_in
from attestory.engine.engine import Engine
from attestory.engine.waiters import DenialRateLimiter
from attestory.errors import Unauthenticated
from attestory.operations.access import CallContext, Credential
from attestory.protocol import KEY_HEADER, SIGN_IN_HEADER

Headers = Mapping[str, str]

THROTTLE_DELAY_SECONDS = 1.0


def _get_bearer_token(headers: Headers) -> str | None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() or None if scheme.lower() == "bearer" else None


class LocalAuthenticator:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    async def authenticate_request(self, headers: Headers) -> CallContext:
        return CallContext(
            self.engine, Credential(_get_bearer_token(headers), headers.get(KEY_HEADER), local=True)
        )

    def has_metrics_token(self, headers: Headers) -> bool:
        return False


class NetworkAuthenticator:
    def __init__(
        self,
        engine: Engine,
        is_server_host: Callable[[str], bool],
        metrics_token: str | None = None,
    ) -> None:
        self.engine, self._is_server_host, self._metrics_token = (
            engine,
            is_server_host,
            metrics_token,
        )
        self._rate_limiter = DenialRateLimiter()

    async def authenticate_request(self, headers: Headers) -> CallContext:
        """Raise `Unauthenticated` unless `headers` identify a current person or agent."""
        try:
            if self.engine.is_open:
                return self._verify_credentials(headers)
            return await run_in_threadpool(self._verify_credentials, headers)
        except Unauthenticated:
            # Delay unauthenticated callers over the rate limit, to leave CPU time for the others.
            if self._rate_limiter.acquire_token() is None:
                await asyncio.sleep(THROTTLE_DELAY_SECONDS)
            raise

    def _verify_credentials(self, headers: Headers) -> CallContext:
        state, token, sign_in_token = (
            self.engine.snapshot.state,
            _get_bearer_token(headers),
            headers.get(SIGN_IN_HEADER),
        )
        if token and token.startswith(sign_in.TOKEN_PREFIX):
            token, sign_in_token = None, token
        call = CallContext(self.engine, Credential(token, local=False))
        if sign_in_token:
            try:
                key = sign_in.verify_sign_in_token(sign_in_token, state, self._is_server_host)
                return CallContext(self.engine, Credential(token, key, local=False))
            except Unauthenticated:
                if call.find_agent(state) is None:
                    raise
        elif token is None:
            raise Unauthenticated("authentication needs a person's key (--key) or an agent's token")
        call.require_agent(state)
        return call

    def has_metrics_token(self, headers: Headers) -> bool:
        expected, actual = self._metrics_token, _get_bearer_token(headers)
        return bool(expected and actual and hmac.compare_digest(expected.encode(), actual.encode()))


Authenticator = LocalAuthenticator | NetworkAuthenticator
