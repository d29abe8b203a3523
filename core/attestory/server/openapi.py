"""The OpenAPI document, derived from the operations' definitions."""

from functools import cache
from typing import Any

import msgspec

from attestory.gate.decision import Verdict
from attestory.operations import OPERATIONS
from attestory.operations.access import Access
from attestory.protocol import ACTIONS_PATH, HELLO_PATH, get_operation_path
from attestory.server.responses import Failure, Hello
from attestory.version import __version__

Json = dict[str, Any]

_REQUEST_SCHEMA = {
    "type": "object",
    "required": ["request_id", "action"],
    "properties": {name: {"type": "string"} for name in ("request_id", "action", "mandate_id")},
    "additionalProperties": True,
}
_VERDICT_DESCRIPTIONS = {
    "200": "PERMIT: act, once.",
    "401": "DENY: the credential is unknown.",
    "403": "DENY.",
    "409": "HOLD: wait with await_hold, then send the same request again.",
}


def _describe_content(schema: Json, description: str) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _describe_post(name: str, description: str, body: Json, responses: Json) -> Json:
    return {
        "post": {
            "operationId": name,
            "summary": description.partition("\n")[0],
            "description": description,
            "requestBody": _describe_content(body, "The arguments.") | {"required": True},
            "responses": responses,
        }
    }


def _describe_get(
    name: str, description: str, response: Json | None = None, *, public: bool = True
) -> Json:
    operation = {
        "operationId": name,
        "summary": description,
        "responses": {"200": response or {"description": description}},
    }
    return {"get": operation | ({"security": []} if public else {})}


# msgspec names classes that share a name by their modules. The published names must not move.
_PUBLISHED_SCHEMA_NAMES = {
    b"attestory.bundles.model.Manifest": b"attestory.audit.bundle.contents.Manifest",
    b"attestory.queries.proposals.Change": b"attestory.audit.proposals.Change",
    b"attestory.queries.replay.Change": b"attestory.audit.replay.Change",
}


@cache
def build_openapi_document() -> bytes:
    operations = [
        operation for operation in OPERATIONS.values() if operation.access is not Access.LOCAL
    ]
    types = [
        Failure,
        Verdict,
        Hello,
        *(t for operation in operations for t in (operation.input_type, operation.output_type)),
    ]
    (failure, verdict, hello, *schemas), components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    error_responses = {"default": _describe_content(failure, "No result. Do not act.")}
    verdicts = {
        status: _describe_content(verdict, text) for status, text in _VERDICT_DESCRIPTIONS.items()
    }
    paths = {
        ACTIONS_PATH: _describe_post(
            "act",
            "Decide one request. Only a permit is a 2xx.",
            _REQUEST_SCHEMA,
            verdicts | error_responses,
        ),
        HELLO_PATH: _describe_get(
            "hello",
            "The ledger ID and time for a sign-in.",
            _describe_content(hello, "The ledger and time."),
        ),
        "/healthz": _describe_get("health", "Liveness check."),
        "/readyz": _describe_get("ready", "Readiness check: 503 unless the server can decide."),
        "/metrics": _describe_get("metrics", "Prometheus metrics.", public=False),
    }
    for operation, input_schema, output_schema in zip(
        operations, schemas[::2], schemas[1::2], strict=True
    ):
        description = f"{operation.__doc__}\n\nIt needs {operation.access.value}."
        responses = {"200": _describe_content(output_schema, "The result.")} | error_responses
        paths[get_operation_path(operation.name)] = _describe_post(
            operation.name, description, input_schema, responses
        )
    bearer = {"type": "http", "scheme": "bearer", "description": "A token, a JWT or a sign-in."}
    document = msgspec.json.encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "Attestory", "version": __version__},
            "security": [{"bearer": []}],
            "paths": paths,
            "components": {"schemas": components, "securitySchemes": {"bearer": bearer}},
        }
    )
    for name, published_name in _PUBLISHED_SCHEMA_NAMES.items():
        document = document.replace(name, published_name)
    return document
