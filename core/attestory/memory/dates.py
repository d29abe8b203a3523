"""Parse dates in common written formats, and reject ambiguous ones."""

import re
from datetime import UTC, datetime
from functools import lru_cache

lazy from dateutil import parser

_IGNORED_TEXT = r"(?<=\d)(st|nd|rd|th)\b|\b(of|the|(mon|tue|wed|thu|fri|sat|sun)[a-z]*)\b|[年月日]"
# dateutil takes a missing field from its default, so two defaults reveal an incomplete date.
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))


@lru_cache(maxsize=1 << 12)
def parse_date(text: str) -> datetime:
    """Return `text` as a UTC datetime, at midnight unless it includes a time.

    Raise `ValueError`, naming the expected format, if it is incomplete or ambiguous.
    """
    text = text.strip()
    try:
        if re.match(r"\d{4}-\d\d-\d\d|\d{8}$", text):
            timestamp = datetime.fromisoformat(re.sub(r"(?i) ?(UTC|GMT|Z)$", "Z", text))
            return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
        interpretations = _find_interpretations(text)
    except ValueError, OverflowError:
        interpretations = set()
    if len(interpretations) == 1:
        return interpretations.pop()
    problem = "is ambiguous" if interpretations else "is not a complete date"
    raise ValueError(f"{text[:40]!r} {problem}; write YYYY-MM-DD")


def _find_interpretations(text: str) -> set[datetime]:
    """Return the dates that `text` can mean. It must have a day, a month and a four-digit year."""
    parts = re.findall(r"\d+|[^\W\d]+", re.sub(_IGNORED_TEXT, " ", text.lower()))
    years = [part for part in parts if len(part) == 4 and part.isdigit()]
    if len(parts) != 3 or len(years) != 1:
        return set()
    text = " ".join(parts)
    date, other = (parser.parse(text, default=default, ignoretz=True) for default in _DEFAULTS)
    if date != other or date.year != int(years[0]):
        return set()
    return {date, parser.parse(text, default=date, dayfirst=parts[0] != years[0])}
