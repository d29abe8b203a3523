"""Proxy an MCP server: decide each tool call at the gate, and add the memory tools."""

import logging
from collections.abc import Callable

from attestory.cancellation import client_cancellation
from attestory.client.flow import Step, run_flow
from attestory.client.outcome_delivery import deliver_outcome
from attestory.errors import AttestoryError, Unavailable, describe_exception
from attestory.integrations.gate_client import GateClient, JsonObject, format_failure_denial
from attestory.integrations.mcp.catalog import ToolCatalog
from attestory.integrations.mcp.continuations import Continuations, Permit
from attestory.integrations.mcp.memory_tools import (
    MEMORY_TOOLS,
    MemoryTools,
    build_text_result,
    build_tool_definitions,
)
from attestory.integrations.mcp.request import build_request
from attestory.integrations.mcp.router import INVALID_PARAMS, MessageRouter
from attestory.integrations.mcp.stdio import MessageStream, ServerProcess
from attestory.integrations.path_classifier import PathClassifier

log = logging.getLogger("attestory")

MEMORY_TOOL_PREFIX = "attestory_"
"""Added to the name of a memory tool if the server has a tool with the same name."""

_CALL_PARAMETERS = {"name", "arguments", "_meta", "task", "inputResponses", "requestState"}


class McpProxy:
    def __init__(
        self,
        client: MessageStream,
        server: ServerProcess,
        name: str,
        gate_client: GateClient,
        classifier: PathClassifier,
        memory_tools: MemoryTools | None,
        is_permit_current: Callable[[str], bool],
    ) -> None:
        self._client, self._server_name = client, name
        self._gate_client, self._classifier, self._memory = gate_client, classifier, memory_tools
        self._is_permit_current = is_permit_current
        self._catalog, self._continuations = ToolCatalog(), Continuations()
        handlers = {"tools/call": self._handle_tool_call, "tools/list": self._handle_list_tools}
        self._router = MessageRouter(client, server, handlers, self._catalog.observe_message)

    def run_until_closed(self) -> int:
        """Run until the client or the server closes, and return the server's exit code."""
        return self._router.run_until_closed()

    def _handle_list_tools(self, message: JsonObject) -> None:
        if not (response := self._router.send_request(message)):
            return
        page = response.get("result") or {}
        self._catalog.invalidate_cache()
        if "tools" in page and not page.get("nextCursor"):
            page["tools"] += self._list_memory_tools(message.get("params") or {})
        self._client.send(response)

    def _list_memory_tools(self, params: JsonObject) -> list[JsonObject]:
        """Return the memory tools' definitions, or none if the workspace has no schema."""
        try:
            schemas = self._memory.list_schemas() if self._memory else []
        except AttestoryError as error:
            log.warning("the memory tools are unavailable: %s", error)
            return []
        if not schemas:
            return []
        server_tools = self._catalog.fetch_tools(self._router, params)
        return [
            tool | {"name": MEMORY_TOOL_PREFIX * (tool["name"] in server_tools) + tool["name"]}
            for tool in build_tool_definitions(schemas)
        ]

    def _handle_tool_call(self, message: JsonObject) -> None:
        message_id = message["id"]
        call = {k: v for k, v in (message.get("params") or {}).items() if k in _CALL_PARAMETERS}
        name, arguments = call.get("name"), call.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            return self._router.send_error(
                message_id, INVALID_PARAMS, "name must be a string, and arguments an object"
            )
        tools = self._catalog.fetch_tools(self._router, call)
        if (
            self._memory
            and name not in tools
            and name.removeprefix(MEMORY_TOOL_PREFIX) in MEMORY_TOOLS
        ):
            return self._router.send_result(
                message_id,
                self._memory.call_tool(name.removeprefix(MEMORY_TOOL_PREFIX), arguments or {}),
            )
        try:
            request = build_request(self._server_name, call, tools.get(name, {}), self._classifier)
            permit, denial_message = self._resume_call(request, call), None
            if permit is None:
                permit = Permit(request["request_id"])
                # A cancelled call is withdrawn from the gate's queue, and spends no approval.
                with client_cancellation.set(self._router.get_cancellation(message_id)):
                    denial_message = self._gate_client.decide_call(
                        request, lambda: self._router.can_wait(message_id)
                    )
        except Exception as error:
            permit, denial_message = Permit(""), format_failure_denial(describe_exception(error))
        if denial_message:
            return self._router.send_result(
                message_id, build_text_result(denial_message, is_error=True)
            )
        return self._forward_call(message | {"params": call}, request, permit)

    def _resume_call(self, request: JsonObject, call: JsonObject) -> Permit | None:
        """Return the permit of the call that `call` continues, once the new round is logged."""
        permit = self._continuations.take_permit(request, call)
        if permit is None or not self._is_permit_current(permit.request_id):
            return None
        # Only their names: the gate cannot apply the policy's `secrets` to values in a detail.
        names = ", ".join(call.get("inputResponses") or ()) or "none"
        detail = f"round {permit.round_number}, answers: {names}"
        self._gate_client.report_outcome(permit.request_id, "started", detail)
        return permit

    def _forward_call(self, message: JsonObject, request: JsonObject, permit: Permit) -> None:
        """The client does not wait for a final outcome's commit. `run` does, before it returns."""
        inputs = [message["params"].get(name) for name in ("arguments", "inputResponses")]

        def report_outcome(status: str, detail: str) -> None:
            arguments = (permit.request_id, status, detail, inputs)
            send = Step(self._gate_client.report_outcome, arguments=arguments)
            run_flow(deliver_outcome(permit.request_id, send))

        try:
            response = self._router.send_request(message)
        except Unavailable as error:
            report_outcome("unknown", str(error))
            raise
        status, detail = _classify_outcome(response)
        if response and status == "needs_input":  # logged first, so that the rounds are in order
            report_outcome(status, f"round {permit.round_number}")
            self._continuations.add_continuation(request, permit, response["result"])
            return self._client.send(response)
        if response:
            self._client.send(response)
        return report_outcome(status, detail)


def _classify_outcome(response: JsonObject | None) -> tuple[str, str]:
    match response:
        case None:
            return "not_run", ""
        case {"error": {"message": str(error_message)}}:
            return "failed", error_message
        case {"result": {"isError": True, "content": [{"text": str(error_message)}, *_]}}:
            return "failed", error_message
        case {"error": _} | {"result": {"isError": True}}:
            return "failed", ""
        case {"result": {"resultType": "input_required"}}:
            return "needs_input", ""
        case {"result": {"task": _} | {"resultType": "task"}}:
            return "started", ""
        case {"result": _}:
            return "succeeded", ""
    return "cancelled", ""
