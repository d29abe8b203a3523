"""Parse and format timestamps and durations."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta

from attestory.errors import BadInput

Clock = Callable[[], datetime]

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_COMPONENT = (
    r"(\d{1,6}) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)"
)
_TIME_OF_DAY = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d))?Z?", re.IGNORECASE)


def get_system_time() -> datetime:
    return datetime.now(UTC)


def format_timestamp(timestamp: datetime) -> str:
    """Format `timestamp` as entries store it: fixed-width UTC, which sorts chronologically."""
    return timestamp.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def format_display_time(timestamp: datetime) -> str:
    """Format `timestamp` for display, in UTC to the second."""
    return timestamp.astimezone(UTC).isoformat(" ", "seconds").replace("+00:00", "Z")


def format_duration(duration: timedelta) -> str:
    """Round to the nearest second, minute or hour, by magnitude: `45s`, `3h 20m`, `2d 12h`."""
    seconds = max(duration.total_seconds(), 0)
    if round(seconds) < 60:
        return f"{round(seconds)}s"
    hours, minutes = divmod(round(seconds / 60), 60)
    counts = {"h": hours, "m": minutes}
    if hours >= 48:
        counts = dict(zip("dh", divmod(round(seconds / 3600), 24), strict=True))
    return " ".join(f"{count}{unit}" for unit, count in counts.items() if count)


def parse_duration(text: str) -> timedelta:
    lowered = text.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_COMPONENT} ?){{1,5}}", lowered):
        raise BadInput(f"{text!r} is not a duration; write one such as 90s, 30m, 4h or 2d")
    parts = re.findall(_DURATION_COMPONENT, lowered)
    return timedelta(seconds=sum(int(count) * _SECONDS_PER_UNIT[unit[0]] for count, unit in parts))


def parse_time(text: str, now: datetime, *, inclusive: bool = False) -> datetime:
    """Parse `2026-11-04T12:03Z`, `12:03` (its latest occurrence) or `2h ago`.

    A time without a zone is UTC, like every displayed time. A date alone means the start of that
    day or, with `inclusive`, its end (`now` for the current day).
    """
    text = text.strip()
    try:
        if text.lower() == "now":
            return now
        if match := _TIME_OF_DAY.fullmatch(text):
            hour, minute, second = (int(part or 0) for part in match.groups())
            timestamp = datetime.combine(now.date(), time(hour, minute, second), UTC)
            return timestamp if timestamp <= now else timestamp - timedelta(days=1)
        if re.match(r"\d{4}-\d\d-\d\d", text):
            timestamp = datetime.fromisoformat(text.upper())
            if inclusive and len(text) == len("2026-11-04"):
                start, end = (
                    datetime.combine(timestamp, time_of_day, UTC)
                    for time_of_day in (time.min, time.max)
                )
                return now if start <= now <= end else end
            return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
        return now - parse_duration(text.lower().removesuffix("ago"))
    except BadInput, ValueError, OverflowError:
        raise BadInput(
            f"{text!r} is not a time; write one such as 2026-11-04T12:03Z, 12:03 or 2h ago"
        ) from None
