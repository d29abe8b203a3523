"""The time slider that sets `as_of` for every pane, and the histogram above it."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import datetime
from math import ceil
from typing import NamedTuple

from rich.text import Text
from textual import events

from attestory.errors import AttestoryError, NotAllowed
from attestory.results import Bucket, Histogram, Moment, Row
from attestory_console.render.labels import format_entry_line, format_month_day
from attestory_console.render.layout import build_line
from attestory_console.tui.background import CoalescingReader
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.line_view import TALL_SCREEN_HEIGHT, LineView

_LEFT_MARGIN, _RIGHT_MARGIN = 14, 8
_BAR_CHARACTERS = " ▁▂▃▄▅▆▇█"


class _SliderData(NamedTuple):
    as_of: str | None
    position: Moment
    histogram: Histogram | None = None
    """None if the user may not read the timeline. The track is then scaled by `seq`."""
    last_rows: Sequence[Row] = ()


class Slider(LineView):
    def __init__(self, session: Session, on_position_resolved: Callable[[], None]) -> None:
        """`on_position_resolved` is called once the time of the selected entry is known."""
        super().__init__()
        self._session, self._on_position_resolved = session, on_position_resolved
        self._data_reader = CoalescingReader(self, self._apply_data)
        self._data: _SliderData | None = None
        self.histogram_filter: str | None = None

    @property
    def _column_count(self) -> int:
        return max(self.app.size.width - self.gutter.width - _LEFT_MARGIN - _RIGHT_MARGIN, 2)

    @property
    def _bar_row_count(self) -> int:
        return (
            0
            if self.histogram_filter is None
            else 2
            if self.app.size.height >= TALL_SCREEN_HEIGHT
            else 1
        )

    def load_data(self, histogram_filter: str | None) -> None:
        """Read the slider's data. `histogram_filter` selects what to count; None hides the bars."""
        self.histogram_filter, columns = histogram_filter, self._column_count
        workspace, as_of = self._session.workspace, self._session.as_of

        def read_data() -> _SliderData:
            try:
                histogram = workspace.histogram(columns, histogram_filter or "", as_of)
            except NotAllowed:
                return _SliderData(as_of, workspace.moment(as_of))
            last = workspace.timeline(as_of=as_of, limit=1).rows if as_of else ()
            return _SliderData(as_of, histogram.moment, histogram, last)

        self._data_reader.request_read(read_data)
        self._update_height()

    def _apply_data(self, data: _SliderData | AttestoryError) -> None:
        self._data = None if isinstance(data, AttestoryError) else data
        if self._data and self._data.as_of and self._data.as_of == self._session.as_of:
            self._session.past_position = self._data.position
        self._update_height()
        self.invalidate_lines()
        self._on_position_resolved()

    def _update_height(self) -> None:
        readable = self._data is None or self._data.histogram is not None
        extra = self._bar_row_count + bool(self._bar_row_count) + bool(self._session.past_position)
        self.styles.height = 1 + extra * readable

    @property
    def _histogram(self) -> Histogram | None:
        histogram = self._data.histogram if self._data else None
        return histogram if histogram and len(histogram.buckets) == self._column_count else None

    def _get_handle_column(self) -> int:
        session, last = self._session, self._column_count - 1
        if session.past_position is None:
            return last
        if self._histogram is None:
            return max(min(last * session.seq // max(session.size - 1, 1), last), 0)
        buckets = self._histogram.buckets
        if (session.as_of or "").startswith("@"):
            return min(bisect_left(buckets, session.seq, key=lambda b: b.last_seq), last)
        return max(bisect_left(buckets, session.past_position.time, key=lambda b: b.start) - 1, 0)

    def draw_lines(self, width: int, height: int) -> list[Text]:
        histogram, past = self._histogram, self._session.past_position
        buckets = histogram.buckets if histogram else []
        lines = []
        if self._bar_row_count and height > 1:
            label = "matching" if self.histogram_filter else "entries"
            lines += _render_bars(
                label, [bucket.entries for bucket in buckets], self._bar_row_count, "accent"
            )
            lines += _render_bars("denials", [bucket.denials for bucket in buckets], 1, "bad")
        start = _format_axis_label(histogram.start) if histogram else "#0"
        end = (" f live", "past") if past else (" now", "muted")
        lines.append(
            build_line((f"{start:<{_LEFT_MARGIN}}", "muted"), self._render_track(buckets), end)
        )
        if past and self._data and self._data.last_rows:
            last = format_entry_line(
                self._data.last_rows[0], min(width - _LEFT_MARGIN - _RIGHT_MARGIN, 80)
            )
            lines.append(build_line((f"{'last entry':<{_LEFT_MARGIN}}", "muted"), last))
        return lines

    def _render_track(self, buckets: Sequence[Bucket]) -> Text:
        handle_column, style = (
            self._get_handle_column(),
            "past" if self._session.past_position else "accent",
        )
        marks = "".join(
            "◆" if buckets and buckets[n].landmarks else "━" for n in range(handle_column)
        )
        elapsed = build_line((marks, style if self._session.past_position else "rule"))
        elapsed.highlight_regex("◆+", "warn")
        return build_line(
            elapsed,
            ("●", f"{style}.strong"),
            ("┄" * (self._column_count - handle_column - 1), "rule"),
        )

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.capture_mouse()
        self._drag_handle(event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._drag_handle(event)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _drag_handle(self, event: events.MouseEvent) -> None:
        session, last = self._session, self._column_count - 1
        column = max(event.get_content_offset_capture(self).x - _LEFT_MARGIN, 0)
        if column >= last:
            session.set_position(None)
        elif histogram := self._histogram:
            bucket, next_bucket = histogram.buckets[column : column + 2]
            session.set_position(Moment(bucket.last_seq, next_bucket.start, False, session.trust))
        else:
            session.go_to_entry(column * (session.size - 1) // last)


def _format_axis_label(time: datetime) -> str:
    return f"{format_month_day(time)} {time:%H:%M}Z"


def _render_bars(label: str, counts: Sequence[int], rows: int, style: str) -> list[Text]:
    """Render `counts` as bars, scaled to their maximum, which is shown beside them."""
    max_count = max(counts, default=0)
    eighths = [ceil(8 * rows * count / max(max_count, 1)) for count in counts]
    return [
        build_line(
            (f"{'' if row else label:<{_LEFT_MARGIN}}", "muted"),
            (
                "".join(_BAR_CHARACTERS[max(min(height - 8 * row, 8), 0)] for height in eighths),
                style,
            ),
            (f" ≤{max_count:,}" if max_count and not row else "", "muted"),
        )
        for row in reversed(range(rows))
    ]
