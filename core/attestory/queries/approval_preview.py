"""Preview what approving a hold would do now, using the gate that opened it.

The preview is informational and writes nothing, so it may read the views.
"""

from collections.abc import Iterator
from typing import NamedTuple

from attestory.authority.history import SeqIndex
from attestory.gate.holds import reevaluate_hold
from attestory.memory.checks.packs import run_packs
from attestory.memory.entries import Proposal
from attestory.memory.holds import HoldResolver
from attestory.memory.indexes import MemoryIndexes
from attestory.memory.state import MemoryState, Partition, Revision
from attestory.queries.budgets import get_mandate_usage, list_record_amounts
from attestory.queries.context import ReadContext
from attestory.queries.explanation import Explanation
from attestory.review.holds import Hold
from attestory.review.votes import count_missing_approvals, find_vote_error


class ApprovalPreview(NamedTuple):
    obstacle: str | None = None
    """What happens instead, if an approval would not permit the action or write the item."""
    missing_approval_count: int = 0
    """Including the one being considered."""


def preview_action(context: ReadContext, hold: Hold, receipt: Explanation) -> ApprovalPreview:
    """Run the gate's checks again. Permits issued since the hold may have spent its budget."""
    state, now = context.state.fork_for_preview(), context.moment.time
    state.permits = SeqIndex()  # the preview does not check that the request id is unused
    state.usage.update(get_mandate_usage(context, context.size, hold.mandate_id))
    if record := receipt.record:
        key = hold.tenant, record.type, record.key
        for cents, currency in list_record_amounts(context, key):
            state.add_to_total(key, cents, currency)
    reevaluation = reevaluate_hold(state, hold, now)
    if reevaluation.closed:
        return ApprovalPreview(f"it permits nothing in the current state ({reevaluation.closed}).")
    current = reevaluation.update_hold(hold, now)
    if hold.may_decide(context.reader) and not current.may_decide(context.reader):
        reason = find_vote_error(state, current, context.reader)
        return ApprovalPreview(f"your vote is refused under the current policy ({reason}).")
    return ApprovalPreview(None, count_missing_approvals(state, current))


class _RecentIndexes(MemoryIndexes):
    """Indexes only the beliefs written after entry `seq`, so a preview does not index them all."""

    def __init__(self, state: MemoryState, seq: int) -> None:
        super().__init__(state)
        self._seq = seq

    def _iter_beliefs(self, partition: Partition) -> Iterator[Revision]:
        return (belief for belief in super()._iter_beliefs(partition) if belief.seq > self._seq)


def preview_memory(context: ReadContext, hold: Hold) -> ApprovalPreview:
    """Plan the held item again, as a vote does."""
    state, proposal = context.state.fork_for_preview(), Proposal.from_hold(hold)
    if hold.agent_id and not state.find_active_agent(hold.agent_id):
        return _preview_closing(f"{hold.agent_id} was removed")
    # Under an unchanged schema, older similar keys are already in `proposal.similar_to`.
    schema = state.find_schema(proposal.node.kind)
    state.indexes = _RecentIndexes(state, hold.id if schema and schema.seq < hold.id else -1)
    # A check pack is code, so a read of an export or a historical read never runs one.
    runs_packs = context.moment.live and context.head.get_write_error() is None
    resolver = HoldResolver(state, context.moment.time, run_packs if runs_packs else lambda *_: [])
    planned = resolver.replan_hold(hold)
    if isinstance(planned, str):
        return _preview_closing(planned)
    if planned.similar_to and not proposal.similar_to:
        return _preview_new_hold(f"it now looks like {', '.join(planned.similar_to)}")
    if awaited := sorted(node.id for node in {*planned.waits_for} - {*proposal.waits_for}):
        return _preview_new_hold(f"it now waits for {', '.join(awaited)}")
    return ApprovalPreview()


def _preview_closing(reason: str) -> ApprovalPreview:
    return ApprovalPreview(f"nothing is written, and the hold closes ({reason}).")


def _preview_new_hold(reason: str) -> ApprovalPreview:
    return ApprovalPreview(f"nothing is written yet, and it is held for a new vote ({reason}).")
