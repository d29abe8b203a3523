"""Find the past verdicts that a draft policy would change.

Each request is evaluated against the budgets, records and votes that were recorded at its time.
"""

import copy
from datetime import datetime

from msgspec.structs import replace

from attestory.gate.decision import Decision
from attestory.gate.evaluation import evaluate_request
from attestory.gate.holds import count_votes
from attestory.gate.reasons import Denial
from attestory.ledger.entry import Entry
from attestory.policy.document import Policy
from attestory.policy.policy import CompiledPolicy
from attestory.queries.replay import (
    UNKNOWN,
    Difference,
    get_logged_request,
    is_clock_behind_denial,
    is_digest,
)
from attestory.state.fold import State


class DraftPolicyChecker:
    """A `ReceiptChecker` for `replay_log` that evaluates each request under a draft policy."""

    def __init__(self, policy: Policy) -> None:
        self._policy = CompiledPolicy(policy)
        self._state, self._next_size = State(), -1

    def __call__(
        self, state: State, entry: Entry[Decision], line: bytes, now: datetime
    ) -> Difference | None:
        recorded, request = entry.body, get_logged_request(entry.body)
        agent = state.find_active_agent(recorded.agent_id or "")
        replayed = evaluate_request(
            self._apply_draft(state),
            agent,
            request,
            now,
            is_clock_behind=is_clock_behind_denial(recorded),
        )[1]
        if replayed.needs and recorded.content:
            _apply_recorded_votes(state, now, replayed, recorded, entry.seq)
        policy_fields = _get_policy_fields(self._policy, replayed.action)
        if replayed.reason == "MALFORMED_REQUEST":
            added_fields = policy_fields - _get_policy_fields(state.config.policy, replayed.action)
            if digested_fields := sorted(
                name for name in added_fields if is_digest(request.fields.get(name))
            ):
                detail = f"the log holds only a digest of {', '.join(digested_fields)}"
                unknown = Decision(decision=UNKNOWN, reason="NOT_LOGGED")
                return Difference.from_decisions(
                    entry.seq, recorded, unknown, detail, digested_fields
                )
        if (replayed.decision, replayed.reason) == (recorded.decision, recorded.reason):
            return None
        if recorded.unmasked:
            unknown = Decision(decision=UNKNOWN, reason="NOT_LOGGED")
            return Difference.from_decisions(
                entry.seq, recorded, unknown, "a masked secret decided this verdict"
            )
        missing_fields = sorted(
            policy_fields - request.fields.keys() - {"agent_id", "tenant", "mandate_id"}
        )
        missing_detail = (
            f"the request has no {', '.join(missing_fields)}, which the draft lists"
            if missing_fields
            else None
        )
        explanation = "; ".join(filter(None, (replayed.detail, missing_detail))) or None
        return Difference.from_decisions(entry.seq, recorded, replayed, explanation, missing_fields)

    def _apply_draft(self, state: State) -> State:
        """Return `state` with the draft as its policy. Consecutive receipts share one copy."""
        if state.size != self._next_size:
            self._state = copy.copy(state)
            self._state.config = replace(state.config, policy=self._policy)
        self._state.size, self._next_size = state.size, state.size + 1
        return self._state


def _get_policy_fields(policy: CompiledPolicy | None, action: str | None) -> set[str]:
    if policy is None or action is None:
        return set()
    spec = policy.get_spec(action)
    return {*spec.fields, spec.record.key} if spec.record else {*spec.fields}


def _apply_recorded_votes(
    state: State, now: datetime, replayed: Decision, recorded: Decision, seq: int
) -> None:
    """Count the recorded votes as if they were bound to the draft, not to the old policy."""
    replayed.content, replayed.basis = recorded.content, recorded.basis
    try:
        count_votes(state, now, replayed, seq)
    except Denial as denial:
        replayed.decision, replayed.reason, replayed.detail = "DENY", denial.reason, denial.detail
