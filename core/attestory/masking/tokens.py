"""Find secrets that need no label: vendors' tokens, private keys and payment card numbers."""

import re
from collections.abc import Iterator

from attestory.masking.spans import Span, looks_random

_PREFIX = (
    r"att_|whsec_|sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|gl(?:pat|ptt|rt|dt)-|glsa_|glc_"
    r"|xox[bparsec]-|xapp-|AIza|ya29\.|GOCSPX-|hf_|npm_|pypi-Ag|rubygems_|dckr_pat_|do[op]_v1_"
    r"|shp(?:at|ss|ca)_|sq0(?:atp|csp)-|SG\.|xkeysib-|hv[sb]\.|lin_api_|ntn_|figd_|PMAK-|NRAK-|pul-"
    r"|dp\.[ps]t\.|tskey-|sbp_|sb_secret_|nvapi-|gsk_|xai-|pplx-|r8_|sntry[su]_|ATATT|lsv2_|pcsk_"
    r"|pscale_(?:pw|tkn)_|tvly-|AGE-SECRET-KEY-"
)
# The prefix stays visible, so that an approver and a rule can tell the kind of token.
_VENDOR_TOKEN = re.compile(
    rf"(?<![A-Za-z0-9_-])(?:(?:{_PREFIX})(?P<body>[\w-]{{16,}}+(?:\.[\w-]{{16,}}+)*+)"
    r"|A[KS]IA(?P<aws>[A-Z0-9]{16})\b|dapi(?P<databricks>[0-9a-f]{32})\b"
    r"|eyJ(?P<jwt>[\w-]{8,}+(?:\.[\w-]*+){1,4}|[\w-]{32,}+)|\d{8,10}:AA(?P<telegram>[\w-]{32,}+))",
    re.ASCII,
)
_LONG_WORD = re.compile(r"(?<![\w.:-])[\w.:-]{19,}+", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_AWS_SECRET_KEY = re.compile(r"(?<![\w/+])[A-Za-z0-9/+]{40}(?![\w/+=])")
_LINE_BREAK = r"(?:[ \t]*+\r?\n[ \t]*+|(?:\\+[rn])++)"
_PRIVATE_KEY = re.compile(
    rf"BEGIN [A-Z0-9 ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[rn])*+"
    rf"(?:[\w-]+: [\w ,.-]+{_LINE_BREAK}++)*+"
    rf"((?:[A-Za-z0-9+/=]++{_LINE_BREAK}++|[A-Za-z0-9+/=]{{16,}}+ ?|[A-Za-z0-9+/=]++ ?(?=-----))++)"
)
_DIGIT_GROUPS = re.compile(
    r"\d(?<![\w.#/+-]\d)(?:\d{12,18}|\d{3}([ .-])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))"
    r"(?![\w/]|[.-]\w)",
    re.ASCII,
)
# Issuer prefixes with their lengths: Visa, Mastercard, Amex, Diners, Discover, JCB and UnionPay.
_CARD_NUMBER = re.compile(
    r"4\d{15}|(5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}|3[47]\d{13}"
    r"|3(0[0-5]|[689]\d)\d{11}|(6011|64[4-9]\d|65\d\d|35[2-8]\d)\d{12}|62\d{14,17}"
)
_IDENTIFIER_LABEL = re.compile(
    r"(?i)(?:^|[^a-z])(?:order|invoice|tracking|shipment|ticket|ref|reference|transaction|txn|id"
    r"|ids|imei|serial|sku|case|booking|confirmation|po|iban|isbn|account|receipt|timestamp)"
    r"(?:[ _-]?(?:number|no|num|code))?(?: is)?[\s:#.\"'=]*$"
)
_CARD_LABEL = re.compile(r"(?i)card|(?:^|[^a-z])(?:pan|cc)(?:[^a-z]|$)")


def find_token_secrets(text: str) -> Iterator[Span]:
    for word in _LONG_WORD.finditer(text):
        for match in _VENDOR_TOKEN.finditer(text, *word.span()):
            body = match[match.lastgroup or 0]
            if match.lastgroup != "body" or _is_token_body(body):
                yield Span(*match.span(match.lastgroup or 0))
    if "AKIA" in text or "ASIA" in text or "AWS" in text or "aws" in text:
        for match in _AWS_SECRET_KEY.finditer(text):
            if looks_random(match[0], 40) and not re.search(r"/[a-z]{3,}/", match[0]):
                yield Span(*match.span())
    if "PRIVATE KEY" in text:
        yield from (Span(*match.span(1)) for match in _PRIVATE_KEY.finditer(text))


def _is_token_body(body: str) -> bool:
    """Distinguish a token from a name that shares its prefix, such as `npm_config_registry`."""
    has_long_run = re.search(r"[A-Za-z0-9]{12}", body) and re.search(r"[A-Z\d]", body)
    return not _UUID.fullmatch(body) and (bool(has_long_run) or looks_random(body, 16))


def find_card_numbers(text: str, field_name: str) -> Iterator[Span]:
    """Find numbers with an issuer's prefix and a valid Luhn digit. The last four digits stay.

    One in ten order numbers passes the Luhn check, so a number that its field's name or the words
    before it label as an identifier is not a card number.
    """
    for match in _DIGIT_GROUPS.finditer(text):
        digits = re.sub(r"\D", "", match[0])
        if _CARD_NUMBER.fullmatch(digits) and _passes_luhn_check(digits):
            label = text[max(match.start() - 32, 0) : match.start()] or field_name
            if _CARD_LABEL.search(label) or not _IDENTIFIER_LABEL.search(label):
                yield Span(match.start(), match.end() - 4)


def is_card_field(field_name: str) -> bool:
    return bool(_CARD_LABEL.search(field_name))


def _passes_luhn_check(digits: str) -> bool:
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
