"""Render a vocabulary gap, a preview of its promotion, and the vocabularies."""

from collections.abc import Sequence

from attestory.inputs import DEFAULT_MIN_SCOPES
from attestory.results import GapDetail, GapRow, Promotion, SchemaFiles
from attestory_console.render.details.quotes import add_quote, add_quoted_fields
from attestory_console.render.escaping import escape_text, format_list
from attestory_console.render.labels import (
    StatusLabel,
    format_agent_id,
    format_count,
)
from attestory_console.render.layout import Document, build_line

_MAX_LISTED = 500


def get_gap_label(row: GapRow) -> StatusLabel:
    if row.state == "open":
        return (
            StatusLabel("▲", "promotable", "good")
            if row.promotable
            else StatusLabel("○", "open", "muted")
        )
    return StatusLabel("✓" if row.term else "✗", row.state, "muted")


def describe_gap(gap: GapDetail, document: Document | None = None) -> Document:
    document = document or Document()
    row, verdict = gap.row, gap.verdict
    version = f", version {gap.version}" if gap.version else ""
    threshold_note = (
        f"; {DEFAULT_MIN_SCOPES} make it promotable"
        if row.state == "open" and not row.promotable
        else ""
    )
    document.add_paragraph(get_gap_label(row).to_text(), " ", (row.slug, "bold")).add_blank_line()
    document.add_fields(
        ("term", row.term and (row.term, "accent")),
        ("decided", f"by {verdict.by}, in #{verdict.seq}" if verdict else None),
        ("named by", format_count(row.scopes, "independent scope") + threshold_note),
        ("applied", format_count(row.observations, "observation")),
        ("held", f"{row.held:,}, not counted" if row.held else None),
        ("vocabulary", f"{row.gap.schema}/{row.gap.vocabulary}{version}"),
        ("categories", ", ".join(gap.categories) if document.is_printed else None),
    )
    if not row.term:
        add_nearest_terms(document, gap, " m maps the gap to one")
    omitted_count = row.observations + row.held - len(gap.examples)
    document.add_heading(
        "examples", (f" and {omitted_count:,} more" if omitted_count else "", "muted")
    )
    for example in gap.examples:
        origin = ", ".join(filter(None, (example.scope, format_agent_id(document, example.writer))))
        held = (f" ◆ hold {example.hold}" if example.hold else "", "warn")
        document.add_paragraph((example.id, "accent"), (f" {origin}", "muted"), held)
        notes = {"source": example.source if document.is_printed else None, "why": example.reason}
        add_quoted_fields(add_quote(document, example.claim), notes, "muted")
    return document


def add_nearest_terms(document: Document, gap: GapDetail, hint: str = "") -> Document:
    if document.is_printed:
        hint = f" to use one, `gaps map {gap.row.slug} --term TERM`"
    if gap.nearest:
        document.add_heading("nearest terms", (hint, "muted"))
    return document.add_grid(
        ((candidate.term, "accent"), candidate.definition or "") for candidate in gap.nearest
    )


def describe_promotion(preview: Promotion, document: Document | None = None) -> Document:
    document = document or Document()
    scopes = preview.detail.row.scopes
    document.add_fields(
        ("independent scopes", str(scopes) if document.is_printed else None),
        ("beliefs to update", escape_text(format_list(preview.items, _MAX_LISTED))),
        ("holds that go stale", escape_text(format_list(preview.stale_holds, _MAX_LISTED))),
        (
            "note",
            (f"only {format_count(scopes, 'scope')} named it", "warn")
            if scopes < DEFAULT_MIN_SCOPES
            else None,
        ),
    )
    document.add_heading("vocabulary", (f" version {preview.act.vocabulary.version}", "muted"))
    for text in preview.diff.split("\n")[0 if document.is_printed else 3 :]:
        if text.startswith("@@") and not document.is_printed:
            document.add_paragraph((" …", "muted"))
        else:
            style = {"+": "good", "-": "bad"}.get(text[:1], "muted")
            document.add_prefixed((text[:1], style), (text[1:], style))
    return add_nearest_terms(document, preview.detail, " to use one, go back and press m")


def describe_vocabularies(schemas: Sequence[SchemaFiles]) -> Document:
    document = Document()
    vocabularies = [
        (f.schema.name, *item) for f in schemas for item in f.schema.vocabularies.items()
    ]
    for schema, name, vocabulary in vocabularies:
        version = f" version {vocabulary.version}," if vocabulary.version else ""
        document.add_heading(
            f"{schema}/{name}",
            (f"{version} {format_count(len(vocabulary.terms), 'term')}", "muted"),
        )
        document.add_grid(
            (
                (vocabulary.categories.get(term_name, ""), "muted"),
                (term_name, "accent"),
                build_line(
                    ("Deprecated. " * (term.status != "active"), "warn"),
                    term.definition or "",
                    (f" (from the gap {gap})" if (gap := term.promoted_from_gap) else "", "good"),
                ),
            )
            for term_name, term in sorted(
                vocabulary.terms.items(), key=lambda item: vocabulary.categories.get(item[0], "")
            )
        )
    return (
        document
        if vocabularies
        else document.add_paragraph("There is no vocabulary at this moment.")
    )
