"""Shell words: their parts, brace expansion, and parameter expansion over known values."""

import re
from fnmatch import fnmatchcase

UNKNOWN = "\ufdd0"
"""Placeholder for text that is known only at run time. Placeholders are noncharacters."""
SECRET = UNKNOWN + "\ufdd1"
"""Placeholder for the value of a secret variable."""
FIELD_SEPARATOR = "\ufdd2"
"""Joins the elements of an array, or the fields of an unquoted expansion."""
COMMITTED = UNKNOWN + "\ufdd5"
"""Placeholder for file content that git prints from a commit."""

MAX_VALUE_COUNT = 1024
_MAX_TRIMMED_LENGTH = 512
_BRACES = re.compile(r"\{(?:([^{},]*+,[^{}]*+)|(-?\d{1,9}|[A-Za-z])\.\.(-?\d{1,9}|[A-Za-z]))\}")


def expand_braces(text: str) -> list[str]:
    """Expand `a{b,c}` and `{1..3}`. `UNKNOWN` replaces the words past the expansion limit."""
    words: dict[str, None] = {}
    pending = [text]
    for _ in range(MAX_VALUE_COUNT * 4):
        if not pending:
            return list(words)
        word = pending.pop()
        if match := _BRACES.search(word):
            choices = match[1].split(",") if match[1] else _expand_range(match[2], match[3])
            pending += [word[: match.start()] + c + word[match.end() :] for c in reversed(choices)]
        else:
            words[word] = None
    return [*words, UNKNOWN]


def _expand_range(first: str, last: str) -> list[str]:
    """Expand a letter range. A numeric range is approximated by its two bounds."""
    if not (first + last).isalpha():
        return [first, last]
    low, high = sorted((ord(first), ord(last)))
    return [chr(code) for code in range(low, high + 1)]


def decode_ansi_c(text: str) -> str:
    """Decode the text between the quotes of `$'…'`. Numeric escapes are bytes of UTF-8."""

    def decode_escape(match: re.Match[bytes]) -> bytes:
        escape = match[1]
        if escape[:1] in b"01234567":
            return bytes([int(escape, 8) % 256])
        if len(escape) == 1:
            index = b"abeEfnrtv\\'\"?".find(escape)
            return match[0] if index < 0 else b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?"[index : index + 1]
        if escape[:1] == b"c":
            return bytes([escape[1] & 0x1F])
        code = int(escape[1:], 16)
        if escape[:1] == b"x":
            return bytes([code])
        return chr(min(code, 0x10FFFF)).encode(errors="replace")

    escapes = rb"(?s)\\([0-7]{1,3}|x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8}|c.|.)"
    decoded = re.sub(escapes, decode_escape, text.encode(errors="replace"))
    return decoded.partition(b"\0")[0].decode(errors="replace")


def apply_operator(value: str, operator: str, operand: str) -> list[str]:
    """Return the possible results of `${name OPERATOR operand}` where `name` has `value`."""
    is_unknown = UNKNOWN in value
    match operator.removeprefix(":"):
        case "" if not operator:
            return [value]
        case "?":
            return [value]
        case "-" | "=":
            return [value, operand] if value == UNKNOWN and operand else [value or operand]
        case "+":
            return [operand if value else ""]
        case "%" | "%%" | "#" | "##" if not is_unknown and len(value) <= _MAX_TRIMMED_LENGTH:
            return [_trim_value(value, operator, operand)]
        case "/" | "//" if not is_unknown and not re.search(rf"[*?[#%\\{UNKNOWN}]", operand):
            old, _, new = operand.partition("/")
            return [value.replace(old, new, 1 if operator == "/" else -1) if old else value]
    return [SECRET if SECRET in value else UNKNOWN]


def _trim_value(value: str, operator: str, pattern: str) -> str:
    if UNKNOWN in pattern:
        return UNKNOWN
    indexes = range(len(value) + 1)
    for index in indexes if operator in ("#", "%%") else reversed(indexes):
        prefix, suffix = value[:index], value[index:]
        removed, remainder = (prefix, suffix) if operator[0] == "#" else (suffix, prefix)
        if fnmatchcase(removed, pattern):
            return remainder
    return value
