"""The HTTP server of a witness: add a checkpoint, and get the latest one."""

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from attestory.anchors.witness import Witness
from attestory.anchors.witness_client import MAX_MESSAGE_BYTES


def create_witness_server(witness: Witness) -> uvicorn.Server:
    """Return a server for `witness`, which the caller runs on a listening socket."""

    async def add_checkpoint(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_MESSAGE_BYTES:
                return Response("too long\n", 413, media_type="text/plain")
        status, text = await run_in_threadpool(witness.add_checkpoint, body)
        content_type = "text/x.tlog.size" if status == 409 else "text/plain; charset=utf-8"
        return Response(text, status, {"Content-Type": content_type})

    def get_checkpoint(request: Request) -> Response:
        note = witness.read_latest_checkpoint(request.path_params["origin"][:64])
        return Response(note or "none\n", 200 if note else 404, media_type="text/plain")

    routes = [
        Route("/add-checkpoint", add_checkpoint, methods=["POST"]),
        Route("/{origin}/checkpoint", get_checkpoint),
    ]
    app = Starlette(routes=routes)
    return uvicorn.Server(
        uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
    )
