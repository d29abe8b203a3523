"""Look up `relies_on` citations, from an action to its beliefs and from a belief to its actions."""

from typing import Any

from msgspec import Struct

from attestory.memory.batch import to_text
from attestory.memory.state import MemoryState, Node, Revision, to_list
from attestory.queries.context import ReadContext, Row
from attestory.queries.revisions import describe_assigned_term, is_contradicted

MAX_CITATIONS = 100


class Cited(Struct, frozen=True):
    """A belief that an action relied on."""

    id: str
    revision: int | None
    """The revision that was current at the action, or None if the belief did not exist."""
    claim: str
    since: tuple[str, ...]
    """Changes since the action: `superseded`, `retracted`, `contradicted`."""
    node: Node | None = None
    already: str | None = None
    """Its status before the action: `contradicted` or `retracted`."""


def list_citing_actions(
    context: ReadContext, node: Node, aliases: tuple[str, ...]
) -> tuple[Row, ...]:
    sql = f"""SELECT DISTINCT seq FROM citations
              WHERE tenant = ? AND list_contains(?, node) AND seq < ?
              ORDER BY seq DESC LIMIT {MAX_CITATIONS}"""
    rows = context.query_views(sql, [node.tenant, [node.id, *aliases], context.size])
    return tuple(context.get_rows(sorted(seq for (seq,) in rows)))


def list_cited_beliefs(context: ReadContext, seq: int, tenant: str, names: Any) -> list[Cited]:
    """Return the beliefs that `names` referred to at entry `seq`, with their later changes."""
    past, current, citations = context.state.as_of(seq), context.state, []
    for name in filter(None, map(to_text, to_list(names)[:MAX_CITATIONS])):
        kind, _, key = name.partition(":")
        partitions = (
            partition
            for partition in current.partitions
            if partition[0] == tenant and partition[2] == kind
        )
        revisions = [
            revision
            for partition in partitions
            if (revision := past.revisions.get(past.resolve_alias(Node(*partition, key))))
        ]
        beliefs = [
            _build_citation(name, revision, past, current)
            for revision in revisions
            if not revision.content.retracted
        ]
        citations += beliefs or [
            Cited(name, None, "", (), already="retracted" if revisions else None)
        ]
    return citations


def _build_citation(name: str, belief: Revision, past: MemoryState, current: MemoryState) -> Cited:
    node, later_changes = belief.node, []
    latest = current.revisions.get(node) or belief
    fields_preserved = belief.content.fields.items() <= latest.content.fields.items()
    if latest.content.retracted:
        later_changes.append("retracted")
    elif latest.number > belief.number and not (
        fields_preserved and describe_assigned_term(current, latest)
    ):
        later_changes.append("superseded")
    if any(
        not pair.resolution and pair.id >= past.size for pair in current.list_contradictions(node)
    ):
        later_changes.append("contradicted")
    claim = past.get_claim_text(node, belief.content).strip()
    prior_status = "contradicted" if is_contradicted(past, node) else None
    return Cited(name, belief.number, claim, (*later_changes,), node, prior_status)
