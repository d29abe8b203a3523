"""Entries that follow a permit: the outcome that the agent reports, and a budget release."""

import re
from typing import Any
lazy from difflib import get_close_matches

from attestory.authority.names import check_names
from attestory.authority.state import OPERATOR, Person
from attestory.authority.statement import Act
from attestory.errors import BadInput, Conflict, NotAllowed, NotFound
from attestory.gate.decision import Consulted, Decision
from attestory.gate.state import GateState
from attestory.ledger.entry import Body, Entry

MAX_DETAIL_LENGTH = 2000

STATUSES = {
    "succeeded": "success successful successfully succeed ok okay done complete completed passed",
    "failed": "failure fail fails error errored err exception unsuccessful",
    "cancelled": "canceled cancel aborted",
    "not_run": "skipped notexecuted",
    "started": "start",
    "needs_input": "inputrequired",
    "unknown": "",
    "mismatched": "mismatch",
}
"""The statuses that the product reports, each with the synonyms that are refused in its favour."""

_STATUS_BY_SPELLING = {
    spelling: status
    for status, synonyms in STATUSES.items()
    for spelling in (status.replace("_", ""), *synonyms.split())
}
_MIN_SIMILARITY = 0.83


def check_status(status: str) -> None:
    """Reject a misspelling or synonym of a known status, which searches for that one would miss."""
    check_names("status", status)
    if status in STATUSES:
        return
    spelling = re.sub(r"[\W_]", "", status.casefold())
    # Words with another first letter, such as "mailed" and "restarted", are not typing errors.
    candidates = [known for known in _STATUS_BY_SPELLING if known[0] == spelling[:1]]
    if matches := get_close_matches(spelling, candidates, 1, _MIN_SIMILARITY):
        raise BadInput(
            f"status {status!r} was not recorded; did you mean {_STATUS_BY_SPELLING[matches[0]]!r}?"
        )


class Outcome(Body):
    """An outcome as the agent reports it, unverified. No status releases budget."""

    TYPE = "outcome"

    permit: int
    request_id: str
    agent_id: str
    status: str
    detail: str | None = None

    def apply_to_state(self, state: GateState, entry: Entry[Any]) -> None:
        state.link_outcome(self.agent_id, self.request_id, entry.seq)

    def format_summary(self) -> str:
        return f"{self.request_id}: {self.status}" + (f": {self.detail}" if self.detail else "")


class Release(Act, frozen=True):
    """Return a permit's amount and use to its mandate and record. Its request id stays used."""

    TYPE = "budget.release"

    permit: int
    mandate_id: str
    amount_cents: int
    record: Consulted | None
    reason: str
    currency: str | None = None

    @classmethod
    def from_receipt(cls, seq: int, receipt: Body, reason: str) -> Release:
        if not isinstance(receipt, Decision) or receipt.decision != "PERMIT":
            raise NotFound(f"entry {seq} is not a permit")
        mandate_id, cents = receipt.mandate_id or "", receipt.amount_cents or 0
        return cls(seq, mandate_id, cents, receipt.record, reason, receipt.currency)

    def get_tenant(self, state: GateState) -> str | None:
        issued = state.mandates.get(self.mandate_id)
        return issued.mandate.tenant if issued else None

    def authorize_signer(self, state: GateState, signer: Person) -> None:
        issued = state.mandates.get(self.mandate_id)
        if issued is None or not signer.can_access(issued.mandate.tenant):
            raise NotFound(f"there is no mandate {self.mandate_id}")
        if signer.name != issued.issuer and not signer.has_role(OPERATOR):
            raise NotAllowed(f"only {issued.issuer} or an operator may release this budget")

    def check_preconditions(self, state: GateState, signer: Person) -> None:
        if state.releases.get(self.permit):
            raise Conflict(f"the budget of entry {self.permit} was already released")

    def apply_to_state(self, state: GateState, signer: Person, entry: Entry[Any]) -> None:
        record = (entry.tenant or "", self.record.type, self.record.key) if self.record else None
        state.releases.set(self.permit, entry.seq, entry.seq)
        state.record_usage(self.mandate_id, record, -self.amount_cents, -1, self.currency)

    def format_summary(self) -> str:
        return f"released the budget of entry {self.permit}: {self.reason}"
