"""Parse a date, a weekday or a time of day in a claim.

dateutil returns one instant, with missing fields filled in. A claim needs a span for each field
that it states, as in "Q3", "the 1990s" and "2019 to 2021".
"""

import re

from attestory.memory.conflicts.values import Span, Value

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_DECADE_NAMES = "twenties thirties forties fifties sixties seventies eighties nineties"
_MONTHS = {m[:n]: i for i, m in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 9)} | {"sept": 9}
_WEEKDAYS = {day: i for i, day in enumerate(_DAY_NAMES.split())}
_DECADES = {decade: 1920 + 10 * i for i, decade in enumerate(_DECADE_NAMES.split())}
DATE_WORDS = frozenset([*_MONTHS, *_WEEKDAYS, *_DECADES, "q1", "q2", "q3", "q4"])

_YEAR = r"(?P<year>(?:1\d|2[01])\d\d)"
_MONTH = rf"(?P<month>{'|'.join(sorted(_MONTHS, reverse=True))})\b\.?"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_END_BOUNDARY = r"(?![^\W_]|[.,]\d)"


def _compile_patterns(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern + _END_BOUNDARY, re.I) for pattern in patterns]


_DIGIT_PATTERNS = _compile_patterns(
    rf"{_YEAR}[-/.](?P<month>[01]?\d)[-/.]{_DAY}",
    rf"(?P<either>[0-3]?\d)[-/.](?P<other>[0-3]?\d)[-/.]{_YEAR}",
    rf"{_DAY}[ -](?:of )?{_MONTH}(?: ?,?[ -]{_YEAR})?",
    r"(?P<hour>[012]?\d)(?=:\d\d| ?[ap]\.?m\b)(?::(?P<minute>\d\d))?(?: ?(?P<half>[ap])\.?m)?",
    r"(?P<decade>(?:1\d|20)\d0)'?s",
    r"(?P<century>[12]?\d)(?:st|nd|rd|th)[ -]century",
    rf"{_YEAR}(?:(?: ?[-–]+ ?| to )(?P<until>(?:1\d|2[01])\d\d))?",
)
_WORD_PATTERNS = _compile_patterns(
    rf"{_MONTH}(?: {_DAY})?(?:(?: ?,| of)? {_YEAR})?",
    rf"q(?P<quarter>[1-4])(?:(?: of)? {_YEAR})?",
    rf"(?P<weekday>{'|'.join(_WEEKDAYS)})",
    rf"(?P<decade>{'|'.join(_DECADES)})",
)


def parse_date_at(text: str, start: int) -> Value | None:
    """Return the date that begins at index `start` of `text`, or None."""
    for pattern in _DIGIT_PATTERNS if text[start].isdigit() else _WORD_PATTERNS:
        if match := pattern.match(text, start):
            parts = {name: part.casefold() for name, part in match.groupdict().items() if part}
            return _build_value(parts, match[0])
    return None


def _build_value(parts: dict[str, str], text: str) -> Value:
    if "weekday" in parts:
        return Value("weekday", (_make_point_span(_WEEKDAYS[parts["weekday"]]),), text)
    if "hour" in parts:
        hour = int(parts["hour"])
        if "half" in parts:
            hour = hour % 12 + 12 * (parts["half"] == "p")
        return Value(
            "time of day", (_make_point_span(hour * 60 + int(parts.get("minute", 0))),), text
        )
    return Value("date", (_get_year_span(parts), *_get_month_and_day_spans(parts)), text)


def _get_year_span(parts: dict[str, str]) -> Span | None:
    if "decade" in parts:
        first = _DECADES.get(parts["decade"]) or int(parts["decade"])
        return first, first + 9
    if "century" in parts:
        return int(parts["century"]) * 100 - 100, int(parts["century"]) * 100
    if "year" in parts:
        return int(parts["year"]), int(parts.get("until", parts["year"]))
    return None


def _get_month_and_day_spans(parts: dict[str, str]) -> tuple[Span | None, Span | None]:
    if "quarter" in parts:
        return (int(parts["quarter"]) * 3 - 2, int(parts["quarter"]) * 3), None
    if "either" in parts:  # 03/04/2026 is March or April, so it disagrees with neither
        low, high = sorted((int(parts["either"]), int(parts["other"])))
        return (
            (_make_point_span(low), _make_point_span(high))
            if high > 12
            else ((low, high), (low, high))
        )
    month = (
        _make_point_span(_MONTHS.get(parts["month"]) or int(parts["month"]))
        if "month" in parts
        else None
    )
    return month, _make_point_span(int(parts["day"])) if "day" in parts else None


def _make_point_span(number: int) -> Span:
    return number, number
