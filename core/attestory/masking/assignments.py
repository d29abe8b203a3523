"""Find values that a label marks as secret: `PASSWORD=…`, headers and connection strings."""

import re
from collections.abc import Iterator
from functools import lru_cache

from attestory.masking.names import is_secret_name, normalize_name
from attestory.masking.spans import (
    QUOTED_VALUE,
    VALUE,
    Span,
    get_value_span,
    is_literal,
    looks_random,
)

# Matched against the reversed text, because a search is fast only from a literal such as `=`.
_REVERSED_LABEL = re.compile(r"""[:=] {0,16}+\]?["']?\\?([\w.-]{2,64}+(?: (?i:ipa|ssecca))?)""")
_SEPARATOR_END = re.compile(r"(?:>(?= ))?+[ \t]*+")
_AUTH_SCHEME = re.compile(r"(?i:bearer|basic|token|digest|negotiate|ntlm|apikey|key|bot|ssws) +")
_CONNECTION_VALUE = re.compile(
    rf"""{QUOTED_VALUE}|\{{(?P<braced>(?:[^}}\n]|\}}\}}){{1,256}}+)\}}|(?P<bare>[^;"'\n]{{1,256}}+)"""
)
_CONNECTION_KEY = re.compile(
    r"(?i)(?:^|[;\"'\s])(?:server|host|data source|database|driver|dsn|uid|user|user id|username"
    r"|endpoint|provider|port|accountname|initial catalog|sharedaccesskeyname)=[^;\n]*;"
    r"|;\s?(?:server|host|data source|database|uid|user|user id|username|port)="
)
_CONNECTION_PREFIX = re.compile(r"(?i)(?:server|host|data source|driver|endpoint|provider|dsn)=")
_NEXT_PARAMETER = re.compile(r"[&;,][\w.-]+=|&&|\|\||[&;,|.)\]}\\]+$")
_COOKIES = re.compile(r"""[^\s"'=;]+=([^\s"';]+)(?:; ?)?""")
_CODE_EXPRESSION = re.compile(r"[A-Za-z_][\w.]*[(\[]|[a-z_]+(?:\.[A-Za-z_]+)+$|[(\[{=:|>]")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]+|[a-z]+(?:[_-][a-z]+)+|[A-Z]+(?:_[A-Z]+)+")
_ORDINARY_WORD = re.compile(
    r"(?i)(?:str|string|int|bool|bytes|text|any|optional|secretstr|not|the|was|has|does|must|can"
    r"|cannot|please|see|use|ask|same|missing|invalid|wrong|incorrect|empty|unknown|too|done|yes"
    r"|reset|set|unset|sent|read|write|await|new|user|customer|\w+ed|.*(?:password|token|secret|key))"
)
_STRONG_LABEL = re.compile(r"(?:pass_?(?:word|wd|phrase)|secret|_token|_key)$")
# Not secret as field names, where rules may read them, but secret as labels in text.
_TEXT_LABEL = re.compile(
    r"(?:^|_)(?:pw|psk|sshpass|(?:db|admin|root|smtp|user)pass|(?:client|app|session|service_role"
    r"|storage|admin|deploy|write|stripe|openai|anthropic|functions)_key|client_key_data)$"
)
_SECRET_SUFFIX = re.compile(r"(?i)(?:pass\w*|pwd|secret|token|key|authorization|cookie)$")
_FILE_NAME = re.compile(r"\.(?!pass|pwd|key|pin)[a-z]{1,4}$")
_SENTENCE = re.compile(rf" (?!{_AUTH_SCHEME.pattern})([A-Z]?[a-z_]{{1,20}}+)[:,;]? [A-Za-z\d]")
_VERSION = re.compile(r"v?\d{1,5}(?!\w)|latest")
_NOT_A_LABEL = ("PWD", "OLDPWD", "PASS")


def find_labelled_secrets(text: str, extra_names: tuple[str, ...]) -> Iterator[Span]:
    labels = [
        (len(text) - match.start(), label)
        for match in _REVERSED_LABEL.finditer(text[::-1])
        if _is_secret_label(label := match[1][::-1], extra_names)
    ]
    previous_end = 0
    for index, label in reversed(labels):
        if index > previous_end and not text.startswith("=", index):
            for span in _find_assigned_values(text, label, index, extra_names):
                previous_end = span.end
                yield span


