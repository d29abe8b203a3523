"""Resolve memory holds: write each approved item, then the items that wait for it."""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator
from datetime import datetime

from attestory.errors import NotAllowed
from attestory.ledger.entry import PendingEntry
from attestory.memory import apply, contradictions
from attestory.memory.approval_basis import compute_basis
from attestory.memory.entries import Proposal
from attestory.memory.planned_item import PlannedItem
from attestory.memory.planner import PackRunner, get_max_source_class, plan_items
from attestory.memory.state import MemoryState, Node
from attestory.review.holds import Hold, InvalidBasis
from attestory.review.votes import GateCallbacks, HoldReevaluation


def compute_current_basis(state: MemoryState, hold: Hold, now: datetime) -> str:
    proposal = Proposal.from_hold(hold)
    try:
        get_max_source_class(state, proposal.run.writer, hold.tenant)
    except NotAllowed:
        return InvalidBasis.VOID
    return compute_basis(state, proposal.node)


class HoldResolver:
    """Plans held items again under the current rules and writes those that are approved."""

    def __init__(self, state: MemoryState, now: datetime, run_packs: PackRunner) -> None:
        self._state, self._now, self._run_packs = state, now, run_packs
        self._cause = state.size - 1
        self._unresolvable_nodes: set[Node] = set()
        """Nodes that transitively await a vote. Caching them keeps a long chain's cost linear."""

    def replan_hold(self, hold: Hold) -> PlannedItem | str:
        """Return the new plan for the item of `hold`, or the reason it can never be written."""
        proposal = Proposal.from_hold(hold)
        try:
            [planned] = plan_items(
                self._state, proposal.run, [proposal.item], self._now, self._run_packs
            )
        except NotAllowed as error:
            return str(error)
        if planned.node != proposal.node:
            return f"the item is no longer {hold.subject} under the schema; propose it again"
        if blocking_finding := next(
            (finding for finding in planned.findings if finding.is_blocking), None
        ):
            return f"now blocked, {blocking_finding.check}: {blocking_finding.message}"
        return "memory already has this content" if planned.is_unchanged else planned

    def resolve_dependents(self, *nodes: Node) -> Iterator[PendingEntry]:
        """Propagate a change to `nodes`, or to their holds, through every dependent hold."""
        state, changed_nodes, written_nodes = self._state, deque(nodes), []
        while changed_nodes:
            node = changed_nodes.popleft()
            hold_ids = (*state.node_holds.get(node, ()), *state.waiting_holds.get(node, ()))
            for hold in state.iter_pending_holds(hold_ids):
                for subject, is_written in (yield from self._resolve_hold(hold)):
                    changed_nodes.append(subject)
                    written_nodes += [subject] * is_written
        yield from contradictions.draft_contradictions(state, written_nodes)

    def _resolve_hold(self, hold: Hold) -> Generator[PendingEntry, None, list[tuple[Node, bool]]]:
        """Yield the entries for `hold`. Return (node, was written) for each hold that ended."""
        state, proposal, planned = self._state, Proposal.from_hold(hold), self.replan_hold(hold)
        if isinstance(planned, str):
            yield hold.tenant, HoldReevaluation(hold.id, hold.basis, closed=planned)
            return [(proposal.node, False)]
        if not self._is_writable(hold, proposal, planned):
            yield from self._requeue_hold(hold, proposal, planned)
            return []
        group, blocking_nodes = self._collect_writable_group(hold, planned)
        for member, member_item in group:
            yield apply.draft_planned_revision(state, member_item, self._cause, member.id)
        closed_nodes = [(member_item.node, True) for _, member_item in group]
        # A blocking hold may be in no approver's queue, and in a cycle nothing else revisits it.
        for node in blocking_nodes:
            for other in state.iter_pending_holds(state.node_holds.get(node, ())):
                closed_nodes += yield from self._resolve_hold(other)
        return closed_nodes

    def _requeue_hold(
        self, hold: Hold, proposal: Proposal, planned: PlannedItem
    ) -> Iterator[PendingEntry]:
        """Open a new hold if `hold` only waited or is approved: no approver's queue lists it."""
        if not planned.approval_findings and (
            hold.needs or proposal.replaces != planned.replaced_revision
        ):
            planned.require_approval("collision", "memory changed while this waited")
        if not hold.needs or self._is_approved(hold):
            yield from apply.draft_hold(self._state, planned, self._cause)
        elif hold.ballots and self._is_basis_current(hold):
            # If the approver regained the role, the hold would leave the queue and stay unwritten.
            yield hold.tenant, HoldReevaluation(hold.id, InvalidBasis.LAPSED, hold.needs)

    def _is_basis_current(self, hold: Hold) -> bool:
        return hold.basis == compute_current_basis(self._state, hold, self._now)

    def _is_approved(self, hold: Hold) -> bool:
        return self._is_basis_current(hold) and hold.has_quorum(self._state)

    def _is_writable(self, hold: Hold, proposal: Proposal, planned: PlannedItem) -> bool:
        """Return whether only the holds in `proposal.waits_for` can still prevent the write."""
        if not set(planned.waits_for) <= set(proposal.waits_for):
            return False
        if not hold.needs:
            return not planned.approval_findings and proposal.replaces == planned.replaced_revision
        has_unreviewed_duplicate = planned.similar_to and not proposal.similar_to
        return self._is_approved(hold) and not has_unreviewed_duplicate

    def _find_writable_hold(self, node: Node) -> tuple[Hold, PlannedItem] | None:
        for hold in self._state.iter_pending_holds(self._state.node_holds.get(node, ())):
            planned = self.replan_hold(hold)
            if not isinstance(planned, str) and self._is_writable(
                hold, Proposal.from_hold(hold), planned
            ):
                return hold, planned
        return None

    def _collect_writable_group(
        self, hold: Hold, planned: PlannedItem
    ) -> tuple[list[tuple[Hold, PlannedItem]], list[Node]]:
        """Return the writable items among `planned` and its transitive dependencies.

        A cycle is written together. The second result lists the newly found blocking nodes.
        """
        group, waiters = {planned.node: (hold, planned)}, defaultdict[Node, list[Node]](list)
        unexplored, unresolvable = [planned], []
        while unexplored:
            waiter = unexplored.pop()
            for node in waiter.waits_for:
                waiters[node].append(waiter.node)
                if node in group:
                    continue
                if node not in self._unresolvable_nodes and (
                    writable := self._find_writable_hold(node)
                ):
                    group[node] = writable
                    unexplored.append(writable[1])
                else:
                    unresolvable.append(node)
        blocking_nodes = [
            node for node in dict.fromkeys(unresolvable) if node not in self._unresolvable_nodes
        ]
        while unresolvable:
            self._unresolvable_nodes.add(node := unresolvable.pop())
            group.pop(node, None)
            unresolvable += waiters.pop(node, ())
        return list(group.values())[::-1], blocking_nodes


def create_memory_gate(run_packs: PackRunner) -> GateCallbacks:
    def reevaluate_hold(state: MemoryState, hold: Hold, now: datetime) -> HoldReevaluation:
        planned, basis = (
            HoldResolver(state, now, run_packs).replan_hold(hold),
            compute_current_basis(state, hold, now),
        )
        if isinstance(planned, str):
            return HoldReevaluation(hold.id, basis, closed=planned)
        return HoldReevaluation(hold.id, basis, hold.needs)

    def resolve_hold(state: MemoryState, hold: Hold, now: datetime) -> Iterator[PendingEntry]:
        return HoldResolver(state, now, run_packs).resolve_dependents(Proposal.from_hold(hold).node)

    return GateCallbacks(compute_current_basis, reevaluate_hold, resolve_hold, _get_hold_outcome)


def _get_hold_outcome(state: MemoryState, hold: Hold, now: datetime) -> str:
    if hold.used_by is None:
        latest = state.find_hold_by_content(hold.content) or hold
        return "held" if any(state.iter_pending_holds([latest.id])) else "blocked"
    revision = state.revisions.as_of(hold.used_by).get(Proposal.from_hold(hold).node)
    return revision.action if revision else "alias"
