"""Render a held memory item for an approver."""

from collections.abc import Collection

from attestory.results import Belief, MemoryHold
from attestory_console.render.details.belief import (
    add_findings,
    add_provenance,
    get_nondefault_tenant,
)
from attestory_console.render.details.quotes import add_quoted_fields, add_untrusted_text
from attestory_console.render.escaping import format_list
from attestory_console.render.layout import Document


def add_memory_details(document: Document, item: MemoryHold, rules: Collection[str]) -> None:
    """Add `item` to `document`, omitting the findings of `rules`, already shown."""
    if item.old:
        document.add_blank_line().add_columns(*_describe_change(document, item, item.old))
    for similar_belief in item.similar:
        title = f"similar to {similar_belief.id}" if document.is_printed else "in memory"
        existing = add_quoted_fields(
            document.create_child().add_heading(title),
            similar_belief.fields,
        )
        proposed = add_quoted_fields(
            document.create_child().add_heading("proposed"), item.fields, "bold"
        )
        document.add_blank_line().add_columns(
            add_provenance(existing, similar_belief), _add_origin(proposed, item)
        )
    if item.similar and document.is_printed:
        document.add_blank_line().add_paragraph(
            "`approve` keeps both; `alias record` makes it an alias of that node."
        )
    elif item.similar:
        document.add_blank_line().add_key_table(
            ("a", "keeps both, as two nodes"),
            ("s", "records it as an alias, which can be undone"),
            ("x", "rejects it"),
        )
    elif item.similar_held:
        document.add_blank_line().add_paragraph(
            f"{format_list(item.similar_held)} is not in memory, so it can have no alias yet."
        )
    source_fields = {"source": item.source, "no term fits": item.gap_reason}
    by = "the agent" if item.writer_is_agent else "a person"
    add_untrusted_text(document, item.fields, author=by)
    add_quoted_fields(document, source_fields)
    if not (item.similar or item.old):
        _add_origin(document, item)
    add_findings(document, [f for f in item.findings if f.check not in rules])
    if item.followers:
        names = ", ".join(item.followers) if document.is_printed else format_list(item.followers)
        note = ", applied or rejected with it" * document.is_printed
        document.add_heading(f"dependent items{note}").add_paragraph(names)


def _describe_change(
    document: Document, item: MemoryHold, old: Belief
) -> tuple[Document, Document]:
    before = document.create_child().add_heading("old", (f" revision {old.revision}", "muted"))
    after = document.create_child().add_heading("new", (" proposed", "muted"))
    if item.retracts:
        add_quoted_fields(before, old.fields)
        after.add_paragraph(("retracted", "bad.strong"))
    else:
        add_quoted_fields(before, {c.field: _format_optional(c.old) for c in item.changes}, "bad")
        add_quoted_fields(after, {c.field: _format_optional(c.new) for c in item.changes}, "good")
    return add_provenance(before, old), _add_origin(after, item)


def _format_optional(value: object) -> object:
    return "(none)" if value is None else value


def _add_origin(document: Document, item: MemoryHold) -> Document:
    return document.add_fields(
        ("by", item.writer),
        ("tenant", get_nondefault_tenant(item.node)),
        ("scope", item.scope),
        ("class", item.source_class),
        ("gap", item.gap),
    )
