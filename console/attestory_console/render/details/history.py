"""Render a belief's history: its revisions, conflicting claims and the actions that cited it."""

from attestory.results import BeliefDetail
from attestory.timestamps import format_display_time
from attestory_console.render.details.belief import add_revision
from attestory_console.render.details.contradiction import describe_contradiction
from attestory_console.render.details.quotes import add_quote
from attestory_console.render.details.receipt import add_entry_list
from attestory_console.render.labels import TRUST_LABELS, StatusLabel
from attestory_console.render.layout import Document

CONTRADICTED_LABEL = StatusLabel("≠", "CONTRADICTED", "warn")


def describe_history(detail: BeliefDetail, document: Document | None = None) -> Document:
    document = document or Document()
    if document.is_printed:
        document.add_paragraph((detail.id, "bold"), f" revision {detail.revision}" * detail.exists)
    state = (
        TRUST_LABELS[detail.integrity]
        if detail.exists or document.is_printed
        else StatusLabel("○", "NOT BELIEVED", "warn")
    )
    as_of_label = "" if detail.moment.live else f" As of {format_display_time(detail.moment.time)}."
    document.add_paragraph(
        state.to_text() if document.is_printed else state.to_badge(),
        (f" {detail.integrity_reason}.{as_of_label}", "muted"),
    )
    document.add_fields(
        ("also known as", ", ".join(detail.aliases)),
        ("waiting", ", ".join(f"hold {hold}" for hold in detail.holds)),
    )
    # `history` is limited in length, so it can omit the revision that was valid at a past time.
    revisions = {belief.revision: belief for belief in (detail.belief, *detail.history) if belief}
    for _, belief in sorted(revisions.items(), reverse=True):
        current = (" current", "good.strong") if belief.revision == detail.revision else ""
        document.add_heading(f"revision {belief.revision}", (f" {belief.action}", "muted"), current)
        add_revision(document, belief, untruncated=True)
    if detail.contradictions:
        document.add_heading("competing claims")
    for row in detail.contradictions:
        if document.is_printed:
            describe_contradiction(row, document)
            continue
        other_side = row.sides[1 if row.nodes[0] == detail.id else 0]
        label = ("resolved", "muted") if row.resolution else CONTRADICTED_LABEL.to_text()
        document.add_paragraph(
            label,
            " by ",
            (other_side.belief.id, "bold"),
            (f" {row.resolution or row.detail}", "muted"),
        )
        add_quote(document, other_side.claim)
    add_entry_list(document, "actions that relied on it", detail.cited_by, detail.moment.time)
    return document
