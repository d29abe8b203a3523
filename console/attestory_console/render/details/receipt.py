"""Render one entry. For a verdict: human → mandate → agent → action → policy → outcome."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

import msgspec

from attestory.currency import format_amount
from attestory.results import CheckRow, Circumstance, Explanation, Mandate, Node, Row
from attestory.timestamps import format_display_time
from attestory_console.render.details.belief import add_citations, add_findings, add_revision
from attestory_console.render.details.quotes import add_quote, add_untrusted_text
from attestory_console.render.escaping import escape_text, stringify_value
from attestory_console.render.labels import (
    DAMAGED_LABEL,
    format_agent_id,
    format_count,
    format_entry_line,
    get_verdict_label,
)
from attestory_console.render.layout import Document, TextPart, build_line
from attestory_console.render.states import format_state_label

_CHECK_RESULT_STYLES = {"passed": ("✓", "good"), "failed": ("✗", "bad"), "held": ("◆", "warn")}
_EXPANDED_ENTRY_TYPES = ("person.add", "person.rekey", "records.set", "records.remove")
"""Entry types whose signed fields are listed, since their summary omits them."""


def format_entry_title(entry: Explanation) -> TextPart:
    return build_line(
        f"#{entry.seq} ",
        get_verdict_label(entry.decision).to_text() if entry.decision else entry.type,
    )


def get_belief_nodes(entry: Explanation) -> list[Node]:
    return [node for node in (entry.node, *(cited.node for cited in entry.relies_on)) if node]


def explain_entry(
    entry: Explanation, document: Document | None = None, *, trusted: bool
) -> Document:
    document = document or Document()
    if document.is_printed:
        document.add_fields(
            ("entry", f"#{entry.seq} {entry.type}"),
            ("integrity", format_state_label(entry.integrity)),
            ("hold", None if entry.hold is None else str(entry.hold)),
        )
    if entry.integrity == "invalidated":
        document.add_paragraph(
            DAMAGED_LABEL.to_badge(), (" Do not rely on what this entry says.", "bad")
        )
    elif not trusted:
        document.add_paragraph(("? Unverified: this entry has not been verified yet.", "warn"))
    if entry.decision:
        _add_verdict(document, entry)
    else:
        _add_statement(document, entry)
    add_entry_list(document, "related entries", entry.related, entry.moment.time)
    return document


def _add_statement(document: Document, entry: Explanation) -> None:
    document.add_paragraph((entry.summary, "bold")).add_blank_line().add_fields(
        ("at", format_display_time(entry.at) if entry.at else None),
        ("signed by", entry.signer),
        ("tenant", None if entry.belief else entry.tenant),
    )
    if entry.belief:
        add_revision(document.add_blank_line(), entry.belief)
    add_findings(document, entry.findings)
    if document.is_printed:
        add_quote(document.add_heading("the entry, as stored"), entry.line)
        return
    if entry.node:
        document.add_blank_line().add_paragraph(
            ("i", "accent.strong"), (" shows this belief's history", "muted")
        )
    if mandate := entry.mandate:
        document.add_heading("mandate").add_fields(
            ("agent", mandate.agent_id),
            ("actions", ", ".join(mandate.actions)),
            ("purpose", mandate.purpose),
            ("limits", _format_limits(mandate).removeprefix(", ")),
            ("until", format_display_time(mandate.expires_at)),
        )
    elif entry.type in _EXPANDED_ENTRY_TYPES and (act := _parse_signed_act(entry.line)):
        signed_fields = ((name, value) for name, value in act.items() if value and name != "tenant")
        document.add_heading("what was signed")
        document.add_fields(
            *(
                (name, escape_text(stringify_value(value), limit=400))
                for name, value in signed_fields
            )
        )


def _parse_signed_act(stored: str) -> dict[str, object]:
    """Return the signed act's fields, or an empty dict if `stored` cannot be parsed."""
    try:
        return dict(msgspec.json.decode(stored)["body"]["statement"]["act"])
    except ValueError, LookupError, TypeError, RecursionError:
        return {}


def _add_verdict(document: Document, entry: Explanation) -> None:
    document.add_paragraph(
        get_verdict_label(entry.decision or "").to_badge(), " ", (entry.summary, "bold")
    )
    if entry.reason != "PERMITTED" or document.is_printed:
        detail_suffix = f": {entry.detail}" if entry.detail else ""
        document.add_paragraph(
            (entry.reason, f"{get_verdict_label(entry.decision or '').style}.strong"), detail_suffix
        )
    timestamp = format_display_time(entry.at) if entry.at else None
    facts = (timestamp, entry.request_id, entry.tenant)
    document.add_paragraph((" · ".join(fact for fact in facts if fact), "muted"))
    failed = [check for check in entry.checks if check.result == "failed"]
    for check in failed:
        document.add_heading("failing check", (f" ✗ {check.name}", "bad.strong"))
        document.add_fields(("requested", check.asked), ("allowed", (check.allowed, "bad")))
    document.add_heading("authority")
    add_authority_chain(document, entry)
    add_citations(document, entry.relies_on)
    _add_circumstances(document, entry.circumstances)
    add_checks(document, [check for check in entry.checks if check not in failed])
    add_trusted_records(document, entry)
    add_untrusted_text(document, entry.request)


