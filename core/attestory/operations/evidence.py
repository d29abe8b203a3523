"""Replay and evidence bundles."""

from collections.abc import Iterator
from typing import Any

from attestory.bundles.model import Bundle
from attestory.errors import Invalidated, Unavailable
from attestory.ledger.entry import Entry
from attestory.operations.access import Access, CallContext
from attestory.operations.ledger import get_intact_snapshot
from attestory.operations.registry import operation
from attestory.policy.document import Policy
from attestory.policy.policy import check_policy
from attestory.queries import replay
from attestory.queries.context import ReadContext
from attestory.queries.policy_simulation import DraftPolicyChecker
from attestory.queries.replay import Replayed
from attestory.queries.timeline import Selection
lazy from attestory.bundles.builder import build_bundle


def _create_verified_read_context(call: CallContext, as_of: str | None) -> ReadContext:
    get_intact_snapshot(call)
    return call.create_read_context(as_of)


def _iter_verified_lines(call: CallContext, size: int) -> Iterator[bytes]:
    engine = call.engine
    for span in engine.store.iter_chunk_ranges(0, size):
        if engine.stopping.is_set():
            raise Unavailable("the server is stopping")
        seqs = range(*span)
        yield from map(engine.read_lines(seqs).__getitem__, seqs)


@operation("replay", Access.READER)
def replay_decisions(
    call: CallContext, filter: str = "", policy: Policy | None = None, as_of: str | None = None
) -> Replayed:
    """Re-evaluate the requests that match `filter`, and return the verdicts that differ.

    Each is evaluated under the policy of its time, or under the draft `policy` if one is sent.
    """
    if policy:
        check_policy(policy)
    context = _create_verified_read_context(call, as_of)
    selection = Selection(context, filter) if filter.strip() else None
    selected_seqs = None if selection is None else set(selection.get_slice(0, len(selection)))
    can_access = context.reader.can_access

    def is_selected(entry: Entry[Any]) -> bool:
        return can_access(entry.tenant) and (selected_seqs is None or entry.seq in selected_seqs)

    evaluator = DraftPolicyChecker(policy) if policy else replay.check_receipt
    result = replay.replay_log(_iter_verified_lines(call, context.size), evaluator, is_selected)
    if result.entries != context.size:
        raise Invalidated("entries went missing after they were verified; run `verify`")
    result.policy = policy.id if policy else None
    return result


@operation("bundle", Access.READER)
def create_bundle(
    call: CallContext, filter: str = "", as_of: str | None = None, extends: tuple[int, ...] = ()
) -> Bundle:
    """Return an evidence bundle: the entries that match `filter`, their authority, and proofs.

    `extends` lists the sizes of checkpoints that the verifier already holds.
    """

    return build_bundle(_create_verified_read_context(call, as_of), filter, extends)
