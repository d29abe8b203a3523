"""Permitted tool calls that wait for input from the client (MCP multi round-trip requests).

A server answers `input_required`, and the client repeats the call with `inputResponses` and the
server's `requestState`. Each such answer entitles exactly one matching call to the original permit.
"""

import hashlib
import json
import threading
import time
from typing import NamedTuple

from attestory.integrations.gate_client import JsonObject

TIMEOUT_SECONDS = 900
MAX_ROUND_COUNT = 32


class Permit(NamedTuple):
    request_id: str
    round_number: int = 1
    requested_inputs: frozenset[str] = frozenset()
    """The keys of `inputRequests` in all rounds so far."""


class _Continuation(NamedTuple):
    digest: bytes
    permit: Permit
    required_inputs: frozenset[str]
    deadline: float


def _hash_call(request: JsonObject, request_state: object) -> bytes:
    """Hash everything that the gate evaluated: the tool, annotations, arguments and effects."""
    evaluated_fields = {
        k: v for k, v in request.items() if k not in ("request_id", "input_responses")
    }
    return hashlib.sha256(
        json.dumps([evaluated_fields, request_state], sort_keys=True).encode()
    ).digest()


class Continuations:
    def __init__(self) -> None:
        self._pending: list[_Continuation] = []
        self._lock = threading.Lock()

    def add_continuation(self, request: JsonObject, permit: Permit, result: JsonObject) -> None:
        """Allow one retry of `request`, to which the server gave the `input_required` `result`."""
        input_requests, request_state = result.get("inputRequests"), result.get("requestState")
        inputs = frozenset(input_requests if isinstance(input_requests, dict) else ())
        if permit.round_number >= MAX_ROUND_COUNT or (not inputs and request_state is None):
            return
        next_round = Permit(
            permit.request_id, permit.round_number + 1, permit.requested_inputs | inputs
        )
        digest, now = _hash_call(request, request_state), time.monotonic()
        with self._lock:
            self._pending = [pending for pending in self._pending if pending.deadline > now]
            self._pending.append(_Continuation(digest, next_round, inputs, now + TIMEOUT_SECONDS))

    def take_permit(self, request: JsonObject, call: JsonObject) -> Permit | None:
        """Remove and return the permit that `call` continues, or None if it is a new call."""
        responses = call.get("inputResponses") or {}
        if not self._pending or not isinstance(responses, dict):
            return None
        digest, now = _hash_call(request, call.get("requestState")), time.monotonic()
        with self._lock:
            for pending in self._pending:
                if (
                    pending.digest == digest
                    and pending.deadline > now
                    and responses.keys() <= pending.permit.requested_inputs
                    and (not pending.required_inputs or responses.keys() & pending.required_inputs)
                ):
                    self._pending.remove(pending)
                    return pending.permit
        return None
