"""Summarize a request in one line. The summary is agent-supplied text."""

import json
import re
from typing import Any

import msgspec

from attestory.ledger.hash_chain import DECODE_ERRORS
from attestory.masking.names import MCP_ARGUMENT_PREFIX
from attestory.policy.policy import CompiledPolicy

_MAX_TEXT_LENGTH = 120
_TOOL_TARGET_FIELDS = ("command", "path", "url")
_HEADER_FIELDS = ("request_id", "action", "agent_id", "tenant", "mandate_id", "mandate")
_TOOL_METADATA_FIELDS = ("effects", "tool", "read_only", "destructive", "cwd", "session_id")
_UNQUOTED_PATTERN = re.compile(r"[\w./:@+-]+")


def list_policy_fields(policy: CompiledPolicy | None, request: dict[str, Any]) -> list[str]:
    """Return the fields of `request` that `policy` reads.

    They are displayed first, so that long free text cannot push them out of view.
    """
    action = request.get("action")
    if policy is None or not isinstance(action, str):
        return []
    return [name for name in policy.get_spec(action).read_fields if name in request]


def summarize_request(policy: CompiledPolicy | None, request: bytes | msgspec.Raw) -> str | None:
    """Summarize a logged `request`. Return None unless it is a JSON object with an `action`."""
    try:
        fields = msgspec.json.decode(request)
    except DECODE_ERRORS:
        return None
    return (
        summarize_fields(policy, fields)
        if isinstance(fields, dict) and "action" in fields
        else None
    )


def summarize_fields(policy: CompiledPolicy | None, fields: dict[str, Any]) -> str | None:
    """Return a tool call's command, path or URL, or else the fields. Truncation is marked."""
    policy_fields = list_policy_fields(policy, fields)
    is_tool_call = "effects" in policy_fields  # set by the policy, not by the agent
    targets = [fields[name] for name in _TOOL_TARGET_FIELDS if name in policy_fields]
    if is_tool_call and len(targets) == 1:
        return truncate_text(str(targets[0])) or None
    hidden = {*_HEADER_FIELDS, *(_TOOL_METADATA_FIELDS if is_tool_call else ())}
    if type(fields.get("amount_cents")) is int:
        hidden |= {"amount_cents", "currency"}
    policy_parts = [
        truncate_text(_format_field(name, fields[name]))
        for name in policy_fields
        if name not in hidden
    ]
    hidden.update(policy_fields)
    other_text = " ".join(
        _format_field(name, value) for name, value in fields.items() if name not in hidden
    )
    return " ".join([*policy_parts, truncate_text(other_text)]).strip() or None


def _format_field(name: str, value: Any) -> str:
    """Format `name=value`, quoted where needed so that a value cannot imitate another field."""
    return "=".join(
        part
        if isinstance(part, str) and _UNQUOTED_PATTERN.fullmatch(part)
        else json.dumps(part, ensure_ascii=False)
        for part in (name.removeprefix(MCP_ARGUMENT_PREFIX), value)
    )


def truncate_text(text: str) -> str:
    omitted_count = len(text) - _MAX_TEXT_LENGTH
    return f"{text[:_MAX_TEXT_LENGTH]}… [{omitted_count:,} more]" if omitted_count > 0 else text
