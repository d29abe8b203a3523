"""A record of each permitted call until its outcome, to compare what ran with what was permitted.

A record holds the request id and a keyed digest of each argument, and no argument's value.
"""

import hmac
import json
import os
import time
from contextlib import suppress

from attestory.errors import NotFound
from attestory.integrations.claude_code.request import (
    COSMETIC_ARGUMENTS,
    FILE_TOOLS,
    SHELL_TOOLS,
    get_string_field,
)
from attestory.integrations.claude_code.tools import INTERACTIVE_TOOLS
from attestory.integrations.gate_client import JsonObject
from attestory.paths import get_state_directory

RETENTION_SECONDS = 30 * 24 * 3600
"""A call that is refused at Claude Code's own prompt has no outcome, and leaves its record."""


def generate_request_id(tool_use_id: str) -> str:
    """The gate permits a request id once, so each further call with `tool_use_id` has a suffix."""
    return f"{tool_use_id}.{os.urandom(6).hex()}"


class CallRecord:
    def __init__(self, event: JsonObject, token: str) -> None:
        self._event, self._key = event, token.encode()
        self._tool_use_id = get_string_field(event, "tool_use_id", os.urandom(12).hex())
        self._file = get_state_directory() / "hook-calls" / self._compute_digest(self._tool_use_id)

    def choose_request_id(self) -> str:
        """A deferred call comes again with the same `tool_use_id`, before any outcome."""
        return generate_request_id(self._tool_use_id) if self._file.exists() else self._tool_use_id

    def save_permit(self, request_id: str) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file.write_text(json.dumps([request_id, self._digest_arguments()]))

    def compare_with_permit(self) -> tuple[str, list[str]]:
        """Return the permit's request id, and the names of the arguments that differ from it."""
        try:
            request_id, permitted = json.loads(self._file.read_text())
        except FileNotFoundError:
            raise NotFound(f"no permit is on record for tool_use_id {self._tool_use_id}") from None
        actual = self._digest_arguments()
        return request_id, sorted(
            n for n in permitted | actual if permitted.get(n) != actual.get(n)
        )

    def delete_record(self) -> None:
        """One call in 256 also deletes the expired records."""
        self._file.unlink(missing_ok=True)
        if self._file.name.startswith("00"):
            for file in self._file.parent.iterdir():
                with suppress(FileNotFoundError):
                    if file.stat().st_mtime < time.time() - RETENTION_SECONDS:
                        file.unlink()

    def _digest_arguments(self) -> dict[str, str]:
        """Claude Code may fill in a default of false, or make a path absolute, between events."""
        tool, tool_input = get_string_field(self._event, "tool_name"), self._event.get("tool_input")
        is_compared = isinstance(tool_input, dict) and tool not in INTERACTIVE_TOOLS
        arguments = dict(tool_input or {}) if is_compared else {}
        for name in COSMETIC_ARGUMENTS if tool in SHELL_TOOLS else ():
            arguments.pop(name, None)
        if tool in FILE_TOOLS and isinstance(
            path := arguments.get(name := FILE_TOOLS[tool][0]), str
        ):
            cwd = get_string_field(self._event, "cwd", ".")
            arguments[name] = os.path.abspath(os.path.join(cwd, os.path.expanduser(path)))  # noqa: PTH100, PTH111, PTH118
        return {"tool_name": tool} | {
            f"tool_input.{name}": self._compute_digest(value)
            for name, value in arguments.items()
            if value is not None and (value is not False or tool.startswith("mcp__"))
        }

    def _compute_digest(self, value: object) -> str:
        return hmac.digest(self._key, json.dumps(value, sort_keys=True).encode(), "sha256").hex()
