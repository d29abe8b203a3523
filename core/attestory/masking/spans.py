"""What every detector shares: the span of a secret, and tests of a candidate value."""

import re
from typing import NamedTuple

PLAIN_MASK = "[secret]"

QUOTED_VALUE = (
    r'''\\"(?P<escaped>[^"\n]{0,4096}?)\\"'''
    r'''|"(?P<double>(?:[^"\\\n]|\\.){0,4096}+)"'''
    r"""|'(?P<single>[^'\n]{0,4096}+)'"""
)
"""A pattern for a quoted value. The match's `lastgroup` is the text between the quotes."""
VALUE = re.compile(rf"""{QUOTED_VALUE}|(?P<bare>[^\s"'`]{{1,4096}}+)""")

_REFERENCE = re.compile(
    r"\$\{?[A-Z_][A-Z0-9_]*+\b|\$[a-z_]++$|\$\d$|\$[({]|\$env:|`|\{\{|%\w+%$|%\(?\w*\)?s$|\{\w*\}$"
    r"|(?:PASSWORD|SECRET|TOKEN)$|<[\w -]+>$|\*+$|\.\.\.|…"
    r"|\[(?i:secret|redacted|hidden|filtered|masked)"
    r"|(?:~|\.{1,2})/|@[\w./-]*[./][\w./-]*$|(?i:true|false|null|none|nil|undefined)$"
)
_PATH = re.compile(r"/[\w./*-]*")
_RANDOM = re.compile(r"(?=\S*?[a-z])(?=\S*?[A-Z])(?=\S*?\d)")


class Span(NamedTuple):
    start: int
    end: int


def looks_random(value: str, min_length: int) -> bool:
    """Return whether `value` mixes both cases and digits, as words, ids and hashes rarely do."""
    return len(value) >= min_length and bool(_RANDOM.match(value[:200]))


def is_literal(value: str) -> bool:
    """Return False where `value` only refers to a secret: a variable, a path or a placeholder."""
    if not value or _REFERENCE.match(value):
        return False
    return not _PATH.fullmatch(value) or (looks_random(value, 20) and "." not in value)


def get_value_span(match: re.Match[str]) -> Span:
    """Return the span of the last named group that `match` captured."""
    return Span(*match.span(match.lastgroup or 0))
