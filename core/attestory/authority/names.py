"""Validate and match the names of people, agents, tenants, roles and actions."""

from fnmatch import fnmatchcase
from functools import lru_cache
from unicodedata import normalize

from attestory.errors import BadInput

MAX_NAME_LENGTH = 256


def is_valid_name(value: object) -> bool:
    return (
        type(value) is str
        and 0 < len(value) <= MAX_NAME_LENGTH
        and value.isprintable()
        and value == value.strip()
    )


def check_names(field: str, *values: str | None) -> None:
    for value in values:
        if value is not None and not is_valid_name(value):
            raise BadInput(
                f"{field}: {value[:60]!r} is not a name; use 1 to {MAX_NAME_LENGTH} visible "
                "characters, with no space at either end"
            )
        check_nfc(field, value or "")


def normalize_nfc(text: str) -> str:
    """Return `text` in NFC, which encodes a letter and its accent as one code point."""
    return normalize("NFC", text)


def check_nfc(field: str, text: str) -> None:
    """Raise BadInput unless `text` is in NFC, the form of policies, mandates and records."""
    if text != normalize_nfc(text):
        raise BadInput(f"{field}: it has a combining accent; normalise it to NFC")


def check_patterns(field: str, *patterns: str) -> None:
    check_names(field, *patterns)
    for pattern in patterns:
        if "?" in pattern or "[" in pattern:
            raise BadInput(f"{field}: {pattern!r}: the only wildcard is *")


@lru_cache(maxsize=4096)
def matches_any_pattern(patterns: tuple[str, ...], action: str) -> bool:
    """Return whether any of `patterns` matches `action`, which may itself be a `*` pattern."""
    return any(fnmatchcase(action, pattern) for pattern in patterns)
