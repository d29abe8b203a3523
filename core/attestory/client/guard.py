"""The `guard` decorator: run a function only on a permit, and record its outcome."""

import inspect
import uuid
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial, wraps
from typing import Any, cast

from attestory.client.base import BaseClient
from attestory.client.flow import Flow, Step, await_shielded, run_flow, run_flow_async
from attestory.client.guard_arguments import RequestFactory, make_request_builder
from attestory.client.hold_wait import await_verdict
from attestory.client.outcome_delivery import deliver_outcome
from attestory.client.request_encoding import encode_request
from attestory.errors import BadInput, NotAllowed
from attestory.gate.decision import Verdict
from attestory.operations import actions

_POLL_SECONDS = 5.0


class Refused(NotAllowed):
    """The gate gave no permit, so the function did not run."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.verdict.reason, self.verdict.detail)))


class Denied(Refused):
    """A check, a policy rule or an approver denied the request."""


class Held(Refused):
    """The hold was not approved within `wait` seconds.

    Repeating the call joins the same hold, or uses its approval.
    """

    exit_code = 6

    def __str__(self) -> str:
        return f"hold {self.verdict.hold} waits for approval ({super().__str__()})"


class _GuardedCall:
    """One call of a guarded function."""

    def __init__(
        self,
        agent: BaseClient,
        build_fields: Callable[[], dict[str, Any]],
        wait: float,
        *,
        is_custom: bool,
    ) -> None:
        self._agent, self._build_fields, self._is_custom = agent, build_fields, is_custom
        request = build_fields()
        if request.get("request_id") is None:
            request["request_id"] = uuid.uuid4().hex
        self._request_text, self._submitted_fields = (
            encode_request(request),
            _encode_fields(request),
        )
        # A custom `request` function may read a clock, so it is called again only after a hold.
        self._needs_recheck = not is_custom
        self._wait_seconds, self._request_id = wait, ""

    def await_permit(self) -> Flow[None]:
        """Return on a permit. Raises Denied or Held."""

        def note_hold() -> bool:
            self._needs_recheck = True
            return True

        verdict = yield from await_verdict(
            Step(self._agent.decide, self._agent.decide_async, (self._request_text,)),
            partial(self._agent.build_step, actions.await_hold),
            Verdict,
            self._wait_seconds,
            _POLL_SECONDS,
            note_hold,
        )
        if not verdict.permitted:
            raise Held(verdict) if verdict.decision == "HOLD" else Denied(verdict)
        self._request_id = verdict.request_id or ""

    def check_unchanged(self) -> None:
        """Raise BadInput if a field changed after the request was submitted.

        A custom field that differs on every evaluation, such as a timestamp, is ignored.
        """
        if (
            not self._needs_recheck
            or (current := _encode_fields(self._build_fields())) == self._submitted_fields
        ):
            return
        repeated = _encode_fields(self._build_fields()) if self._is_custom else current
        for name in current | self._submitted_fields:
            if self._submitted_fields.get(name) != current.get(name) == repeated.get(name):
                raise BadInput(f"`{name}` changed after the request; the function did not run")

    def record_outcome(self, error: BaseException | None) -> Flow[None]:
        """Report the outcome with only the type of `error`, whose message may hold a secret."""
        status, detail = ("succeeded", None) if error is None else ("failed", type(error).__name__)
        arguments = (self._request_id, status, detail)
        send = Step(
            lambda: self._agent.outcome(*arguments),
            lambda: self._agent.call_async(actions.record_outcome, *arguments),
        )
        return deliver_outcome(self._request_id, send)


def _encode_fields(fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: encode_request({name: v}) for name, v in fields.items() if name != "request_id"}


async def _await_and_record(call: _GuardedCall, start: Callable[[], Awaitable[Any]]) -> Any:
    try:
        call.check_unchanged()
        result = await start()
    except BaseException as error:
        await await_shielded(run_flow_async(call.record_outcome(error)))
        raise
    await await_shielded(run_flow_async(call.record_outcome(None)))
    return result


def wrap_with_guard[F: Callable[..., Any]](
    agent: BaseClient,
    function: F,
    fixed_fields: Mapping[str, Any],
    wait: float,
    request_factory: RequestFactory | None,
    exclude: Collection[str],
) -> F:
    callables = (function, type(function).__call__)
    candidates = (*callables, inspect.unwrap(function))
    if any(inspect.isgeneratorfunction(b) or inspect.isasyncgenfunction(b) for b in candidates):
        raise TypeError("a generator cannot be guarded, since it acts after it has returned")
    build_request = make_request_builder(function, fixed_fields, request_factory, exclude)

    def create_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _GuardedCall:
        return _GuardedCall(
            agent, lambda: build_request(*args, **kwargs), wait, is_custom=bool(request_factory)
        )

    @wraps(function)
    def run_sync(*args: Any, **kwargs: Any) -> Any:
        call = create_call(args, kwargs)
        run_flow(call.await_permit())
        try:
            call.check_unchanged()
            result = function(*args, **kwargs)
        except BaseException as error:
            run_flow(call.record_outcome(error))
            raise
        if inspect.iscoroutine(result):  # a plain decorator or a lambda hid an `async def`
            return _await_and_record(call, lambda: result)
        run_flow(call.record_outcome(None))
        return result

    @wraps(function)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        call = create_call(args, kwargs)
        await run_flow_async(call.await_permit())
        return await _await_and_record(call, lambda: function(*args, **kwargs))

    return cast(F, run_async if any(map(inspect.iscoroutinefunction, callables)) else run_sync)
