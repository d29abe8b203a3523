"""Replay: evaluate every past request again, using only the log.

Verification shows that the ledger's key signed a receipt. Replay shows that the gate would have
written it. The state always follows the recorded entries, so one wrong verdict is reported once.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from attestory.errors import BadInput
from attestory.gate.decision import Decision
from attestory.gate.evaluation import evaluate_request
from attestory.gate.holds import reevaluate_hold
from attestory.gate.request import Request
from attestory.ledger.entry import Entry
from attestory.ledger.hash_chain import DECODE_ERRORS
from attestory.parsing.input_files import parse_json
from attestory.review.votes import HoldReevaluation
from attestory.state.fold import Fold, State, decode_entry, decode_partial_entry

MAX_DIFFERENCES = 10_000
UNKNOWN = "UNKNOWN"

# `detail` may be reworded between versions. The gate does not compute the other fields.
_IGNORED_FIELDS = ("detail", "unlogged", "gate", "request")
_COMPARED_FIELDS = tuple(name for name in Decision.__struct_fields__ if name not in _IGNORED_FIELDS)
_decode_receipt = msgspec.json.Decoder(Entry[Decision]).decode
_encode_json = msgspec.json.Encoder().encode
_decode_json = msgspec.json.Decoder().decode


class Difference(Struct, frozen=True):
    seq: int
    request_id: str | None
    agent_id: str | None
    summary: str
    recorded: str
    recorded_reason: str
    replayed: str
    """`PERMIT`, `DENY` or `HOLD`; or `UNKNOWN` if the log lacks the data to decide."""
    replayed_reason: str
    detail: str | None
    fields: tuple[str, ...] = ()
    """The incorrect receipt fields, or the request fields that a draft reads but the log lacks."""

    @classmethod
    def from_decisions(
        cls,
        seq: int,
        recorded: Decision,
        replayed: Decision,
        detail: str | None,
        fields: Iterable[str] = (),
    ) -> Difference:
        identity = (seq, recorded.request_id, recorded.agent_id, recorded.format_summary())
        return cls(
            *identity,
            recorded.decision,
            recorded.reason,
            replayed.decision,
            replayed.reason,
            detail,
            (*fields,),
        )


class Change(Struct, frozen=True):
    recorded: str
    replayed: str
    reason: str
    count: int


class Replayed(Struct):
    policy: str | None = None
    """The id of the draft policy that was evaluated, if any."""
    entries: int = 0
    decisions: int = 0
    assumed: int = 0
    """Denials that the log cannot confirm: unknown caller, malformed body or clock behind."""
    differing: int = 0
    unknown: int = 0
    """How many of `differing` the draft cannot be evaluated on."""
    changes: list[Change] = []
    """All differences, counted by verdicts and reason, most frequent first."""
    differences: list[Difference] = []
    """The first `MAX_DIFFERENCES` differences."""


class ReceiptChecker(Protocol):
    def __call__(
        self, state: State, entry: Entry[Decision], line: bytes, now: datetime
    ) -> Difference | None: ...


def replay_log(
    lines: Iterable[bytes],
    checker: ReceiptChecker,
    is_selected: Callable[[Entry[Any]], bool] = lambda _: True,
) -> Replayed:
    """Run `checker` on each receipt that `is_selected` accepts, and collect the differences.

    `lines` must be a verified log from entry 0: signatures and roles are not checked again.
    """
    fold, result, change_counts = (
        Fold(track_budgets=True),
        Replayed(),
        Counter[tuple[str, str, str]](),
    )
    fold.checks_roles = fold.checks_signatures = False
    for line in lines:
        entry: Entry[Any]
        try:
            entry = _decode_receipt(line)
        except DECODE_ERRORS:
            entry = decode_partial_entry(line)
        difference = None
        if entry.type == Decision.TYPE and is_selected(entry):
            result.decisions += 1
            difference = _run_checker(checker, fold.state, entry, line)
            result.assumed += (
                not difference and entry.body.request_id is None and _is_assumed(entry)
            )
        elif (
            entry.type == HoldReevaluation.TYPE and checker is check_receipt and is_selected(entry)
        ):
            difference = _check_rejudged_hold(fold.state, decode_entry(line))
        if difference:
            change_counts[difference.recorded, difference.replayed, difference.replayed_reason] += 1
            if len(result.differences) < MAX_DIFFERENCES:
                result.differences.append(difference)
        fold.apply_entries(((entry, line),))
    result.entries, result.differing = fold.state.size, change_counts.total()
    result.changes = [Change(*key, count) for key, count in change_counts.most_common()]
    result.unknown = sum(change.count for change in result.changes if change.replayed == UNKNOWN)
    return result


def _run_checker(
    checker: ReceiptChecker, state: State, entry: Entry[Any], line: bytes
) -> Difference | None:
    body = entry.body
    if isinstance(body, Decision) and (now := _parse_entry_time(entry)):
        return checker(state, entry, line, now)
    recorded = Decision(decision=body.decision, request_id=body.request_id, agent_id=body.agent_id)
    unreadable = Decision(decision=UNKNOWN, reason="UNREADABLE_RECEIPT")
    return Difference.from_decisions(
        entry.seq, recorded, unreadable, "the gate never writes a receipt in this form"
    )


def _check_rejudged_hold(state: State, entry: Entry[Any]) -> Difference | None:
    """Check a `HoldReevaluation`. No person signs it, and a forgery could extend an approval."""
    recorded, hold = entry.body, state.holds.get(entry.body.hold)
    if hold is None or hold.kind != "action":
        return None
    replayed = reevaluate_hold(state, hold, entry.time, recorded.gate)
    is_due = (
        replayed.basis != hold.basis and not hold.has_expired(entry.time) and not hold.rejection
    )
    terms = [
        (judgement.basis, judgement.needs, judgement.closed is None)
        for judgement in (recorded, replayed)
    ]
    if is_due and terms[0] == terms[1]:
        return None
    recorded_fields = (
        entry.seq,
        hold.subject,
        hold.agent_id,
        f"hold {hold.id}",
        "HOLD",
        "REJUDGED",
    )
    return Difference(
        *recorded_fields, "HOLD", "WRONGLY_REJUDGED", "the gate would not set these requirements"
    )


def _parse_entry_time(entry: Entry[Any]) -> datetime | None:
    try:
        time = entry.time
    except ValueError:
        return None
    return time if time.tzinfo else None


def _is_assumed(entry: Entry[Any]) -> bool:
    return is_clock_behind_denial(entry.body) or is_digest(get_logged_request(entry.body).fields)


def is_digest(value: object) -> bool:
    """Return whether `value` is a keyed digest that was logged instead of the agent's value."""
    return type(value) is dict and value.keys() - {"length"} == {"hmac_sha256"}


