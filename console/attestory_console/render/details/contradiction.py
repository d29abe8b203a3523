"""Render two contradictory claims side by side, with equal prominence."""

from attestory.results import ContradictionRow, Side
from attestory_console.render.details.belief import add_provenance
from attestory_console.render.details.quotes import add_quote, add_quoted_fields
from attestory_console.render.layout import Document
from attestory_console.render.states import format_state_label


def describe_contradiction(row: ContradictionRow, document: Document | None = None) -> Document:
    document = document or Document()
    if document.is_printed:
        state = format_state_label(
            "contradicted" if row.state == "active" else "resolved", row.state
        )
        document.add_blank_line().add_paragraph((row.id, "bold"), " ", state)
    document.add_grid(
        [
            (("FOUND BY", "warn.strong"), (row.detector, "bold")),
            (("BECAUSE", "muted.strong"), row.detail),
        ]
    )
    if row.resolution:
        document.add_blank_line().add_paragraph(
            ("✓ RESOLVED ", "good.strong"), f"in #{row.resolved_by}: {row.resolution}"
        )
    claims = [_add_claim(document.create_child(), side) for side in row.sides]
    if document.is_printed:  # its columns are stacked, so each claim stays with its provenance
        document.add_blank_line().add_columns(*map(_add_origin, claims, row.sides, strict=True))
    else:
        document.add_blank_line().add_columns(*claims)
        document.add_blank_line().add_columns(
            *(_add_origin(Document(), side) for side in row.sides)
        )
    if not row.resolution:
        document.add_blank_line().add_paragraph(
            ("Memory keeps both; neither takes precedence.", "muted")
        )
    return document


def _add_claim(document: Document, side: Side) -> Document:
    return add_quote(document.add_paragraph((side.belief.id, "accent.strong")), side.claim, "bold")


def _add_origin(document: Document, side: Side) -> Document:
    return add_quoted_fields(add_provenance(document, side.belief), {"source": side.belief.source})
