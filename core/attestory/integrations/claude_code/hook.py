"""The hook's entry point, which handles one Claude Code event.

The host runs the tool if its hook crashes or times out. So every exit other than a permit is a
denial: an error, a signal, and the hook's own timeout, which is shorter than the host's.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from attestory.errors import BadInput, describe_exception
from attestory.integrations.claude_code.call_records import CallRecord, generate_request_id
from attestory.integrations.claude_code.connection import create_caller
from attestory.integrations.claude_code.request import build_request
from attestory.integrations.gate_client import (
    DEFAULT_WAIT_SECONDS,
    MAX_WAIT_SECONDS,
    GateClient,
    JsonObject,
    format_failure_denial,
    read_token,
)
from attestory.paths import get_default_workspace

PRE_TOOL_EVENT = "PreToolUse"
PRE_SKILL_COMMAND_EVENT = "PreSkillShellCommand"
"""A shell command in a skill's text. No outcome follows it."""
POST_TOOL_EVENTS = {"PostToolUse": "succeeded", "PostToolUseFailure": "failed"}
TIMEOUT_SECONDS = 10
"""Excludes the time spent waiting on a hold."""
EXIT_BLOCK, EXIT_WARNING = 2, 1

_EVENTS = (PRE_TOOL_EVENT, PRE_SKILL_COMMAND_EVENT, *POST_TOOL_EVENTS)
_OPTIONS = ("--workspace", "--token-file", "--wait")
_TERMINATING_SIGNALS = (
    signal.SIGALRM,
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGQUIT,
)


class _HookInvocation:
    def __init__(self) -> None:
        self.event_name, self._is_held = PRE_TOOL_EVENT, False

    def handle_event(self, arguments: list[str]) -> str | None:
        event = _read_event()
        self.event_name = event["hook_event_name"]
        options = parse_options(arguments)
        location, token_file = options.get("--workspace"), options.get("--token-file")
        token, wait_seconds = (
            read_token(token_file),
            _parse_wait_seconds(options.get("--wait", DEFAULT_WAIT_SECONDS)),
        )
        gate_client = GateClient(create_caller(location, token), location, token, wait_seconds)
        record = CallRecord(event, token)
        if self.event_name in POST_TOOL_EVENTS:
            _report_outcome(event, record, gate_client)
            return None

        def extend_timeout() -> bool:
            if not self._is_held:
                self._is_held = True
                remaining_seconds, _ = signal.getitimer(signal.ITIMER_REAL)
                signal.setitimer(signal.ITIMER_REAL, remaining_seconds + wait_seconds)
            return True

        request = build_request(event, [location or get_default_workspace(), token_file])
        if self.event_name == PRE_SKILL_COMMAND_EVENT:
            request["request_id"] = generate_request_id(request["request_id"])
            return gate_client.decide_call(request, extend_timeout)
        request["request_id"] = record.choose_request_id()
        if not (denial_message := gate_client.decide_call(request, extend_timeout)):
            record.save_permit(request["request_id"])
        return denial_message

    def exit_with_error(self, problem: object) -> NoReturn:
        if self.event_name in POST_TOOL_EVENTS:
            _exit_process(EXIT_WARNING, f"Attestory did not log this call's outcome: {problem}")
        _exit_with_denial(self.event_name, format_failure_denial(problem))

    def handle_signal(self, signal_number: int, _: object) -> NoReturn:
        is_timeout = signal_number == signal.SIGALRM
        self.exit_with_error(
            "no answer came in time"
            if is_timeout
            else f"it got {signal.Signals(signal_number).name}"
        )


def _report_outcome(event: JsonObject, record: CallRecord, gate_client: GateClient) -> None:
    status = (
        "interrupted" if event.get("is_interrupt") else POST_TOOL_EVENTS[event["hook_event_name"]]
    )
    detail = str(event.get("error") or "")
    request_id, changed_names = record.compare_with_permit()
    if changed_names:
        detail = f"the call {status}, but differs from its permit in {', '.join(changed_names)}"
        status = "mismatched"
    gate_client.report_outcome(request_id, status, detail, event.get("tool_input"))
    record.delete_record()
    if changed_names:
        _exit_process(EXIT_WARNING, f"Attestory logged a mismatch: {detail}")


def main(arguments: list[str]) -> NoReturn:
    invocation = _HookInvocation()
    try:
        for signal_number in _TERMINATING_SIGNALS:
            signal.signal(signal_number, invocation.handle_signal)
        signal.setitimer(signal.ITIMER_REAL, TIMEOUT_SECONDS)
        denial_message = invocation.handle_event(arguments)
    except BaseException as error:
        invocation.exit_with_error(describe_exception(error))
    if denial_message:
        _exit_with_denial(invocation.event_name, denial_message)
    os._exit(0)  # printing "allow" would disable the host's own prompts


def parse_options(arguments: list[str]) -> dict[str, str]:
    options, words = {}, iter(arguments)
    for word in words:
        name, _, value = word.partition("=")
        name = "--workspace" if name == "-w" else name
        if name not in _OPTIONS or not (value := value or next(words, "")):
            raise BadInput(f"`hook` takes {', '.join(_OPTIONS)}, each with a value, and not {word}")
        options[name] = value
    return options


def _parse_wait_seconds(value: str | int) -> float:
    with suppress(ValueError):
        if 0 <= float(value) <= MAX_WAIT_SECONDS:
            return float(value)
    raise BadInput(f"--wait takes seconds, from 0 to {MAX_WAIT_SECONDS}")


def _read_event() -> JsonObject:
    try:
        event = json.loads(sys.stdin.buffer.read())
    except ValueError as error:
        raise BadInput(f"the hook's input is not JSON ({error})") from None
    if not isinstance(event, dict) or event.get("hook_event_name") not in _EVENTS:
        raise BadInput(f"the hook's input is no event of {', '.join(_EVENTS)}")
    return event


def _exit_with_denial(event_name: str, reason: str) -> NoReturn:
    """Deny by both JSON and exit code. The exit code blocks even if the JSON is not read."""
    hook_output = {
        "hookEventName": event_name,
        "permissionDecision": "deny",
        "permissionDecisionReason": reason,
    }
    _exit_process(EXIT_BLOCK, reason, json.dumps({"hookSpecificOutput": hook_output}) + "\n")


def _exit_process(exit_code: int, message: str, output: str = "") -> NoReturn:
    try:
        escaped = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
        os.write(2, f"{escaped}\n".encode())
        os.write(1, output.encode())
    finally:
        os._exit(exit_code)