@lru_cache(maxsize=8192)
def _is_secret_label(label: str, extra_names: tuple[str, ...]) -> bool:
    return is_secret_name(label, extra_names) or bool(_TEXT_LABEL.search(normalize_name(label)))


def _find_assigned_values(
    text: str, label: str, index: int, extra_names: tuple[str, ...]
) -> Iterator[Span]:
    """`index` is just past the `=` or `:` that follows `label`."""
    separator = _SEPARATOR_END.match(text, index)
    assert separator
    start = separator.end()
    is_tight = start == index and text[index - 1] == "="  # `A=b`, as opposed to `A = b` or `A: b`
    if text[index - 1] == "=" and text[index - 2] != " " and text[index:start].isspace():
        return  # `TOKEN= command` sets it to the empty string
    if (
        text[index - 1] == ":"
        and text[index - 2] not in "\"'"
        and not _is_header(text, label, index)
    ):
        return
    if normalize_name(label).endswith("cookie") and _COOKIES.match(text, start):
        while cookie := _COOKIES.match(text, start):
            yield Span(*cookie.span(1))
            start = cookie.end()
        return
    if scheme := _AUTH_SCHEME.match(text, start):
        start = scheme.end()
    is_connection = is_tight and _is_in_connection_string(text, index - len(label) - 1)
    if not (match := (_CONNECTION_VALUE if is_connection else VALUE).match(text, start)):
        return
    start, end = get_value_span(match)
    if match.lastgroup != "bare":
        if scheme := _AUTH_SCHEME.match(text, start, end):
            start = scheme.end()
        if end - start < 3 or text[start] in " ,;)+":  # the quote closed the label's string
            return
    elif not is_connection and (delimiter := _NEXT_PARAMETER.search(text, start, end)):
        end = delimiter.start()
    value = text[start:end]
    if not is_literal(value) or _CONNECTION_PREFIX.match(value):
        return
    if url := re.match(r"[\w+:.-]+://[^/?#]*/?", value):  # keep the host
        if "@" not in value and url.end() < len(value):
            yield Span(start + url.end(), end)
    elif (
        match.lastgroup != "bare"
        or is_connection
        or scheme
        or _is_unquoted_secret(label, value, extra_names, is_tight=is_tight)
    ):
        yield Span(start, end)


def _is_header(text: str, label: str, index: int) -> bool:
    """Tell `Token: …` from a URL's user or host, `token.py:12` and `token-service:1.4`."""
    if (
        text.endswith(("//", "@"), 0, index - len(label) - 1)
        or re.search(r"\d:secret:$", text[max(index - 9, 0) : index])  # an ARN
        or text.endswith(("[secret:", "[secret]:"), 0, index)
        or _FILE_NAME.search(label)
    ):
        return False
    if not text[index : index + 1].isspace():
        return bool(_SECRET_SUFFIX.search(label) and not _VERSION.match(text, index))
    if sentence := _SENTENCE.match(text, index):  # as in an error about a file or a field
        is_path = text.endswith("/", 0, index - len(label) - 1)
        return not is_path and "password" in label.lower() and len(sentence[1]) >= 7
    return True


def _is_in_connection_string(text: str, label_start: int) -> bool:
    follows_delimiter = text[max(label_start - 2, 0) : label_start].rstrip()[-1:] in ";\"'"
    line_start = max(text.rfind("\n", max(label_start - 512, 0), label_start), label_start - 512, 0)
    context = text[line_start : label_start + 512].lstrip("\n").partition("\n")[0]
    return follows_delimiter and bool(_CONNECTION_KEY.search(context))


def _is_unquoted_secret(
    label: str, value: str, extra_names: tuple[str, ...], *, is_tight: bool
) -> bool:
    """Distinguish a secret from source code (`token = load()`) and prose (`token: expired`)."""
    if len(value) < 3 or _CODE_EXPRESSION.match(value) or _ORDINARY_WORD.fullmatch(value):
        return is_tight and looks_random(value, 8) and "(" not in value
    if is_tight or (extra_names and not is_secret_name(label)):
        return True
    if (
        label in _NOT_A_LABEL
        or label.startswith(("self.", "this."))
        or re.fullmatch(r"[\w.-]+:[\w.:/-]+", value)
    ):
        return looks_random(value, 8)
    is_strong = label == "TOKEN" or _STRONG_LABEL.search(normalize_name(label))
    return bool(is_strong) or not _PLAIN_WORD.fullmatch(value)
