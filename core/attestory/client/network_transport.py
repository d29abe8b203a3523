"""The transport to a remote server: sign-in tokens, and each operation's result after an alarm."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from attestory import protocol
from attestory.authority import sign_in
from attestory.authority.keys import Signer
from attestory.client.flow import Flow, run_flow
from attestory.client.pin_store import ServerPinStore
from attestory.client.pinned_connection import PinnedConnection, ServerInfo
from attestory.client.transport import HttpTransport, create_decoder, encode_call
from attestory.errors import Invalidated, KeyLocked, Unauthenticated
from attestory.ledger.trust import Comparison, Fault, Report, make_report
from attestory.operations import ledger
from attestory.operations.access import Access, Credential
from attestory.operations.registry import Operation

_AGENT_ACCESS = (Access.AGENT, Access.WRITER)
_AGENT_OR_PERSON_ACCESS = (Access.MEMORY, Access.MEMBER)
_ALLOWED_DURING_ALARM = (
    ledger.get_status,
    ledger.await_change,
    ledger.get_manifest,
    ledger.read_lines,
)
"""Enough to show the alarm, and to export the ledger as marked evidence."""


class NetworkTransport(HttpTransport):
    def __init__(self, pins: ServerPinStore) -> None:
        self.pins, self._connection = pins, PinnedConnection(pins)
        self._sign_in_cache: dict[str, tuple[str, float]] = {}

    def fetch_server_info(self) -> ServerInfo:
        return run_flow(self._connection.fetch_server_info())

    def create_sign_in(self, signer: Signer) -> Flow[str]:
        """Create and cache a sign-in for `signer`. It is a bearer token until it expires."""
        server_info = yield from self._connection.fetch_server_info()
        token = sign_in.create_sign_in_token(
            signer, server_info.ledger, self._connection.url.hostname or "", server_info.time
        )
        self._sign_in_cache[signer.public] = token, time.time() + sign_in.LIFETIME_SECONDS / 2
        return token

    def _build_sign_in_headers(
        self, operation: Operation[..., Any], credential: Credential
    ) -> Flow[dict[str, str]]:
        """Return the sign-in header, if needed. An agent's call never prompts for a passphrase."""
        signer, access = credential.signer, operation.access
        if (
            signer is None
            or access is Access.AGENT
            or (credential.token and access in _AGENT_ACCESS)
        ):
            return {}
        token, renew_at = self._sign_in_cache.get(signer.public, ("", 0))
        try:
            if time.time() >= renew_at:
                token = yield from self.create_sign_in(signer)
        except KeyLocked:
            if credential.token and access in _AGENT_OR_PERSON_ACCESS:
                return {}
            raise
        return {protocol.SIGN_IN_HEADER: token}

    def _call_server(
        self, operation: Operation[..., Any], arguments: msgspec.Struct, credential: Credential
    ) -> Flow[Any]:
        result = None
        try:
            if self.pins.alarm is None or operation in _ALLOWED_DURING_ALARM:
                result = yield from self._call_operation(operation, arguments, credential)
        except Invalidated, Unauthenticated:
            if self.pins.alarm is None:
                raise
        alarm = self.pins.alarm
        return result if alarm is None else self._apply_alarm(operation, result, alarm)

    def _call_operation(
        self, operation: Operation[..., Any], arguments: msgspec.Struct, credential: Credential
    ) -> Flow[Any]:
        body, headers = encode_call(arguments, Credential(credential.token))
        headers |= yield from self._build_sign_in_headers(operation, credential)
        try:
            return (
                yield from self._connection.call_ignoring_alarm(
                    operation.name,
                    body,
                    headers,
                    create_decoder(operation),
                    partial(_requires_proof, operation),
                )
            )
        except Unauthenticated:
            self._sign_in_cache.clear()
            raise

    def _apply_alarm(self, operation: Operation[..., Any], result: Any, problem: str) -> Any:
        """Return `result` marked as invalidated, or raise if `operation` is blocked by
        the alarm.
        """
        size, alarm_error = (
            self.pins.list_checkpoints()[0].size,
            self.pins.build_alarm_error(problem),
        )
        report = make_report(
            entries=getattr(result, "size", size),
            faults=[Fault("completeness", 0, size - 1, problem, found=str(alarm_error))],
            comparisons=[Comparison("what this machine saw", size, "unknown", same_machine=False)],
            last_good_checkpoint=0,
            integrity_unverified_reason="the server's responses are untrusted; verify an export",
        )
        if operation is ledger.verify_ledger:
            return report
        if result is None or operation not in _ALLOWED_DURING_ALARM:
            raise alarm_error
        if isinstance(result, ledger.Status):
            return replace(
                result, trust="invalidated", report=report, cannot_write=str(alarm_error)
            )
        return replace(result, damage=report) if isinstance(result, ledger.Manifest) else result

    def close(self) -> None:
        self._connection.close()

    async def close_async(self) -> None:
        await self._connection.close_async()


def _requires_proof(operation: Operation[..., Any], result: Any) -> bool:
    """Whether `result` claims verification or a write, and so needs a consistency proof."""
    report = result.report if isinstance(result, ledger.Status) else result
    if isinstance(report, Report) and "verified" in (report.state, report.ledger_state):
        return True
    return operation.access in (Access.SIGNATURE, Access.WRITER) or _claims_verified(result)


def _claims_verified(value: object) -> bool:
    """Whether `value` contains a struct whose `trust` or `integrity` field is `verified`."""
    match value:
        case msgspec.Struct(trust="verified") | msgspec.Struct(integrity="verified"):  # type: ignore[misc]
            return True
        case msgspec.Struct():
            return _claims_verified(msgspec.structs.astuple(value))
        case Mapping():
            return any(map(_claims_verified, value.values()))
        case list() | tuple():
            return any(map(_claims_verified, value))
    return False
