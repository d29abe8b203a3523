"""Shorten a secret's span so that masking it hides no command or destination from an approver.

An agent chooses its text, and could dress `; rm -rf ~` as part of a password. Text after a shell
operator is therefore masked only where a shell would not run it, or where it names no program.
"""

import re
from bisect import bisect
from functools import cached_property

from attestory.masking.spans import Span

_COMMAND_FIELD = re.compile(r"(?:^|_)(?:commands?|cmd|cmdline|script|shell|bash|code|run|exec)$")
_SPECIAL = re.compile(r"[\s;&|<>`$(@]")
_SUBSTITUTION = re.compile(r"\$[({]|`|\$IFS|[<>]\(|[a-z_.]{4}\([\w.\"']*[()]")
_OPERATOR = re.compile(r"[;&|<>\n]")
_COMMAND_OR_HOST = re.compile(
    r"\s|[;&|]+(?:[a-z][a-z_-]+\d?(?![A-Za-z0-9])|[~.$({\\]|\w*/|\s|$)|[<>]"
    r"|@(?:[a-z0-9-]+\.)+(?:[a-z]{2,}|\d+)(?![\w.-])"
)
_QUOTED = re.compile(r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|(?<!\S)#[^\n]*+""", re.DOTALL)
_EVALUATES_STRINGS = re.compile(r"\b(?:(?:ba|z|da|k|s|pw)?sh|eval|su|watch|system|exec)\b|<<(?!<)")


class SpanLimiter:
    """Limits the spans of one `text`, which is the value of the field `field_name`."""

    def __init__(self, text: str, field_name: str) -> None:
        self._text = text
        self._is_command = bool(_COMMAND_FIELD.search(field_name))

    def limit_span(self, span: Span) -> Span:
        text, (start, end) = self._text, span
        if not _SPECIAL.search(text, start, end):
            return span
        if substitution := _SUBSTITUTION.search(text, start, end):
            end = substitution.start()
        has_operator = _OPERATOR.search(text, start, end)
        is_script = has_operator and re.search(r"\s", text[start:end])
        if is_script or not self._is_data(start, end, has_operator=bool(has_operator)):
            boundary = _COMMAND_OR_HOST.search(text, start, end)
            end = boundary.start() if boundary else end
        return Span(start, end)

    def _is_data(self, start: int, end: int, *, has_operator: bool) -> bool:
        """Return whether no shell would split `text[start:end]`."""
        text = self._text
        if not self._is_command and (self._is_single_value or not has_operator):
            return self._is_single_value or text[start - 1 : start] in ("'", '"', "{", "=", ">")
        index = bisect(self._quoted_spans, (start, 0))
        is_quoted = index > 0 and end < self._quoted_spans[index - 1].end
        return is_quoted and not self._evaluates_strings

    @cached_property
    def _is_single_value(self) -> bool:
        """Whether the text is one URL or one connection string."""
        return bool(re.fullmatch(r"\S+|(?:[\w ]{1,32}=[^;\n]*+;? ?)++", self._text))

    @cached_property
    def _quoted_spans(self) -> list[Span]:
        return [Span(*m.span()) for m in _QUOTED.finditer(self._text) if m[0][0] in "'\""]

    @cached_property
    def _evaluates_strings(self) -> bool:
        return bool(_EVALUATES_STRINGS.search(self._text))
