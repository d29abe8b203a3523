"""Compare past and current state, so that "revoked now" is not read as "unauthorised then"."""

from collections.abc import Sequence

from attestory.results import Circumstance, Explanation, Moment
from attestory.timestamps import format_display_time
from attestory_console.render.labels import get_verdict_label
from attestory_console.render.layout import Document, TextPart


def describe_comparison(
    entry: Explanation | None, then: Moment, changes: Sequence[Circumstance]
) -> Document:
    """Show the ledger's `changes` since `then`, and those that concern the verdict in `entry`."""
    document = Document()
    if entry and entry.decision:
        _add_receipt_comparison(document, entry)
    document.add_heading("the ledger", (f" since {format_display_time(then.time)}", "muted"))
    if changes:
        return _add_comparison_table(document, changes)
    return document.add_paragraph("Nothing has changed.")


def _add_receipt_comparison(document: Document, entry: Explanation) -> None:
    document.add_paragraph(
        get_verdict_label(entry.decision or "").to_badge(),
        " ",
        (f"#{entry.seq} {entry.summary}", "bold"),
    )
    time_label = f" at {format_display_time(entry.at)}" if entry.at else ""
    document.add_paragraph(
        f"It was judged{time_label}, by the state THEN. "
        "What has changed since applies to later requests, and does not alter this verdict."
    )
    _add_comparison_table(document.add_blank_line(), entry.circumstances)


def _add_comparison_table(document: Document, circumstances: Sequence[Circumstance]) -> Document:
    rows: list[Sequence[TextPart]] = [("", ("THEN", "past.strong"), ("NOW", "good.strong"))]
    for circumstance in circumstances:
        now = (
            ("unchanged", "muted")
            if circumstance.now == circumstance.then
            else (f"→ {circumstance.now}", "bold")
        )
        rows.append(((circumstance.name, "muted"), circumstance.then, now))
    return document.add_grid(rows)
