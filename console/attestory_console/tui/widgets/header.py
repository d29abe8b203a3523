"""The two-line header: ledger, user, time and trust state, then the pane tabs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.text import Text

from attestory.inputs import AUDITOR
from attestory.timestamps import format_display_time
from attestory_console.render.labels import TRUST_LABELS, format_clock_time, get_error_label
from attestory_console.render.layout import (
    bind_click,
    build_line,
    fit_to_width,
    join_texts,
    justify_pair,
)
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.line_view import LineView

_SHORT_NAME_WIDTH = 9
"""Two of these fit in 80 columns beside a past time and the longest state."""
_SHORT_TITLE_LENGTH, _LONG_TITLE_LENGTH = 5, 9


class Tab(NamedTuple):
    title: str
    badge: Text
    is_active: bool


class Header(LineView):
    """Formats each line at four levels of detail, and draws the most detailed that fits."""

    def __init__(self, session: Session, tabs: Callable[[], Sequence[Tab]]) -> None:
        super().__init__()
        self._session, self._get_tabs = session, tabs

    def draw_lines(self, width: int, height: int) -> list[Text]:
        return [
            _justify_first_fitting(
                width, *(self._format_status_line(detail_level) for detail_level in (3, 2, 1, 0))
            ),
            _justify_first_fitting(
                width, *(self._format_tab_line(detail_level) for detail_level in (3, 2, 1, 0))
            ),
        ]

    def _format_status_line(self, detail_level: int) -> tuple[Text, Text]:
        status = self._session.status
        user = status.me if status else None
        name = build_line((status.name if status else "Attestory", "bold"))
        user_label = build_line(user.name if user else self._format_unknown_user())
        if not detail_level:
            name, user_label = (
                fit_to_width(text, min(text.cell_len, _SHORT_NAME_WIDTH))
                for text in (name, user_label)
            )
        roles = ""
        if user and user.roles and detail_level > 2:
            overflow_label = f" +{len(user.roles) - 2}" if user.roles[2:] else ""
            roles = f" ({', '.join(user.roles[:2])}{overflow_label})"
        can_write = not self._session.read_only_reason and user and user.roles != (AUDITOR,)
        access_label = ("can write", "good") if can_write else ("read-only", "warn")
        left = build_line(
            ("◈ ", "accent"),
            name,
            "  ",
            user_label,
            (roles, "muted"),
            "  " if detail_level else " ",
            access_label,
        )
        return left, join_texts(
            [self._format_time(detail_level), self._format_trust(detail_level)],
            "  " if detail_level else " ",
        )

    def _format_unknown_user(self) -> str:
        """Return the label for an unidentified user; empty if no entry can be read."""
        if not self._session.size:
            return ""
        return "unknown key" if self._session.workspace.key else "no key"

    def _format_time(self, detail_level: int) -> Text:
        session = self._session
        if past := session.past_position:
            position = f" #{past.seq}" if past.seq >= 0 and detail_level else ""
            return build_line((f" AS OF {format_display_time(past.time)}{position} ", "past.chip"))
        symbol, style = ("○", "muted") if session.status_error else ("●", "good")
        return build_line((f"{symbol} LIVE ", f"{style}.strong"), format_clock_time(session.now))

    def _format_trust(self, detail_level: int) -> Text:
        session = self._session
        if session.status_error:
            return get_error_label(session.status_error).to_badge()
        note, checked_count = "", session.verified_entry_count
        if session.trust == "checking" and session.status:
            checked_count = session.status.checked
        if checked_count is not None:
            verb = "" if session.trust == "checking" else " checking"
            note = f"{verb} {min(checked_count / max(session.size, 1), 0.99):.0%}"
        elif session.trust == "verified" and detail_level > 1:
            note = " today" if session.past_position else f" to #{session.size - 1}"
        return bind_click("3", build_line(TRUST_LABELS[session.trust].to_badge(), (note, "muted")))

    def _format_tab_line(self, detail_level: int) -> tuple[Text, Text]:
        tabs = []
        for number, (title, badge, is_active) in enumerate(self._get_tabs(), 1):
            tab = build_line(
                (f" {number} ", "accent.strong" if is_active else "muted"),
                (
                    _abbreviate_title(title, max(detail_level, is_active)),
                    "accent.strong" if is_active else "",
                ),
                build_line(" ", badge) if badge else "",
                " ",
            )
            if is_active:
                tab.stylize("cursor")
            tabs.append(bind_click(str(number), tab))
        return join_texts(tabs, " " * (detail_level > 1)), self._format_dead_rules(
            detail_level
        ) or self._format_anchor_status(detail_level)

    def _format_dead_rules(self, detail_level: int) -> Text:
        status = self._session.status
        names = [w.rule for w in status.policy_warnings if w.is_dead_rule] if status else []
        if not names:
            return Text()
        overflow_label = f" +{len(names) - 1}" if names[1:] else ""
        label = build_line((f"dead rule {names[0]}", "warn"))
        return build_line(
            fit_to_width(label, min(label.cell_len, 48 if detail_level else 24)),
            (overflow_label, "warn"),
        )

    def _format_anchor_status(self, detail_level: int) -> Text:
        session = self._session
        if not session.size:
            return Text()
        label = f"{session.unanchored_count:,} not anchored"
        if detail_level > 2 and session.anchored_count:
            suffix = f", {session.unanchored_count:,} not yet" if session.unanchored_count else ""
            label = f"anchored to #{session.anchored_count - 1}{suffix}"
        return build_line((label, "muted"))


def _abbreviate_title(title: str, detail_level: int) -> str:
    if detail_level == 1 and len(title) > _LONG_TITLE_LENGTH:
        return f"{title[:6]}."
    return title if detail_level or len(title) <= _SHORT_TITLE_LENGTH else f"{title[:3]}."


def _justify_first_fitting(width: int, *choices: tuple[Text, Text]) -> Text:
    fitting = (pair for pair in choices if pair[0].cell_len + pair[1].cell_len < width)
    return justify_pair(*next(fitting, choices[-1]), width)