def is_clock_behind_denial(receipt: Decision) -> bool:
    """Return whether the gate denied the request because its clock was behind.

    A policy rule may have the same id, but a rule's denial always has a `request_id`.
    """
    return receipt.reason == "CLOCK_BEHIND" and receipt.request_id is None


def get_logged_request(receipt: Decision) -> Request:
    try:
        fields = _decode_json(receipt.request)
    except DECODE_ERRORS:
        fields = None
    if type(fields) is dict:
        return Request(fields, _encode_json(fields))
    return Request({}, b"null", "it is not a JSON object")


def check_receipt(
    state: State, entry: Entry[Decision], line: bytes, now: datetime
) -> Difference | None:
    """Recompute the receipt from its agent id and request, and return any difference."""
    recorded = entry.body
    agent = state.find_active_agent(recorded.agent_id or "")
    unlogged, replayed = evaluate_request(
        state,
        agent,
        get_logged_request(recorded),
        now,
        is_clock_behind=is_clock_behind_denial(recorded),
        gate_version=recorded.gate,
        unmasked=recorded.unmasked,
    )
    tenant = agent.tenant if agent else None
    expected_entry = Entry(entry.v, entry.seq, entry.prev, entry.at, entry.type, tenant, replayed)
    if unlogged is None and _encode_json(expected_entry) == line:
        return None
    mismatches = {
        name: f"{name} is {_format_value(actual)} and should be {_format_value(expected)}"
        for name in _COMPARED_FIELDS
        if (actual := getattr(recorded, name)) != (expected := getattr(replayed, name))
    }
    if entry.tenant != tenant:
        mismatches["tenant"] = (
            f"tenant is {_format_value(entry.tenant)} and should be {_format_value(tenant)}"
        )
    if unlogged is not None:
        mismatches["mandate"] = "the mandate in the request was not logged"
    if ambiguity := _describe_ambiguity(line):
        mismatches["line"] = ambiguity
    if not mismatches:
        return None
    verdict_changed = mismatches.keys() & {"decision", "reason"}
    detail = replayed.detail if verdict_changed else "; ".join(mismatches.values())
    return Difference.from_decisions(entry.seq, recorded, replayed, detail, mismatches)


def _format_value(value: object) -> str:
    return _encode_json(value)[:80].decode(errors="ignore")


def _describe_ambiguity(line: bytes) -> str | None:
    """Detect duplicate JSON keys: the gate reads the last one, and a database the first."""
    try:
        parse_json(line.decode())
    except (BadInput, ValueError, RecursionError) as error:
        return f"the entry's JSON is ambiguous: {error}"
    return None
