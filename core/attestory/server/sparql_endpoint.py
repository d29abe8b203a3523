"""A read-only SPARQL 1.1 Protocol endpoint."""

import re
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import parse_qs, parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from attestory.errors import AttestoryError, BadInput, NotAllowed
from attestory.graph import store_pool
from attestory.graph.answer import Answer
from attestory.graph.sandbox import DEFAULT_TIMEOUT_SECONDS, MAX_QUERY_LENGTH, Query
from attestory.graph.scope import GraphScope
from attestory.operations.access import Access, CallContext

PATH = "/sparql"

_CSV_MEDIA_TYPE = "text/csv"
# TSV is not offered: it has no escape that stops a spreadsheet evaluating a cell as a formula.
_TABLE_MEDIA_TYPES = (
    "application/sparql-results+json",
    "application/sparql-results+xml",
    _CSV_MEDIA_TYPE,
)
_GRAPH_MEDIA_TYPES = (
    "text/turtle",
    "application/n-triples",
    "application/ld+json",
    "application/rdf+xml",
)

Parameters = dict[str, list[str]]


def create_routes(authenticate: Callable[[Request], Awaitable[CallContext]]) -> list[Route]:
    async def handle_query(request: Request) -> Response:
        try:
            call = await authenticate(request)
            await run_in_threadpool(Access.READER.check_caller, call)
            parameters, accept = await _read_parameters(request), request.headers.get("accept", "")
            return await run_in_threadpool(
                call.engine.read_consistently, lambda: _execute_query(call, parameters, accept)
            )
        except AttestoryError as error:
            return PlainTextResponse(f"{error}\n", error.status)

    return [Route(PATH, handle_query, methods=["GET", "POST"])]


async def _read_parameters(request: Request) -> Parameters:
    media_type, body = (
        request.headers.get("content-type", "").partition(";")[0].strip().lower(),
        b"",
    )
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > 4 * MAX_QUERY_LENGTH:
                raise BadInput(f"a query may have at most {MAX_QUERY_LENGTH:,} characters")
        is_form = media_type == "application/x-www-form-urlencoded"
        pairs = request.scope["query_string"] + b"&" + (body if is_form else b"")
        parameters = parse_qs(pairs.decode(), errors="strict")
        raw_parameters = dict(parse_qsl(pairs.decode(), keep_blank_values=True))
        if media_type == "application/sparql-query":
            parameters.setdefault("query", []).append(body.decode())
    except UnicodeError, ClientDisconnect:
        raise BadInput("the request body is incomplete or not UTF-8") from None
    if "update" in parameters or media_type == "application/sparql-update":
        raise NotAllowed("the graph is read-only")
    # Unknown parameters are ignored, but a misspelt as-of would silently return current data.
    for name in raw_parameters:
        if re.fullmatch("as.?of", name, re.IGNORECASE) and not (
            name == "as-of" and raw_parameters[name]
        ):
            raise BadInput("to query a past state, use as-of=TIME or as-of=@SEQ")
    return parameters


def _get_single_value(parameters: Parameters, name: str, default: str = "") -> str:
    value, *others = parameters.get(name, [default])
    if others:
        raise BadInput(f"the parameter {name} must occur only once")
    return value


def _negotiate_media_type(accept: str, offered: Sequence[str]) -> str:
    """Return the type in `offered` that `accept` prefers, or the first if it names none."""
    weights = {}
    for media_range in accept.lower().split(","):
        weight = re.search(r";\s*q=([01](?:\.[0-9]*)?)", media_range)
        weights[media_range.partition(";")[0].strip()] = float(weight[1]) if weight else 1
    wildcard_weight = weights.get("*/*", 0) * 0.999  # a type that is named wins a tie
    return max(offered, key=lambda media_type: weights.get(media_type, wildcard_weight))


def _execute_query(call: CallContext, parameters: Parameters, accept: str) -> Response:
    table_media_type, enriched = (
        _negotiate_media_type(accept, _TABLE_MEDIA_TYPES),
        _get_single_value(parameters, "enriched", "false"),
    )
    timeout_text = _get_single_value(parameters, "seconds", str(DEFAULT_TIMEOUT_SECONDS))
    if enriched not in ("true", "false") or not re.fullmatch(r"[0-9]+(\.[0-9]+)?", timeout_text):
        raise BadInput("enriched must be true or false, and seconds must be a number")
    query = Query(
        _get_single_value(parameters, "query"),
        float(timeout_text),
        table_media=None if table_media_type == _CSV_MEDIA_TYPE else table_media_type,
        graph_media=_negotiate_media_type(accept, _GRAPH_MEDIA_TYPES),
        default_graphs=tuple(parameters.get("default-graph-uri", ())),
        named_graphs=tuple(parameters.get("named-graph-uri", ())),
    )
    context = call.create_read_context(_get_single_value(parameters, "as-of") or None)
    scope = GraphScope(context, _get_single_value(parameters, "filter"), enriched == "true")
    media_type, content = store_pool.run_sparql(scope, query)
    if not media_type:
        media_type, content = (
            _CSV_MEDIA_TYPE,
            Answer.from_json_lines(context.moment, scope.ledger, content).to_csv().encode(),
        )
    headers = {
        "attestory-as-of": f"@{context.moment.seq}",
        "attestory-trust": context.moment.trust,
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
    }
    return Response(content, headers=headers, media_type=media_type)
