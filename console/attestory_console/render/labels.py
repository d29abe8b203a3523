"""Labels for states, times, entries and errors. Every state has a symbol and a name."""

from datetime import UTC, datetime
from typing import NamedTuple

from rich.text import Text

from attestory.currency import format_amount
from attestory.errors import AttestoryError, BadInput, Invalidated, NotAllowed, Unverified
from attestory.results import Row
from attestory_console.render.layout import Document, build_line, fit_to_width, justify_pair


class StatusLabel(NamedTuple):
    symbol: str
    name: str
    style: str

    def to_text(self, width: int = 0) -> Text:
        return build_line((f"{self.symbol} {self.name:<{width}}", f"{self.style}.strong"))

    def to_badge(self) -> Text:
        return build_line((f" {self.symbol} {self.name} ", f"{self.style}.chip"))


VERDICT_LABELS = {
    "PERMIT": StatusLabel("✓", "PERMIT", "good"),
    "DENY": StatusLabel("✗", "DENY", "bad"),
    "HOLD": StatusLabel("◆", "HOLD", "warn"),
}
TRUST_LABELS = {
    "verified": StatusLabel("✓", "VERIFIED", "good"),
    "unverified": StatusLabel("?", "UNVERIFIED", "warn"),
    "invalidated": StatusLabel("✗", "INVALIDATED", "bad"),
    "checking": StatusLabel("◌", "CHECKING", "accent"),
}
DAMAGED_LABEL = StatusLabel("!", "DAMAGED", "bad")

_MIN_WIDTH_FOR_DATE, _MIN_WIDTH_FOR_AGENT = 68, 90


def get_verdict_label(decision: str) -> StatusLabel:
    return VERDICT_LABELS.get(decision) or StatusLabel("?", decision, "warn")


def format_clock_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%H:%M:%S}Z"


def format_month_day(time: datetime) -> str:
    return f"{time.astimezone(UTC):%b %d}"


def format_count(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def shorten_agent_id(agent_id: str | None) -> str:
    """Return the last two segments of `agent_id`, such as `agent/refund`, for lists."""
    return "/".join((agent_id or "unknown").split("/")[-2:])


def format_agent_id(document: Document, agent_id: str) -> str:
    return agent_id if document.is_printed else shorten_agent_id(agent_id)


def format_excerpt(excerpt: str | None) -> Text:
    """Format agent-supplied text for a list row, after the bar that marks untrusted text."""
    return build_line((" ┃ ", "warn"), excerpt) if excerpt else Text()


def format_entry_line(row: Row, width: int, digits: int = 0, today: datetime | None = None) -> Text:
    """Format `row` as one line.

    As `width` shrinks, context is dropped before the verdict and the amount.
    If date and time do not both fit, a row from a day other than `today` shows only its date.
    """
    timestamp = format_clock_time(row.at) if row.at else " " * 9
    if width >= _MIN_WIDTH_FOR_DATE:
        timestamp = f"{format_month_day(row.at) if row.at else '':6} {timestamp}"
    elif row.at and today and row.at.date() != today.date():
        timestamp = f"{format_month_day(row.at):9}"
    left = build_line((f"{row.seq:>{digits}} {timestamp} ", "muted"))
    if row.damaged:
        left = build_line(left, DAMAGED_LABEL.to_badge(), " ")
    if row.decision is None:
        style = "muted" if row.type == "outcome" else "accent"
        symbol = "·" if row.type == "outcome" else "▪"
        return fit_to_width(build_line(left, (f"{symbol} {row.summary}", style)), width)
    description = row.action if row.decision == "PERMIT" else row.reason
    left = build_line(
        left,
        get_verdict_label(row.decision).to_text(7),
        description or "",
        format_excerpt(row.gist),
    )
    right = build_line(format_amount(row.amount_cents, row.currency) if row.amount_cents else "")
    if width >= _MIN_WIDTH_FOR_AGENT:
        right = build_line(
            (shorten_agent_id(row.agent_id), "muted"), " " * max(15 - right.cell_len, 1), right
        )
    return justify_pair(left, right, width)


def build_notice(label: StatusLabel, *sentences: str) -> Document:
    document = Document().add_paragraph(label.to_text())
    for sentence in sentences:
        document.add_blank_line().add_paragraph((sentence, "muted"))
    return document


def _classify_error(error: AttestoryError) -> tuple[StatusLabel, *tuple[str, ...]]:
    """Return the status label for `error`, followed by any remediation text."""
    match error:
        case NotAllowed():
            return StatusLabel("⊖", "NOT ALLOWED", "muted"), "An owner can grant a role."
        case Invalidated():
            return TRUST_LABELS["invalidated"], "Press 3 for details."
        case Unverified():
            return (TRUST_LABELS["unverified"],)
        case BadInput():
            return (StatusLabel("?", "CANNOT SHOW THIS", "warn"),)
    return StatusLabel(
        "⊘", "UNREACHABLE", "warn"
    ), "This says nothing about the ledger. Trying again."


def get_error_label(error: AttestoryError) -> StatusLabel:
    return _classify_error(error)[0]


def describe_failure(error: AttestoryError) -> Document:
    """Return the notice that replaces content that could not be read, labelled by cause."""
    label, *remediation = _classify_error(error)
    return build_notice(label, str(error), *remediation)
