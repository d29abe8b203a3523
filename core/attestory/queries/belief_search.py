"""Search beliefs by kind, field value and text."""

from datetime import datetime
from operator import attrgetter

from msgspec import Struct

from attestory.errors import BadInput
from attestory.memory.batch import to_text
from attestory.memory.state import MemoryState, Revision, to_list
from attestory.parsing.input_files import format_suggestion
from attestory.queries.beliefs import check_memory_tenant
from attestory.queries.context import Moment, ReadContext
from attestory.queries.revisions import Belief, find_revision_valid_at


class Recalled(Struct, frozen=True):
    moment: Moment
    total: int
    beliefs: list[Belief]


def search_beliefs(
    context: ReadContext,
    text: str,
    kind: str | None,
    fields: dict[str, str],
    valid_at: datetime | None,
    tenant: str | None,
    scope: str | None,
) -> list[Revision]:
    """Return the beliefs that contain every word of `text` and match `fields`, newest first.

    Comparisons ignore case.
    """
    state, kinds = context.state, context.state.list_kind_names()
    if kind is not None and kind not in kinds:
        raise BadInput(f"no schema has the kind {kind}{format_suggestion(kind, kinds)}")
    latest = _list_latest_revisions(context, kind, tenant)
    if valid_at is None:
        matches = [revision for revision in latest if revision.action != "retract"]
    else:
        matches = [
            belief
            for revision in latest
            if (belief := find_revision_valid_at(state, revision, valid_at))
        ]
    if scope is not None:
        matches = [belief for belief in matches if belief.content.scope == scope]
    for name, value in fields.items():
        matches = _filter_by_field(state, matches, name, value.casefold())
    for word in text.casefold().split():
        matches = [belief for belief in matches if word in belief.text]
    return sorted(matches, key=attrgetter("seq"), reverse=True)


def _list_latest_revisions(
    context: ReadContext, kind: str | None, tenant: str | None
) -> list[Revision]:
    """Return the latest revision of each visible node that matches `kind` and `tenant`."""
    state, reader = context.state, context.reader
    context.check_tenant_access(tenant)
    check_memory_tenant(context, tenant)
    if kind is None and tenant is None and reader.tenants is None:
        return state.revisions.values()
    return [
        revision
        for partition in state.partitions
        if reader.can_access(partition[0])
        and tenant in (None, partition[0])
        and kind in (None, partition[2])
        for revision in filter(None, map(state.revisions.get, state.partitions[partition]))
    ]


def _filter_by_field(
    state: MemoryState, beliefs: list[Revision], name: str, value: str
) -> list[Revision]:
    candidates = [belief for belief in beliefs if name in belief.content.fields]
    if beliefs and not candidates:
        names = {name for belief in beliefs[:2000] for name in belief.content.fields}
        raise BadInput(f"no matching belief has a field {name}{format_suggestion(name, names)}")
    # Unless an alias resolves to `value`, it must occur in the text, which is faster to search.
    if not any(alias.target.key.strip().casefold() == value for alias in state.aliases.values()):
        candidates = [belief for belief in candidates if value in belief.text]
    return [belief for belief in candidates if _has_field_value(state, belief, name, value)]


def _has_field_value(state: MemoryState, belief: Revision, name: str, value: str) -> bool:
    values = [to_text(item) for item in to_list(belief.content.fields.get(name))]
    if target := state.get_kind(belief.node.kind).refs.get(name):
        values += [state.resolve_alias(belief.node.make_sibling(target, key)).key for key in values]
    return any(item.strip().casefold() == value for item in values)
