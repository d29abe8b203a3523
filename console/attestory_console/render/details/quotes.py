"""Quote untrusted text. Every line starts with a bar, so it cannot imitate the console's text."""

import json
from collections.abc import Collection, Mapping

from attestory_console.render.escaping import count_hidden_characters, escape_text, stringify_value
from attestory_console.render.labels import format_count
from attestory_console.render.layout import Document

_MAX_VALUE_LENGTH, _MAX_NAME_LENGTH, _MAX_FIELD_COUNT = 400, 60, 40


def add_quote(
    document: Document, text: str, style: str = "", *, untruncated: bool = False
) -> Document:
    limit = None if untruncated or document.is_printed else _MAX_VALUE_LENGTH
    rendered = escape_text(text, style, limit=limit, keep_newlines=True)
    return document.add_prefixed(("┃ ", "warn"), rendered, repeat_prefix=True)


def add_quoted_fields(
    document: Document,
    raw_fields: Mapping[str, object],
    style: str = "",
    *,
    untruncated: bool = False,
) -> Document:
    untruncated = untruncated or document.is_printed
    fields = [
        (name, stringify_value(value)) for name, value in raw_fields.items() if value is not None
    ]
    for name, value in fields if untruncated else fields[:_MAX_FIELD_COUNT]:
        label = escape_text(name, "muted", limit=None if untruncated else _MAX_NAME_LENGTH)
        text = escape_text(
            value, style, limit=None if untruncated else _MAX_VALUE_LENGTH, keep_newlines=True
        )
        document.add_prefixed(("┃ ", "warn"), label, (": ", "muted"), text, repeat_prefix=True)
    is_long = any(len(v) > _MAX_VALUE_LENGTH or len(n) > _MAX_NAME_LENGTH for n, v in fields)
    if not untruncated and (is_long or len(fields) > _MAX_FIELD_COUNT):
        document.add_paragraph(("Truncated. Press r for the full text.", "warn.strong"))
    return document


def add_untrusted_text(
    document: Document, request: object, omit: Collection[str] = (), author: str = "the agent"
) -> None:
    """Quote `request`, without the fields in `omit` unless `document` is printed."""
    omit = () if document.is_printed else omit
    raw_fields = request if isinstance(request, dict) else {"body": request}
    fields = {
        name: stringify_value(value) for name, value in raw_fields.items() if name not in omit
    }
    if fields or document.is_printed:
        hidden_count = sum(count_hidden_characters(name + value) for name, value in fields.items())
        warning = f"; {format_count(hidden_count, 'hidden character')}" if hidden_count else ""
        document.add_heading(f"written by {author}", (f" unverified{warning}", "warn"))
        if document.is_printed:  # JSON shows each value's type, and escapes its line breaks
            add_quote(document, json.dumps(request, ensure_ascii=False, indent=2))
        else:
            add_quoted_fields(document, fields)
