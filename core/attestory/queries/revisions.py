"""Convert revisions to `Belief` results, and find the revision that is valid at a given time."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from attestory.errors import BadInput
from attestory.ledger.trust import TrustState
from attestory.memory.dates import parse_date
from attestory.memory.state import MemoryState, Node, Revision, SourceClass, WriteAction
from attestory.queries.context import ReadContext
from attestory.timestamps import parse_time


class Belief(Struct, frozen=True):
    """One revision of a node, with its provenance."""

    id: str
    node: Node
    revision: int
    action: WriteAction
    claim: str
    fields: dict[str, Any]
    """Verbatim, evidence included."""
    writer: str
    writer_is_agent: bool
    source: str
    scope: str
    source_class: SourceClass
    seq: int
    at: datetime
    valid_from: datetime
    valid_until: datetime | None
    protected_by: str | None
    gap: str | None
    unmapped: bool
    hold: int | None
    """The hold that approved it, if any."""
    integrity: TrustState
    contradicted: bool
    claim_field: str = ""
    """The name of the claim field or, without one, of the first content field."""
    term_given: str | None = None
    """If an owner assigned its term instead of the writer: the term, the owner and the entry."""


def build_belief(context: ReadContext, revision: Revision) -> Belief:
    state, node, content = context.state, revision.node, revision.content
    kind = state.get_kind(node.kind)
    return Belief(
        id=node.id,
        node=node,
        revision=revision.number,
        action=revision.action,
        claim=state.get_claim_text(node, content).strip(),
        fields=content.fields,
        writer=content.writer.name,
        writer_is_agent=content.writer.is_agent,
        source=content.source,
        scope=content.scope,
        source_class=content.source_class,
        seq=revision.seq,
        at=revision.at,
        valid_from=content.effective_from,
        valid_until=content.valid_until,
        protected_by=content.protected_by.name if content.protected_by else None,
        gap=content.gap.slug if content.gap else None,
        unmapped=content.unmapped,
        hold=revision.hold,
        integrity=get_integrity(context, revision.seq)[0],
        contradicted=is_contradicted(state, node),
        claim_field=kind.claim_field or next(iter(kind.content_fields), ""),
        term_given=describe_assigned_term(state, revision),
    )


def describe_assigned_term(state: MemoryState, revision: Revision) -> str | None:
    gap, fields = revision.content.gap, revision.content.fields
    verdict = state.gap_verdicts.as_of(revision.seq).get(gap) if gap else None
    if verdict and verdict.term and verdict.term in fields.values():
        return f"{verdict.term}, {verdict.state} by {verdict.by} in #{verdict.seq}"
    return None


def is_contradicted(state: MemoryState, node: Node) -> bool:
    return any(
        contradiction.resolution is None for contradiction in state.list_contradictions(node)
    )


def get_integrity(context: ReadContext, seq: int) -> tuple[TrustState, str]:
    """Return the trust state of entry `seq` and the reason for it.

    An earlier fault invalidates it too, since that may affect the schema and authority that
    admitted it.
    """
    head = context.head
    if head.trust == "verified":
        return "verified", "its entry is in an intact chain"
    if head.report is None or head.trust != "invalidated":
        return "unverified", "no trusted checkpoint or key confirms this copy of the ledger yet"
    if any(fault.seq <= seq and fault.aspect != "views" for fault in head.report.faults):
        return "invalidated", "the ledger is broken at or before this node's entry"
    return "unverified", "its entry is valid, but the chain is broken later in the log"


def parse_valid_time(context: ReadContext, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        return parse_date(text)
    except ValueError as date_error:
        try:
            return parse_time(text, context.moment.time)
        except BadInput:
            raise BadInput(f"{date_error}, or a time such as 12:03 or 2h ago") from None


def find_revision_valid_at(
    state: MemoryState, latest: Revision, valid_at: datetime | None
) -> Revision | None:
    """Return `latest` or, with `valid_at`, the node's latest revision that had begun by then.

    Return None if that revision is a retraction or had ended by `valid_at`.
    """
    result: Revision | None = latest
    if valid_at and valid_at < latest.content.effective_from:
        earlier = state.revisions.iter_versions(latest.node)
        result = next(
            (revision for revision in earlier if revision.content.effective_from <= valid_at), None
        )
    if (
        result is None
        or result.content.retracted
        or (valid_at and result.content.has_ended(valid_at))
    ):
        return None
    return result
