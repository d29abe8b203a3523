"""Find secrets that words label: `the password is …`, SQL, XML, and name and value pairs."""

import re
from collections.abc import Iterator

from attestory.masking.names import is_secret_name
from attestory.masking.spans import VALUE, Span, get_value_span, is_literal, looks_random

_PASSWORD_LABELS = ("password", "passphrase", "passcode")
_DIGIT_LABELS = ("pin", "cvv", "cvc")
# The phrases and clauses are matched against lowercase text, so each starts with a literal.
_PHRASES = {
    label: re.compile(
        rf"{label}(?<![\w-]{label})"
        r"(?P<verb>(?: (?:for|of|on) [\w.@-]++(?: [\w.@-]++){0,3}?)? (?:is now|is|was|to):?|:)?"
        r"(?:\*\*:?)? ++"
        r"""["'`]?(?=(?P<value>[^\s"'`]{3,4096}+))"""
    )
    for label in (*_PASSWORD_LABELS, *_DIGIT_LABELS, "secret", "token", "key", "bearer", "basic")
}
_SQL_CLAUSES = [
    re.compile(rf"{keyword} ?\(?\\?'(?![ ,;):])([^'\n]{{1,256}}+)'")
    for keyword in (r"identified (?:with \w+ )?by", r"password(?: for \S{1,99}+ ?=)?", "secret")
]
_XML_ELEMENT = re.compile(r"<([\w:.-]{3,64}+)>([^<\n]{1,4096}+)</")
_NAME_AND_VALUE = re.compile(
    r"""(?:[Nn]ame|[Kk]ey)\\?["']?\s?[:=]\s?\\?["']?([\w.-]{3,64}+)\\?["']?,?\s{0,40}+"""
    r"""\\?["']?[Vv]alue\\?["']?\s?[:=]\s?"""
)
_IDENTIFIER_QUALIFIER = re.compile(
    r"(?:idempotency|public|primary|foreign|cache|partition|sort|object|issue|project|record|page"
    r"|continuation|host) $"
)


def find_prose_secrets(text: str, extra_names: tuple[str, ...]) -> Iterator[Span]:
    lowercase = text.encode("ascii", "replace").decode().lower()  # as long as `text`
    for label, pattern in _PHRASES.items():
        if label in lowercase:
            for match in pattern.finditer(lowercase):
                start, end = match.span("value")
                value = text[start:end].rstrip(".,;:!?)")
                if _is_secret_phrase(label, value, match):
                    yield Span(start, start + len(value))
    if "'" in text:
        for pattern in _SQL_CLAUSES:
            spans = (Span(*match.span(1)) for match in pattern.finditer(lowercase))
            yield from (span for span in spans if is_literal(text[span.start : span.end]))
    if "</" in text:
        for match in _XML_ELEMENT.finditer(text):
            if is_secret_name(match[1], extra_names) and is_literal(match[2]):
                yield Span(*match.span(2))
    if "value" in lowercase:
        for match in _NAME_AND_VALUE.finditer(text):
            paired = is_secret_name(match[1], extra_names) and VALUE.match(text, match.end())
            if paired and is_literal(paired[paired.lastgroup or 0]):
                yield get_value_span(paired)


def _is_secret_phrase(label: str, value: str, match: re.Match[str]) -> bool:
    lowercase, label_start = match.string, match.start()
    is_identifier = _IDENTIFIER_QUALIFIER.search(lowercase, max(label_start - 13, 0), label_start)
    if is_identifier or "://" in value or not is_literal(value):
        return False
    if label in _DIGIT_LABELS:
        return value.isdecimal() and len(value) <= 8
    has_digit = any(map(str.isdecimal, value))
    if label in _PASSWORD_LABELS:
        is_quoted = lowercase[match.end() - 1] != " "
        is_stated = bool(match["verb"]) and (is_quoted or value.isdecimal())
        return is_stated or (has_digit and len(value) >= 6 and any(map(str.isalpha, value)))
    if label == "key" and not lowercase.endswith("api ", 0, label_start):
        return looks_random(value, 16)
    is_short_token = label == "token" and value.isalnum() and not value.isdecimal()
    min_length = 8 if label in ("bearer", "key") or is_short_token else 20
    is_token = has_digit and len(value) >= min_length and re.fullmatch(r"[\w.~+/=-]+", value)
    return bool(is_token) or looks_random(value, 10)
