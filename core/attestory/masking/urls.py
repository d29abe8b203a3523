"""Find the secrets in URLs. The scheme, the user name and the host are never part of one."""

import re
from collections.abc import Iterator

from attestory.masking.names import is_secret_name, normalize_name
from attestory.masking.spans import Span, is_literal, looks_random

# Parsed here, not by urllib, which gives no offsets and rejects unescaped passwords.
_URL = re.compile(r"""://(?:[^\s"'`<>:]|:(?!//))*+""")
_AUTHORITY = re.compile(r"[^/?#]*")
_HOST_AND_PORT = re.compile(r"(?:\[[\w:.%]*\]|[^:]*)(?::(?:\d*|\$\S*|\{\S*)(?:[,;:&|)\\.].*)?)?")
_PARAMETER = re.compile(r"[?&#;](?P<name>[\w.%\[\]-]{1,64})=(?P<value>[^&#;|)\\]+)")
# A parameter of a percent-encoded URL, as in `?next=https%3A%2F%2Fa.example%3Ftoken%3D…`.
_ENCODED_PARAMETER = re.compile(
    r"%(?:3[Ff]|26|23)(?P<name>[\w.-]{1,64})%3[Dd](?P<value>(?:[\w.~+-]|%(?!26|23))++)"
)
_SIGNATURE_PARAMETER = re.compile(r"(^|_)(sig|signature|hmac|sas|rlkey)$|^(hdnts|hdntl|sessionid)$")
_AMBIGUOUS_PARAMETER = re.compile(r"key|code|appid|ticket|session|sid|s|k|t")
_CAPABILITY_URL = re.compile(
    r"(?:hooks\.slack(?:-gov)?\.com/(?:services|workflows|triggers|commands|actions|app)/"
    r"|(?:\w+\.)?discord(?:app)?\.com/api/(?:v\d+/)?webhooks/\d+/"
    r"|[\w.-]+\.office(?:365)?\.com/webhook\w*/"
    r"|api\.telegram\.org/(?:file/)?bot(?=(?P<bot>\d+:[\w-]+))"
    r"|hooks\.zapier\.com/hooks/\w+/|hook\.[\w.]*(?:make|integromat)\.com/"
    r"|maker\.ifttt\.com/[\w/-]*?(?:with/key|use)/|hc-ping\.com/|nosnch\.in/"
    r"|events\.(?:eu\.)?pagerduty\.com/integration/|open\.(?:feishu\.cn|larksuite\.com)/\S*?/hook/"
    r"|api\.netlify\.com/build_hooks/|api\.vercel\.com/v1/integrations/deploy/"
    r"|api\.cloudflare\.com/client/v4/pages/webhooks/deploy_hooks/"
    r"|[\w.-]+\.(?:infura\.io/(?:ws/)?v3|g\.alchemy\.com/v2)/"
    r"|[\w.-]+\.sumologic\.com/receiver/v1/http/"
    r")(?P<path>[\w/@:=%+~-]{4,})",
    re.IGNORECASE,
)
_CAPABILITY_SEGMENT = re.compile(
    r"/(?:(?:incoming[_-]?)?(?:web)?hooks?(?:/incoming)?|(?:password[_/-])?reset(?:[_-]password)?"
    r"|magic[_-]?link|invit(?:e|ation)s?|verify|confirm|activate|tokens?|secrets?)"
    r"/(?P<path>(?=[a-z-]*+[A-Z\d])[\w=-]{20,}(?:/[\w=-]{20,})?"
    r"|(?=(?:[A-Za-z_-]++\d++){2})(?=[\w-]*?[A-Z])[\w-]{12,}+(?![./]))"
)
_PASSWORD_SENTINELS = ("", "x-oauth-basic", "api_token")
_LOGIN_SCHEMES = ("ssh", "sftp", "rsync", "abfs", "abfss", "wasb", "wasbs")
# Connection strings with no `://`: Go's MySQL driver, and Oracle's JDBC driver.
_SCHEMELESS = {
    "@tcp(": re.compile(r"(?<![\w.-])[\w.-]{1,64}+:(?!//)(\S{1,200}?)@tcp\("),
    "jdbc:oracle:": re.compile(r"jdbc:oracle:\w+:\w+/(\S{1,200})@"),
}


def find_url_secrets(text: str, extra_names: tuple[str, ...]) -> Iterator[Span]:
    for marker, pattern in _SCHEMELESS.items():
        if marker in text:
            yield from (Span(*match.span(1)) for match in pattern.finditer(text))
    for url in _URL.finditer(text):
        start, end = url.start() + len("://"), url.end()
        host_start = _find_host_start(text, start, end)
        if host_start > start:
            yield from _find_userinfo_secret(text, start, host_start - 1)
        if match := (
            _CAPABILITY_URL.match(text, host_start, end)
            or _CAPABILITY_SEGMENT.search(text, host_start, end)
        ):
            yield Span(*match.span("bot" if match.groupdict().get("bot") else "path"))
        for pattern in (_PARAMETER, _ENCODED_PARAMETER):
            for parameter in pattern.finditer(text, host_start, end):
                if _is_secret_parameter(parameter["name"], parameter["value"], extra_names):
                    yield Span(*parameter.span("value"))


def _find_host_start(text: str, start: int, end: int) -> int:
    """The host follows the authority's last `@`, since a password may contain one."""
    authority = _AUTHORITY.match(text, start, end)
    assert authority
    if "@" in authority[0]:
        return text.rfind("@", start, authority.end()) + 1
    if _HOST_AND_PORT.fullmatch(authority[0]):
        return start
    # No client accepts this port, so it is the start of a password with an unescaped / ? or #.
    if (at_index := text.find("@", start, end)) < 0:
        return start
    return _find_host_start(text, at_index, end)


def _find_userinfo_secret(text: str, start: int, end: int) -> Iterator[Span]:
    user, _, password = text[start:end].partition(":")
    if password not in _PASSWORD_SENTINELS and is_literal(password):
        yield Span(end - len(password), end)
    if len(password) > 1 and password not in _PASSWORD_SENTINELS and not looks_random(user, 20):
        return
    # A user name with no password, or with a sentinel for one, is a token unless it is a name.
    is_login = text.endswith(_LOGIN_SCHEMES, 0, start - len("://"))
    is_token = looks_random(user, 10) or (len(user) >= 16 and not user.isalpha())
    if is_token and not is_login and is_literal(user) and not re.search(r"\.[a-z]+\b|\\", user):
        yield Span(start, start + len(user))


def _is_secret_parameter(name: str, value: str, extra_names: tuple[str, ...]) -> bool:
    normalized = normalize_name(name)
    if _AMBIGUOUS_PARAMETER.fullmatch(normalized) and not is_secret_name(name, extra_names):
        is_key = normalized in ("key", "code", "appid") and len(value) >= 20 and value.isalnum()
        return is_key or looks_random(value, 16 if len(name) == 1 else 10)
    is_secret = is_secret_name(name, extra_names) or _SIGNATURE_PARAMETER.search(normalized)
    return bool(is_secret) and is_literal(value)
