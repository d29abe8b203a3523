"""List contradictions: pairs of claims that disagree."""

from datetime import datetime

from msgspec import Struct

from attestory.memory.state import Contradiction
from attestory.queries.context import Moment, ReadContext, compute_page_offset
from attestory.queries.revisions import Belief, build_belief


class Side(Struct, frozen=True):
    claim: str
    belief: Belief
    """The revision that made the claim."""


class ContradictionRow(Struct, frozen=True):
    id: int
    nodes: tuple[str, str]
    detector: str
    detail: str
    state: str
    """`active` or `resolved`."""
    at: datetime
    sides: tuple[Side, Side]
    """In write order. Neither takes precedence."""
    resolution: str | None
    resolved_by: int | None


class Contradictions(Struct, frozen=True):
    moment: Moment
    total: int
    offset: int
    rows: list[ContradictionRow]
    """Newest first."""


def build_contradiction_row(context: ReadContext, contradiction: Contradiction) -> ContradictionRow:
    revisions = filter(
        None, map(context.state.revisions.as_of(contradiction.id).get, contradiction.nodes)
    )
    first, second = (
        Side(claim, build_belief(context, revision))
        for claim, revision in zip(contradiction.claims, revisions, strict=True)
    )
    return ContradictionRow(
        id=contradiction.id,
        nodes=(contradiction.nodes[0].id, contradiction.nodes[1].id),
        detector=contradiction.detector,
        detail=contradiction.detail,
        state=_get_status(contradiction),
        at=contradiction.at,
        sides=(first, second),
        resolution=contradiction.resolution,
        resolved_by=contradiction.resolved_by,
    )


def list_contradictions(
    context: ReadContext, status: str, text: str, offset: int, around: int | None, limit: int
) -> Contradictions:
    state, can_read_tenant = context.state, context.reader.can_access
    matches = [
        contradiction
        for contradiction in reversed(state.contradictions.values())
        if can_read_tenant(contradiction.nodes[0].tenant)
        and status in ("all", _get_status(contradiction))
    ]
    for word in text.casefold().split():
        matches = [
            contradiction for contradiction in matches if word in _get_search_text(contradiction)
        ]
    if context.head.trust == "invalidated":
        matches = [
            contradiction for contradiction in matches if has_both_sides(context, contradiction)
        ]
    ids = [contradiction.id for contradiction in matches]
    offset = compute_page_offset(ids, offset, around, limit)
    rows = [
        build_contradiction_row(context, contradiction)
        for contradiction in matches[offset : offset + max(limit, 0)]
    ]
    return Contradictions(context.moment, len(matches), offset, rows)


def has_both_sides(context: ReadContext, contradiction: Contradiction) -> bool:
    """Return whether both revisions exist. A corrupt ledger may have lost either entry."""
    return all(map(context.state.revisions.as_of(contradiction.id).get, contradiction.nodes))


def _get_status(contradiction: Contradiction) -> str:
    return "resolved" if contradiction.resolution else "active"


def _get_search_text(contradiction: Contradiction) -> str:
    return " ".join(
        (*(node.id for node in contradiction.nodes), *contradiction.claims, contradiction.detector)
    ).casefold()
