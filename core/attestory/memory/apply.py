"""Convert a write plan into draft ledger entries.

The caller folds each yielded entry into the state before the next is generated, so a claim is
compared with the claims written just before it.
"""

from collections.abc import Iterator

from attestory.authority.state import APPROVER
from attestory.ledger.entry import PendingEntry
from attestory.memory import contradictions
from attestory.memory.approval_basis import compute_basis, compute_content_digest
from attestory.memory.entries import Blocked, Held, Proposal, Revised, build_node_fields
from attestory.memory.findings import Finding, Verdict
from attestory.memory.planned_item import PlannedItem
from attestory.memory.state import Content, MemoryState, Node, WriteAction
from attestory.review.holds import ApprovalRequirement
from attestory.review.votes import HoldReevaluation

_MAX_FINDINGS = 50


def apply_plan(
    state: MemoryState, planned_items: list[PlannedItem], cause: int
) -> Iterator[PendingEntry]:
    """Yield the entries for `planned_items`. A held or blocked item does not stop the others."""
    written_nodes = []
    for planned in planned_items:
        action = planned.action
        if action == "blocked":
            findings = [f for f in planned.findings if f.verdict is not Verdict.ALLOW][
                :_MAX_FINDINGS
            ]
            node_fields = build_node_fields(planned.node, planned.run.writer)
            yield planned.run.tenant, Blocked(**node_fields, findings=tuple(findings), cause=cause)
        elif action == "held":
            yield from draft_hold(state, planned, cause)
        elif action != "unchanged":
            yield draft_planned_revision(state, planned, cause)
            written_nodes.append(planned.node)
    yield from contradictions.draft_contradictions(state, written_nodes)


def draft_hold(state: MemoryState, planned: PlannedItem, cause: int) -> Iterator[PendingEntry]:
    """Yield the entries that open a hold for `planned`, unless an equivalent hold is pending."""
    assert planned.content is not None
    digest, basis = compute_content_digest(planned), compute_basis(state, planned.node)
    checks = list(dict.fromkeys(finding.check for finding in planned.approval_findings))[
        :_MAX_FINDINGS
    ]
    needs = tuple(ApprovalRequirement(check, APPROVER, 1) for check in checks)
    latest_hold = state.find_hold_by_content(digest)
    for earlier_hold in state.iter_pending_holds([latest_hold.id] if latest_hold else []):
        earlier_proposal = Proposal.from_hold(earlier_hold)
        has_no_new_nodes = {*planned.similar_to, *planned.waits_for} <= {
            *earlier_proposal.similar_to,
            *earlier_proposal.waits_for,
        }
        if earlier_hold.basis == basis and earlier_hold.needs == needs and has_no_new_nodes:
            planned.hold_id = earlier_hold.id
            return
        close_reason = f"re-evaluated and replaced by hold {state.size + 1}"
        yield earlier_hold.tenant, HoldReevaluation(earlier_hold.id, basis, closed=close_reason)
    proposal = Proposal(
        run=planned.run,
        item=planned.item,
        node=planned.node,
        content=planned.content,
        replaces=planned.replaced_revision,
        findings=tuple(planned.findings[:_MAX_FINDINGS]),
        similar_to=tuple(planned.similar_to),
        waits_for=tuple(planned.waits_for),
    )
    planned.hold_id = state.size
    body = Held(
        **build_node_fields(planned.node, planned.run.writer),
        hold=planned.hold_id,
        content=digest,
        basis=basis,
        needs=needs,
        proposal=proposal,
        cause=cause,
    )
    yield planned.run.tenant, body


def draft_planned_revision(
    state: MemoryState, planned: PlannedItem, cause: int, hold_id: int | None = None
) -> PendingEntry:
    assert planned.content is not None
    notes = tuple(planned.findings[:_MAX_FINDINGS])
    return draft_revision(
        state, planned.node, planned.write_action, planned.content, cause, notes, hold_id
    )


def draft_revision(
    state: MemoryState,
    node: Node,
    action: WriteAction,
    content: Content,
    cause: int,
    notes: tuple[Finding, ...] = (),
    hold_id: int | None = None,
) -> PendingEntry:
    previous, active_schema = state.revisions.get(node), state.find_schema(node.kind)
    body = Revised(
        **build_node_fields(node, content.writer),
        action=action,
        revision=previous.number + 1 if previous else 1,
        content=content,
        fingerprint=active_schema.fingerprint if active_schema else "",
        cause=cause,
        hold=hold_id,
        notes=notes,
        resolves=tuple(contradictions.iter_resolved_ids(state, previous, content))
        if previous
        else (),
    )
    return node.tenant, body
