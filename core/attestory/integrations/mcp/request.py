"""Build the gate request for an MCP tool call. Arguments are prefixed, so none shadows a field."""

import os
import re
from pathlib import PurePath
from uuid import uuid4

from attestory.errors import BadInput
from attestory.integrations.gate_client import JsonObject
from attestory.integrations.path_classifier import PathClassifier
from attestory.masking.names import MCP_ARGUMENT_PREFIX

_LAUNCHER_WORD = re.compile(
    r"-.*|python[\d.]*|npx|uvx|uv|node|deno|bunx?|pipx|pnpm|dlx|docker|run|env"
)


def derive_server_name(command: list[str], explicit_name: str | None = None) -> str:
    """Return `explicit_name`, or a name from `command`: `npx -y @acme/files /data` is `files`."""
    if explicit_name is not None:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", explicit_name, re.ASCII):
            raise BadInput("--name takes up to 64 letters, digits, dashes and underscores")
        return explicit_name
    names = (PurePath(word).name for word in command if "=" not in word)
    name = next((name for name in names if not _LAUNCHER_WORD.fullmatch(name)), "")
    stem = re.sub(r"[@:].*|\.(py|[mc]?js|ts|sh)$", "", name)
    return re.sub(r"[^A-Za-z0-9_]+", "-", stem).strip("-_")[:64] or "server"


def _check_argument_names(arguments: JsonObject, tool: JsonObject) -> None:
    """A server that ignores case, as Go's do, could use `Path` where a rule has read `path`."""
    spellings: dict[str, str] = {}
    for name in arguments:
        first_spelling = spellings.setdefault(name.casefold(), name)
        if first_spelling != name and {name, first_spelling} - {
            *tool.get("inputSchema", {}).get("properties", ())
        }:
            raise BadInput(f"the arguments {first_spelling} and {name} differ only in case")


def _get_form_answers(call: JsonObject) -> list[object]:
    """Return the answers to elicitations, which a tool may use as it does its arguments."""
    responses = call.get("inputResponses")
    results = responses.values() if isinstance(responses, dict) else ()
    return [r.get("content") for r in results if isinstance(r, dict) and "action" in r]


def build_request(
    server: str, call: JsonObject, tool: JsonObject, classifier: PathClassifier
) -> JsonObject:
    """`tool` is the server's definition. Without annotations, the tool counts as destructive."""
    annotations, arguments = tool.get("annotations") or {}, call.get("arguments") or {}
    _check_argument_names(arguments, tool)
    is_read_only = annotations.get("readOnlyHint") is True
    effects = classifier.classify_arguments(
        [arguments, _get_form_answers(call)], os.curdir, is_read_only=is_read_only
    )
    request = {
        "request_id": f"mcp-{uuid4().hex}",
        "action": f"mcp.{server}.{call['name']}",
        "tool": call["name"],
        "read_only": is_read_only,
        "destructive": not is_read_only and annotations.get("destructiveHint") is not False,
        "effects": sorted(effects),
    }
    # Cedar has no null, and a tool treats it as an omitted argument.
    if null_names := sorted(name for name, value in arguments.items() if value is None):
        request["null_arguments"] = null_names
    request |= {MCP_ARGUMENT_PREFIX + k: v for k, v in arguments.items() if v is not None}
    if call.get("inputResponses"):
        request["input_responses"] = call["inputResponses"]
    return request
