"""The receipt: the entry that records one verdict and its inputs."""

from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from attestory.currency import format_amount
from attestory.gate.state import GateState
from attestory.ledger.entry import Body, Entry
from attestory.review.holds import ApprovalRequirement, Hold, compute_expiry

GATE_VERSION = 2
"""Incremented when a verdict can change. Replay evaluates a receipt under its `gate` version."""

Effect = Literal["PERMIT", "DENY", "HOLD"]


def format_forbid_detail(policy_id: str | None) -> str:
    """Return the start of a rule denial's `detail`. Stored receipts have it, so never reword it."""
    return f"{policy_id} forbids this"


class Consulted(Struct, frozen=True, gc=False):
    """The trusted record that a request named. Its version is None where there was none."""

    type: str
    key: str
    version: int | None


class UnmaskedVerdict(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a request matched with its secrets in place, and does not match as it is logged."""

    denial: str | None = None
    needs: tuple[ApprovalRequirement, ...] = ()


class BudgetUsage(Body):
    """The receipt fields that folding needs, unless the receipt concerns a hold.

    Every entry body is first decoded as this, so other bodies give these names the same types.
    """

    decision: str = ""
    request_id: str | None = None
    agent_id: str | None = None
    mandate_id: str | None = None
    amount_cents: int | None = None
    currency: str | None = None
    record: Consulted | None = None
    hold: int | None = None

    def apply_to_state(self, state: GateState, entry: Entry[Any]) -> None:
        if self.decision == "PERMIT" and self.agent_id and self.request_id and self.mandate_id:
            state.permits.add(self.agent_id, entry.seq, self.request_id)
            record = (
                (entry.tenant or "", self.record.type, self.record.key) if self.record else None
            )
            state.record_usage(self.mandate_id, record, self.amount_cents or 0, 1, self.currency)


class Decision(BudgetUsage):
    TYPE = "decision"

    reason: str = ""
    detail: str | None = None
    action: str | None = None
    human_id: str | None = None
    mandate_sha256: str | None = None
    policy_id: str | None = None
    policy_sha256: str | None = None
    revocation_revision: int | None = None
    inherited_records: tuple[Consulted, ...] = ()
    """The records of the lookups that the action's own `record` overrides."""
    permitted_cents: int | None = None
    risk: str | None = None
    controls: tuple[str, ...] = ()
    first_receipt: int | None = None
    """For a replayed request, the permit that used its id."""
    content: str | None = None
    basis: str | None = None
    needs: tuple[ApprovalRequirement, ...] = ()
    approvals: tuple[int, ...] = ()
    unmasked: UnmaskedVerdict | None = None
    unlogged: int | None = None
    """How many denials of unknown callers before this one were counted and not logged."""
    gate: int = 0
    request: Raw = Raw(b"null")
    """As sent, except for secrets and long values. An unparseable body is logged as a digest."""

    def apply_to_state(self, state: GateState, entry: Entry[Any]) -> None:
        super().apply_to_state(state, entry)
        if self.hold is None or self.decision == "DENY":
            return
        request_key = (self.agent_id or "", self.request_id or "")
        hold = state.holds.get(self.hold)
        if self.decision == "PERMIT":
            state.request_holds.pop(request_key, None)
            state.holds.set(self.hold, entry.seq, hold and replace(hold, used_by=entry.seq))
            return
        state.request_holds[request_key] = self.hold
        if self.hold == entry.seq:
            state.open_hold(self._build_hold(entry))
        elif (
            hold and (updated := hold.with_basis(self.basis or "", self.needs, entry.time)) != hold
        ):
            state.holds.set(hold.id, entry.seq, updated)

    def _build_hold(self, entry: Entry[Any]) -> Hold:
        now = entry.time
        return Hold(
            id=entry.seq,
            kind="action",
            tenant=entry.tenant or "",
            subject=self.request_id or "",
            agent_id=self.agent_id,
            content=self.content or "",
            basis=self.basis or "",
            payload=bytes(self.request.copy()),
            mandate_id=self.mandate_id,
            needs=self.needs,
            opened_at=now,
            expires_at=compute_expiry(self.needs, now),
        )

    @property
    def is_forbidden_by_rule(self) -> bool:
        """Whether `reason` is the id of a forbid rule, which may equal the reason of a check.

        Only the stored `detail` records this. Its prefix is never agent-supplied.
        """
        return (self.detail or "").startswith(format_forbid_detail(self.policy_id))

    def format_summary(self) -> str:
        amount = f" {format_amount(self.amount_cents, self.currency)}" if self.amount_cents else ""
        return f"{self.action or '(no action)'}{amount}"


class Verdict(Struct, frozen=True, gc=False):
    """The response to an agent's request. Only `PERMIT` allows it to act."""

    seq: int | None
    """The receipt. None only for an unknown caller whose denial was counted and not logged."""
    decision: str
    reason: str
    hold: int | None = None
    request_id: str | None = None
    detail: str | None = None
    first_receipt: int | None = None

    @property
    def permitted(self) -> bool:
        return self.decision == "PERMIT"

    @classmethod
    def from_receipt(cls, seq: int | None, receipt: Decision) -> Verdict:
        return cls(
            seq,
            receipt.decision,
            receipt.reason,
            receipt.hold,
            receipt.request_id,
            receipt.detail,
            receipt.first_receipt,
        )
