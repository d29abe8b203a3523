"""Recognize the field names whose values are secrets."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

MCP_ARGUMENT_PREFIX = "arg_"
"""The MCP wrapper puts this before the name of each of a tool's arguments."""

_MAX_NAME_LENGTH = 256
_WORD_BREAK = re.compile(r"[^A-Za-z0-9]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SECRET_NAME = re.compile(
    r"pass_?(word|wd|phrase|code)|secret(?!ar)|credential|token(?!s|i[sz])"
    r"|(api|access|private|signing|encryption|ssh|license|master|account)_?keys?(_|$)"
    r"|(auth|subscription)_?key$|(auth|authorization|cookie)_headers?$"
    r"|(^|_)(otp|totp|mfa)_code$|seed_?phrase|mnemonic$|(recovery|backup)_codes?$"
    r"|(^|_)(authorization|auth|bearer|jwt|cookies?|pwd|pass|pin|otp|totp|cvv2?|cvc|dsn)$"
    r"|(api|access|auth|refresh)_?tokens|card_?number|connection_?string"
    r"|(github|gitlab|gh|devops)_pat$"
)
_METADATA_NAME = re.compile(
    r"^(has|is|use|uses|needs|requires?|num|number_of|max|min|total|no)_"
    r"|_(counts?|length|len|size|limit|budget|usage|used|cost|price|amount|balance|cents|rate"
    r"|types?|kind|names?|label|description|format|version|scopes?|status|state|policy|strength"
    r"|algorithm|provider|source|issuer|audience|owner|symbol|decimals|region|method|mode|stdin|fd"
    r"|arn|ref|path|file|dir|env|env_var|last_?(4|four)|index|id|ids|attempts|ttl|age|lifetime"
    r"|timeout|expiry|expiration|expires|expires_in|at|date|time|seconds|minutes|hours|days|ms"
    r"|enabled|required|expired|valid|changed|rotation|manager|scanning|helper)$"
    r"|token_(url|uri|endpoint|address)$|passwordless"
)
# Vault's `secret_id` is a credential, and `token_by_name` is a mapping whose values are tokens.
_NOT_METADATA = re.compile(r"secret_id$|_(by|for|and|or|with)_")


def is_secret_name(name: object, extra_names: tuple[str, ...] = ()) -> bool:
    """Return whether `name` labels a secret, ignoring case and separators.

    `extra_names` are those that the policy adds. A name that only describes a secret, such as
    `token_count`, does not label one.
    """
    return type(name) is str and _is_secret_name(name[:_MAX_NAME_LENGTH], extra_names)


@lru_cache(maxsize=8192)
def _is_secret_name(name: str, extra_names: tuple[str, ...]) -> bool:
    normalized = normalize_name(name)
    spellings = (normalized, normalized.removeprefix(MCP_ARGUMENT_PREFIX))
    if any(normalize_name(extra_name) in spellings for extra_name in extra_names):
        return True
    return bool(_SECRET_NAME.search(normalized)) and (
        not _METADATA_NAME.search(spellings[1]) or bool(_NOT_METADATA.search(normalized))
    )


def is_pair_value(name: str) -> bool:
    """Return whether a sibling field may label `name`, as `TagKey` labels `TagValue`."""
    return name[-5:].lower() == "value"


def is_secret_field(name: str, fields: Mapping[str, object], extra_names: tuple[str, ...]) -> bool:
    """Return whether `fields[name]` is a secret, by its own name or by a sibling's label."""
    if is_secret_name(name, extra_names):
        return True
    return is_pair_value(name) and any(
        is_secret_name(fields[label], extra_names)
        for label in fields.keys() & _list_label_names(name[:-5][:_MAX_NAME_LENGTH])
    )


@lru_cache(maxsize=1024)
def _list_label_names(prefix: str) -> frozenset[str]:
    words = ("name", "key", "header", "field")
    return frozenset(prefix + form for word in words for form in (word, word.title(), word.upper()))


def normalize_name(name: str) -> str:
    """Return `name` in snake case: `X-Api-Key` and `xApiKey` are both `x_api_key`."""
    name = unicodedata.normalize("NFC", name)
    return _WORD_BREAK.sub("_", name).lower().strip("_") or name
