"""The base class of `Workspace`: it calls operations and signs statements, with one credential."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from attestory.authority.keys import Signer
from attestory.authority.statement import Act, Envelope, Terms, sign_act
from attestory.client.flow import Flow, Step, run_flow
from attestory.client.request_encoding import Request, encode_request
from attestory.client.transport import Transport
from attestory.errors import BadInput, Overtaken
from attestory.gate.decision import Verdict
from attestory.operations import actions, statements
from attestory.operations.access import Credential
from attestory.operations.registry import Operation
from attestory.operations.statements import Recorded
from attestory.paths import get_default_key_path

ProgressCallback = Callable[[int], None]

_MAX_CONFLICT_RETRIES = 20


def _retry_on_conflict[T](sign_and_submit: Callable[[], T]) -> T:
    for _ in range(_MAX_CONFLICT_RETRIES):
        try:
            return sign_and_submit()
        except Overtaken:
            continue
    return sign_and_submit()


class BaseClient:
    outcome = actions.record_outcome
    await_hold = actions.await_hold

    def __init__(
        self, transport: Transport, key: Signer | None = None, token: str | None = None
    ) -> None:
        self.transport, self.key = transport, key
        self._credential = Credential(token, key.public if key else None, signer=key)

    def acting_as(self, key: Signer | None = None, token: str | None = None) -> Self:
        """Return a client that shares this transport and authenticates with `key` or `token`."""
        return type(self)(self.transport, key, token)

    def close(self) -> None:
        self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call[**P, R](self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.transport.send(
            operation, operation.input_type(*args, **kwargs), self._credential
        )
        return result

    async def call_async[**P, R](
        self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        result: R = await self.transport.send_async(
            operation, operation.input_type(*args, **kwargs), self._credential
        )
        return result

    def build_step(self, operation: Operation[..., Any], *arguments: Any) -> Step:
        """Return the step with which a flow calls `operation`."""
        return Step(self.call, self.call_async, (operation, *arguments))

    def decide(self, request: Request) -> Verdict:
        return self.call(actions.decide_requests, [encode_request(request)])[0]

    async def decide_async(self, request: Request) -> Verdict:
        return (await self.call_async(actions.decide_requests, [encode_request(request)]))[0]

    def sign(self, act: Act) -> Envelope:
        return run_flow(self._sign_act(act))

    def _sign_act(self, act: Act) -> Flow[Envelope]:
        terms = yield self.build_step(statements.get_terms, act.get_subject())
        return sign_act(act, terms, self.require_signer())

    def submit(self, act: Act) -> Recorded:
        """Sign `act` and log it. If a concurrent statement makes it stale, sign it again
        and retry.
        """
        return _retry_on_conflict(lambda: self.call(statements.submit_statement, self.sign(act)))

    def submit_all(self, acts: Sequence[Act]) -> list[Recorded]:
        """Sign `acts` and log them in one commit. If any is refused, none is written."""
        return _retry_on_conflict(
            lambda: self.call(statements.submit_statements, self._sign_all(acts))
        )

    def _sign_all(self, acts: Sequence[Act]) -> list[Envelope]:
        """Each statement replaces the previous one on its subject, which may be in `acts`."""
        terms_by_subject: dict[str | None, Terms] = {}
        envelopes = []
        for act in acts:
            subject = act.get_subject()
            terms = terms_by_subject.get(subject) or self.call(statements.get_terms, subject)
            envelopes.append(envelope := sign_act(act, terms, self.require_signer()))
            replaces = hashlib.sha256(envelope.statement).hexdigest() if subject else None
            terms_by_subject[subject] = replace(terms, replaces=replaces)
        return envelopes

    def rehearse(self, act: Act) -> None:
        """Validate `act` as a dry run: raise what `submit` would raise, and write nothing."""
        self.call(statements.validate_act, act.TYPE, msgspec.to_builtins(act))

    def require_signer(self) -> Signer:
        if self.key is None:
            raise BadInput(
                f"this needs your key, and there is none at {get_default_key_path()}; give --key"
            )
        return self.key
