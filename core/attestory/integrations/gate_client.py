"""Submit one tool call to the gate, wait on its hold, explain a denial and report the outcome."""

import json
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

lazy from msgspec import to_builtins

from attestory.client.flow import Step, run_flow
from attestory.client.hold_wait import await_verdict
from attestory.errors import BadInput
lazy from attestory.masking.text import mask_text
lazy from attestory.masking.values import truncate_at_secret
lazy from attestory.operations import OPERATIONS
lazy from attestory.workspace import Workspace

JsonObject = dict[str, Any]
OperationCaller = Callable[[str, JsonObject], Any]
"""Performs an operation, by its name, as the agent. Arguments and result are plain JSON values."""

DEFAULT_WAIT_SECONDS = 45
"""Many hosts time out a call after a minute."""
MAX_WAIT_SECONDS = 3600

_MAX_POLL_SECONDS = 1
_STARTER_DENIAL_MESSAGES = {
    "GATE_PROTECTED": "It reaches Attestory's own keys, state or commands, which only people use. "
    "If it searches a directory that contains them, name a narrower one.",
    "HOST_SETTINGS_PROTECTED": "It could change the agent's own settings, which only people do.",
}


def read_token(file: str | None) -> str:
    try:
        file_content = Path(file).expanduser().read_text("utf-8-sig") if file else None
    except UnicodeDecodeError:  # which would quote the token
        raise BadInput(f"{file}: it is not UTF-8; save it as UTF-8") from None
    token = (
        os.environ.get("ATTESTORY_TOKEN", "") if file_content is None else file_content
    ).strip()
    if not token:
        raise BadInput("there is no agent's token; run `install`, or give --token-file FILE")
    return token


def open_as_agent(location: str | None, token: str) -> Workspace:
    """Open the workspace with `token` only. The user's key would widen the agent's read access."""
    return Workspace.open(location, token=token).acting_as(token=token)


def create_workspace_caller(workspace: Workspace) -> OperationCaller:
    return lambda name, arguments: to_builtins(workspace.call(OPERATIONS[name], **arguments))


def format_failure_denial(problem: object) -> str:
    return f"Attestory could not decide this call, so it is denied: {problem}. Tell the user."


class GateClient:
    def __init__(
        self, call_operation: OperationCaller, location: str | None, token: str, wait_seconds: float
    ) -> None:
        self._call_operation, self._location, self._token, self._wait_seconds = (
            call_operation,
            location,
            token,
            wait_seconds,
        )

    def decide_call(
        self, request: JsonObject, should_wait: Callable[[], bool] = lambda: True
    ) -> str | None:
        """Return None for a permit, else the denial message for the agent. A failure raises.

        `should_wait` is polled while the call is held, and returns whether its caller is still
        connected.
        """
        # JavaScript can split a surrogate pair, which leaves a lone surrogate.
        text = json.dumps(request, ensure_ascii=False).encode(errors="replace").decode()

        def request_verdict() -> SimpleNamespace:
            return SimpleNamespace(self._call_operation("decide", {"requests": [text]})[0])

        def poll_hold(hold: int, seconds: float) -> SimpleNamespace:
            arguments = {"hold": hold, "seconds": seconds}
            return SimpleNamespace(self._call_operation("await_hold", arguments))

        verdict = run_flow(
            await_verdict(
                Step(request_verdict),
                lambda *arguments: Step(poll_hold, arguments=arguments),
                SimpleNamespace,
                self._wait_seconds,
                _MAX_POLL_SECONDS,
                should_wait,
            )
        )
        return None if verdict.decision == "PERMIT" else self._explain_verdict(vars(verdict))

    def _explain_verdict(self, verdict: JsonObject) -> str:
        reason, hold = verdict["reason"], verdict.get("hold")
        if verdict["decision"] == "HOLD":
            workspace_option = f" -w {shlex.quote(self._location)}" if self._location else ""
            return (
                f"Attestory is holding this call for a person's approval ({reason}, hold {hold}), "
                "and it has not run. Ask the user to review it in their own terminal, with "
                f"`attestory approve {hold} --reason TEXT{workspace_option}`. Once it "
                "is approved, retry exactly the same call. Do not try another way to do it."
            )
        explanation = _STARTER_DENIAL_MESSAGES.get(reason.partition(":")[0]) or verdict.get(
            "detail"
        )
        entry_suffix = f", entry {verdict['seq']}" if verdict.get("seq") is not None else ""
        return f"Attestory denied this call ({reason}{entry_suffix}): {explanation}"

    def report_outcome(
        self, request_id: str, status: str, error: str = "", arguments: object = None
    ) -> None:
        """Log the outcome. Only the first line of `error` is logged, as output may
        contain secrets.
        """
        line = error.strip()[:2000].partition("\n")[0].encode(errors="replace").decode()
        detail = line and mask_text(truncate_at_secret(line, arguments))[:200]
        self._call_operation(
            "outcome", {"request_id": request_id, "status": status, "detail": detail or None}
        )
