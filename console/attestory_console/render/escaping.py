"""Escape stored text for the terminal, so that every character is literal and visible."""

import re
import unicodedata
from collections.abc import Sequence

import msgspec
from rich.text import Text

# Control, format, surrogate, private and unassigned characters, and line and paragraph separators.
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp"}
# Letters and marks that draw nothing, or draw a blank.
_BLANK_CHARACTERS = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0"
    r"\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)


def _is_hidden(character: str) -> bool:
    return unicodedata.category(character) in _HIDDEN_CATEGORIES or bool(
        _BLANK_CHARACTERS.match(character)
    )


def stringify_value(value: object) -> str:
    """Return a string unchanged, and any other `value` as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def count_hidden_characters(text: str) -> int:
    return sum(_is_hidden(character) for character in text if character != "\n")


def escape_text(
    value: object, style: str = "", *, limit: int | None = None, keep_newlines: bool = False
) -> Text:
    """Return `value` as literal text, never markup, truncated to `limit` with a marker.

    A hidden character is escaped as `<U+202E>`. So are line breaks, unless `keep_newlines` is set.
    """
    text = str(value)
    truncated = text[:limit]
    rendered = Text(style=style)
    if truncated.isprintable() and not _BLANK_CHARACTERS.search(truncated):
        rendered.append(truncated)
    else:
        start = 0
        for index, character in enumerate(truncated):
            if _is_hidden(character) and not (keep_newlines and character == "\n"):
                rendered.append(truncated[start:index])
                rendered.append(f"<U+{ord(character):04X}>", "reverse")
                start = index + 1
        rendered.append(truncated[start:])
    if len(truncated) < len(text):
        rendered.append(f"… [{len(text) - len(truncated):,} more]", "bold")
    return rendered


def format_list(names: Sequence[object], max_count: int = 12) -> str:
    suffix = f" and {len(names) - max_count:,} more" if names[max_count:] else ""
    return ", ".join(map(str, names[:max_count])) + suffix or "none"
