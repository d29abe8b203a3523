"""Resolve a node by name, and collect its belief, history, contradictions and citations."""

from datetime import datetime
from itertools import islice

from msgspec import Struct

from attestory.authority.state import READER_ROLES
from attestory.authority.tenants import check_tenant
from attestory.errors import BadInput
from attestory.ledger.entry import DEFAULT_TENANT
from attestory.ledger.trust import TrustState
from attestory.memory.state import Node
from attestory.parsing.input_files import format_suggestion
from attestory.queries.citations import list_citing_actions
from attestory.queries.context import Moment, ReadContext, Row
from attestory.queries.contradictions import (
    ContradictionRow,
    build_contradiction_row,
    has_both_sides,
)
from attestory.queries.revisions import Belief, build_belief, find_revision_valid_at, get_integrity

MAX_HISTORY = 200
_MAX_SUGGESTION_CANDIDATES = 2000


class BeliefDetail(Struct, frozen=True, kw_only=True):
    moment: Moment
    id: str
    exists: bool
    integrity: TrustState
    integrity_reason: str
    revision: int | None = None
    belief: Belief | None = None
    known_kind: bool = True
    """Whether a schema has its kind."""
    history: tuple[Belief, ...] = ()
    """The latest revisions, oldest first, with the current one."""
    contradictions: tuple[ContradictionRow, ...] = ()
    aliases: tuple[str, ...] = ()
    holds: tuple[int, ...] = ()
    cited_by: tuple[Row, ...] = ()
    """The latest actions that named it in `relies_on`."""


def check_memory_tenant(context: ReadContext, tenant: str | None) -> None:
    """Raise BadInput if `tenant` has no memory and is a misspelling of another tenant."""
    if tenant and not any(key[0] == tenant for key in context.head.state.partitions):
        check_tenant(context.state, tenant, context.reader)


def resolve_node(context: ReadContext, name: str, tenant: str | None, scope: str | None) -> Node:
    """Resolve `name` (`kind:key`) to a node that the reader may see. It need not exist.

    Raises BadInput if the name exists in several tenants or scopes.
    """
    state, (kind, _, key) = context.state, name.partition(":")
    context.check_tenant_access(tenant or None)
    check_memory_tenant(context, tenant)
    partitions = (
        partition
        for partition in state.partitions
        if partition[2] == kind and context.reader.can_access(partition[0])
    )
    nodes = (
        state.resolve_alias(Node(*partition, key))
        for partition in partitions
        if tenant in (None, partition[0]) and (scope is None or partition[1] in ("", scope))
    )
    matches = [node for node in nodes if state.revisions.get(node)]
    matches = [node for node in matches if node.tenant == DEFAULT_TENANT] or matches
    if len(matches) > 1:
        locations = ", ".join(f"{node.tenant} {node.scope}".strip() for node in matches[:10])
        raise BadInput(f"there is a {name} in each of: {locations}; give --tenant or --scope")
    reader_tenants = context.reader.tenants
    tenant = tenant or (reader_tenants[0] if reader_tenants else DEFAULT_TENANT)
    active_schema = state.find_schema(kind)
    is_scoped = active_schema is not None and active_schema.schema.identity == "scoped"
    return matches[0] if matches else Node(tenant, scope if scope and is_scoped else "", kind, key)


def get_belief_detail(context: ReadContext, node: Node, valid_at: datetime | None) -> BeliefDetail:
    state = context.state
    latest = state.revisions.get(node)
    current = find_revision_valid_at(state, latest, valid_at) if latest else None
    holds = tuple(hold.id for hold in state.iter_pending_holds(state.node_holds.get(node, ())))
    if current:
        integrity, reason = get_integrity(context, current.seq)
    elif latest:
        end_reason = "it was retracted" if valid_at is None else "it was not valid at that time"
        integrity, reason = "invalidated", end_reason
    else:
        known_ids = (
            other.id
            for other in state.partitions.get(node.partition, ())[:_MAX_SUGGESTION_CANDIDATES]
            if state.get_belief(other)
        )
        hint = f"; it waits in hold {holds[0]}" if holds else format_suggestion(node.id, known_ids)
        integrity, reason = "invalidated", f"{node.id} does not exist{hint}"
    history = [
        build_belief(context, revision)
        for revision in islice(state.revisions.iter_versions(node), MAX_HISTORY)
    ]
    contradictions = [
        pair
        for pair in state.list_contradictions(node)[-MAX_HISTORY:]
        if has_both_sides(context, pair)
    ]
    aliases = tuple(alias.node.id for alias in state.aliases.values() if alias.target == node)
    return BeliefDetail(
        moment=context.moment,
        id=node.id,
        exists=current is not None,
        integrity=integrity,
        integrity_reason=reason,
        revision=current.number if current else None,
        belief=build_belief(context, current) if current else None,
        known_kind=state.find_schema(node.kind) is not None,
        history=tuple(reversed(history)),
        contradictions=tuple(
            build_contradiction_row(context, contradiction) for contradiction in contradictions
        ),
        aliases=aliases,
        holds=holds,
        cited_by=list_citing_actions(context, node, aliases)
        if context.reader.has_role(*READER_ROLES)
        else (),
    )
