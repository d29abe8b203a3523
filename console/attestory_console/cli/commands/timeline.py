"""The `log` command: list, count and follow entries."""

import re
import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Option

from attestory.errors import BadInput
from attestory.inputs import MAX_PAGE_SIZE, join_arguments
from attestory.results import Page, Row, prefetch_pages
from attestory.timestamps import format_display_time, format_timestamp
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, read_command

_TERMINAL_ROW_LIMIT = 50


@read_command
def log(
    session: Session,
    words: options.FilterWords = None,
    limit: Annotated[
        int | None,
        Option(
            "-n",
            "--limit",
            min=0,
            metavar="N",
            help=f"Only the last N. Default: {_TERMINAL_ROW_LIMIT} on a terminal, otherwise all.",
        ),
    ] = None,
    everything: Annotated[bool, Option("--all", help="Every match, even on a terminal.")] = False,
    follow: Annotated[bool, Option("-f", "--follow", help="Keep printing new entries.")] = False,
    counts: Annotated[
        bool, Option("--counts", help="Count the decisions by verdict, reason and agent.")
    ] = False,
) -> None:
    """List the entries that match a filter, oldest first.

    \b
    Terms are ANDed, a comma is OR, and any other field is the request's:
      agent:refund verdict:deny,hold not:reason:REPLAYED_REQUEST
      since:30m amount:500.. case_id:case-77 "free text"
    """
    text = join_arguments(words or [])
    if follow and (counts or session.as_of is not None):
        raise BadInput("--follow cannot be combined with --as-of or --counts")
    if counts:
        return _print_counts(session, text)
    if is_truncated := limit is None and not (everything or session.json) and sys.stdout.isatty():
        limit = _TERMINAL_ROW_LIMIT
    extent = session.workspace.timeline(text, session.as_of, limit=0)
    start = 0 if limit is None else max(extent.total - limit, 0)
    _print_pages(session, text, extent, start)
    if follow:
        return _follow_entries(session, text, extent.moment.seq)
    if not session.json and ((start and is_truncated) or not extent.total):
        message = f"The last {limit} of {extent.total:,}; --all lists them all."
        output.print_note(message if start else "No entry matches.")
    return None


def _print_pages(session: Session, text: str, extent: Page, start: int) -> None:
    """Print the matches from `start`. All pages use one snapshot, so offsets stay stable."""
    snapshot, count = extent.moment, extent.total - start
    has_time_filter = re.search("since:|until:", text, re.IGNORECASE)
    as_of = format_timestamp(snapshot.time) if has_time_filter else f"@{snapshot.seq}"
    pages = (
        session.workspace.timeline(
            text, as_of, offset, limit=min(MAX_PAGE_SIZE, extent.total - offset)
        )
        for offset in range(start, extent.total, MAX_PAGE_SIZE)
    )
    with output.show_progress(
        "Reading", count, streaming=True, hidden=count <= MAX_PAGE_SIZE
    ) as advance:
        for page in prefetch_pages(pages):
            if session.json:
                output.print_json_lines(page.rows)
            else:
                output.print_rows(map(_format_row, page.rows), _get_column_widths(snapshot.seq))
            advance(page.offset + len(page.rows) - start)


def _follow_entries(session: Session, text: str, last_seq: int) -> None:
    workspace, version = session.workspace, 0
    while True:
        version = workspace.await_change(version)
        session.report_trust_state()
        extent = workspace.timeline(text, around=last_seq + 1, limit=0)
        _print_pages(session, text, extent, extent.offset)
        last_seq = extent.moment.seq


def _print_counts(session: Session, text: str) -> None:
    breakdown = session.workspace.breakdown(text, session.as_of)
    groups = {"verdict": breakdown.verdicts, "reason": breakdown.reasons, "agent": breakdown.agents}
    rows = (
        (dimension, f"{count:>9,}", name)
        for dimension, group in groups.items()
        for name, count in group.items()
    )
    session.print_table([breakdown], ("by", "decisions", "value"), rows, "No decision matches.")


def print_entries(rows: Sequence[Row], title: str) -> None:
    if rows:
        output.print_heading(title)
    output.print_rows(map(_format_row, rows), _get_column_widths(0))


def _get_column_widths(last_seq: int) -> tuple[int, int, int]:
    """Return fixed column widths, so that separately printed rows align."""
    return max(len(f"#{last_seq}"), 5), 20, 14


def _format_row(row: Row) -> tuple[object, ...]:
    details: list[object] = [output.format_state("damaged", "DAMAGED") if row.damaged else None]
    if row.decision:
        reason = None if row.reason == "PERMITTED" else output.Styled(row.reason, "bold")
        requester = output.Styled(" ".join(filter(None, (row.request_id, row.agent_id))), "dim")
        details += [reason, row.summary, requester, output.format_agent_text(row.gist)]
    else:
        details.append(output.format_free_text(row.summary))
    type_label = output.format_state(row.decision) if row.decision else row.type
    return f"#{row.seq}", row.at and format_display_time(row.at), type_label, details