def _add_circumstances(document: Document, circumstances: Sequence[Circumstance]) -> None:
    if circumstances:
        document.add_heading("then", (" when it was judged", "muted"))
        document.add_fields(*((item.name, item.then) for item in circumstances))
    if changed := [item for item in circumstances if item.now != item.then]:
        template = "then {0.then}; now {0.now}" if document.is_printed else "{0.now}"
        document.add_heading("changed later", (" the verdict is unaffected", "muted"))
        document.add_fields(*((item.name, (template.format(item), "past")) for item in changed))


def _format_limits(mandate: Mandate) -> str:
    max_amount, max_total, max_uses = (
        mandate.max_amount_cents,
        mandate.max_total_cents,
        mandate.max_uses,
    )
    return (
        (f", up to {format_amount(max_amount, mandate.currency)}" if max_amount else "")
        + (f", {format_amount(max_total, mandate.currency)} in all" if max_total else "")
        + (f", {format_count(max_uses, 'use')}" if max_uses else "")
    )


def add_authority_chain(document: Document, entry: Explanation) -> None:
    """Add each link of the receipt's authority chain, indented under its parent."""
    roles = f" ({', '.join(entry.human_roles)})" if entry.human_roles else ""
    limits = _format_limits(entry.mandate) if entry.mandate else ""
    record = f", {entry.record.key}" if entry.record else ""
    digest = f" {(entry.policy_sha256 or '')[: None if document.is_printed else 12]}"
    outcome = entry.outcome or "none reported"
    if entry.outcome and document.is_printed:
        outcome += " (agent-reported)"
    links = [
        entry.human_id and build_line((entry.human_id, "bold"), (roles, "muted")),
        entry.mandate_id and build_line((entry.mandate_id, "accent"), (limits, "muted")),
        build_line(entry.agent_id or "an unknown caller"),
        build_line(entry.summary, (record, "muted")),
        entry.policy_id and build_line(("policy ", "muted"), entry.policy_id, (digest, "muted")),
        entry.approvers
        and build_line(("approved by ", "muted"), (", ".join(entry.approvers), "bold")),
        entry.decision == "PERMIT" and build_line(("outcome ", "muted"), outcome),
    ]
    for depth, link in enumerate(link for link in links if link):
        document.add_prefixed(("  " * (depth - 1) + "└ " if depth else "", "muted"), link)
    if document.is_printed:
        document.add_fields(
            ("request", entry.request_id),
            ("mandate digest", entry.mandate_sha256),
            ("risk", entry.risk),
            ("controls", ", ".join(entry.controls)),
        )


def add_checks(document: Document, rows: Sequence[CheckRow], title: str = "checks") -> None:
    if not rows:
        return
    table: list[Sequence[TextPart]] = [("", ("requested", "muted"), ("allowed", "muted"))]
    for row in rows:
        symbol, style = _CHECK_RESULT_STYLES[row.result]
        emphasis = "" if row.result == "passed" else style
        name = build_line((f"{symbol} ", f"{style}.strong"), (row.name, emphasis))
        requested = format_agent_id(document, row.asked) if row.name == "agent" else row.asked
        table.append((name, requested, (row.allowed, emphasis or "muted")))
    document.add_heading(title).add_grid(table)


def add_trusted_records(document: Document, receipt: Explanation) -> None:
    inherited = ((ancestor.record, ancestor.fields) for ancestor in receipt.inherited_records)
    for record, fields in ((receipt.record, receipt.record_fields), *inherited):
        if record and (fields or document.is_printed):
            name = f"{record.type} {record.key}" if document.is_printed else record.key
            document.add_heading("trusted record", (f" {name}", "muted"))
            document.add_fields(
                *((name, stringify_value(value)) for name, value in (fields or {}).items())
            )


def add_entry_list(
    document: Document, title: str, rows: Sequence[Row], today: datetime | None = None
) -> None:
    """Add one abbreviated line per row. Commands print `rows` separately, in `log`'s format."""
    if rows and not document.is_printed:
        digits = len(str(max(row.seq for row in rows)))
        document.add_heading(title).add_rows(
            partial(format_entry_line, row, digits=digits, today=today) for row in rows
        )


def describe_raw_entry(stored: str) -> Document:
    """Render the full stored line, adding only whitespace between its values."""
    try:
        text = escape_text(msgspec.json.format(stored), keep_newlines=True)
    except msgspec.DecodeError, RecursionError:
        return Document().add_paragraph(escape_text(stored))
    document = Document()
    for text_line in text.split():
        indent = min(len(text_line.plain) - len(text_line.plain.lstrip(" ")), 24)
        text_line.highlight_regex(r'^ *"(?:[^"\\]|\\.)*":', "accent")
        document.add_prefixed(" " * indent, text_line[indent:])
    return document
