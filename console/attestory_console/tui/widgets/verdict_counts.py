"""The matching verdicts, counted by reason and by agent."""

from itertools import zip_longest

from rich.text import Text

from attestory.results import Breakdown
from attestory_console.render.labels import VERDICT_LABELS, shorten_agent_id
from attestory_console.render.layout import (
    Document,
    build_line,
    fit_to_width,
    join_texts,
    justify_pair,
)
from attestory_console.tui.widgets.line_view import LineView

_BAR_WIDTH = 6


class VerdictCounts(LineView):
    """Shows verdict counts as two ranked columns, or as two lines if the height is small."""

    breakdown: Breakdown | None = None

    def set_breakdown(self, breakdown: Breakdown | None) -> None:
        self.breakdown = breakdown
        self.set_title(
            format_verdict_totals(breakdown) if breakdown and breakdown.verdicts else "No verdicts"
        )
        self.set_subtitle(("b all counts", "muted"))
        self.invalidate_lines()

    def draw_lines(self, width: int, height: int) -> list[Text]:
        if self.breakdown is None:
            return []
        reasons = list(self.breakdown.reasons.items())
        agents = [(shorten_agent_id(name), n) for name, n in self.breakdown.agents.items()]
        if height <= 2:
            return [
                _format_inline_counts("by reason", reasons, width),
                _format_inline_counts("by agent", agents, width),
            ]
        left = width * 3 // 5 - 2
        columns = (
            _format_ranked_counts(reasons, left, height),
            _format_ranked_counts(agents, width - left - 3, height),
        )
        return [
            build_line(fit_to_width(reason, left + 3), agent)
            for reason, agent in zip_longest(*columns, fillvalue=Text())
        ]


def format_verdict_totals(breakdown: Breakdown) -> Text:
    return join_texts(
        build_line(verdict_label.to_text(), f" {breakdown.verdicts[name]:,}")
        for name, verdict_label in VERDICT_LABELS.items()
        if name in breakdown.verdicts
    )


def describe_breakdown(breakdown: Breakdown) -> Document:
    document = Document().add_paragraph(format_verdict_totals(breakdown) or "No verdict matches.")
    for title, counts in (("by reason", breakdown.reasons), ("by agent", breakdown.agents)):
        digits = len(f"{max(counts.values(), default=0):,}")
        document.add_heading(title).add_grid(
            ((f"{n:>{digits},}", "bold"), name) for name, n in counts.items()
        )
    return document


def _format_inline_counts(label: str, counts: list[tuple[str, int]], width: int) -> Text:
    parts = (build_line((f"{n:,} ", "bold"), name) for name, n in counts[:10])
    return fit_to_width(build_line((f"{label:<11}", "muted"), join_texts(parts)), width)


def _format_ranked_counts(counts: list[tuple[str, int]], width: int, height: int) -> list[Text]:
    visible_counts = counts if len(counts) <= height else counts[: height - 1]
    max_count = max((n for _, n in counts), default=1)
    digits, bar_width = len(f"{max_count:,}"), _BAR_WIDTH if width > 34 else 0
    lines = []
    for name, n in visible_counts:
        bar = "━" * (bar_width * n // max_count) or "╸"
        figure = build_line(
            f"{n:>{digits},}", (f" {bar:<{bar_width}}" if bar_width else "", "accent")
        )
        lines.append(justify_pair(build_line(name), figure, width))
    omitted_count = len(counts) - len(visible_counts)
    return lines + [build_line((f"and {omitted_count:,} more", "muted"))] * bool(omitted_count)
