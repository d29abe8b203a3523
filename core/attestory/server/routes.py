"""The routes that are not operations: health, readiness, metrics, OpenAPI and SPARQL."""

import time
from http import HTTPStatus

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from attestory.errors import AttestoryError, Unavailable
from attestory.operations.access import Access, CallContext
from attestory.protocol import HELLO_PATH
from attestory.server import sparql_endpoint
from attestory.server.authentication import Authenticator
from attestory.server.responses import Failure, Hello
lazy from attestory.server.metrics import CONTENT_TYPE, render_metrics
lazy from attestory.server.openapi import build_openapi_document


def _build_json_response(content: object, status: int = 200) -> Response:
    challenge = {"www-authenticate": "Bearer"} if status == 401 else None
    return Response(msgspec.json.encode(content), status, challenge, "application/json")


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: operations take POST, and /openapi.json lists them"
        name = HTTPStatus(error.status_code).phrase.replace(" ", "")
        return _build_json_response(Failure(name, message), error.status_code)
    assert isinstance(error, AttestoryError)
    return _build_json_response(Failure(type(error).__name__, str(error)), error.status)


def create_routes_app(authenticator: Authenticator) -> Starlette:
    engine = authenticator.engine

    async def authenticate_caller(request: Request) -> CallContext:
        return await authenticator.authenticate_request(request.headers)

    async def get_health(request: Request) -> Response:
        return _build_json_response({"alive": True})

    async def get_readiness(request: Request) -> Response:
        try:
            is_ready = engine.is_open and engine.snapshot.get_write_error() is None
        except AttestoryError:
            is_ready = False
        if not is_ready or engine.stopping.is_set():
            raise Unavailable("the server cannot decide now; run `attestory status` for the cause")
        return _build_json_response({"ready": True})

    async def get_hello(request: Request) -> Response:
        head = (
            engine.snapshot if engine.is_open else await run_in_threadpool(lambda: engine.snapshot)
        )
        return _build_json_response(Hello(head.state.genesis_hash, int(time.time())))

    async def get_openapi(request: Request) -> Response:

        return Response(build_openapi_document(), media_type="application/json")

    async def get_metrics(request: Request) -> Response:

        if not authenticator.has_metrics_token(request.headers):
            await run_in_threadpool(
                Access.READER_OF_ALL.check_caller, await authenticate_caller(request)
            )
        return Response(await run_in_threadpool(render_metrics, engine), media_type=CONTENT_TYPE)

    app = Starlette(
        routes=[
            Route("/healthz", get_health),
            Route("/readyz", get_readiness),
            Route(HELLO_PATH, get_hello),
            Route("/openapi.json", get_openapi),
            Route("/metrics", get_metrics),
            *sparql_endpoint.create_routes(authenticate_caller),
        ],
        exception_handlers={AttestoryError: _handle_error, HTTPException: _handle_error},
    )
    app.router.redirect_slashes = False  # `curl --fail` treats a redirect as success
    return app
