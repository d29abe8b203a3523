"""Mask the secrets in one string."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from attestory.masking.assignments import find_labelled_secrets
from attestory.masking.commands import find_command_secrets
from attestory.masking.names import normalize_name
from attestory.masking.prose import find_prose_secrets
from attestory.masking.spans import PLAIN_MASK, Span
from attestory.masking.tokens import find_card_numbers, find_token_secrets
from attestory.masking.urls import find_url_secrets
from attestory.masking.visibility import SpanLimiter

type FormatMask = Callable[[str], str]
"""Returns the text that replaces a secret."""

_has_separator = re.compile(r"[\s=:>]").search
_MASK = re.compile(r"\[secret(?::[0-9a-f]{32})?\]")

is_plain_word = re.compile(r"[^\s=:>]{0,13}+|[a-z_.-]*+").fullmatch
"""Matches unlabelled text that is too short or too simple for a token or a card number."""


def format_plain_mask(secret: str) -> str:
    return PLAIN_MASK


def find_secrets(text: str, field_name: str = "", extra_names: tuple[str, ...] = ()) -> list[Span]:
    """Return the spans of the secrets in `text`, sorted. They may overlap.

    `field_name` is the field that holds `text`, and `extra_names` are the policy's `secrets`.
    """
    if is_plain_word(text):
        return []
    field_name = _normalize_field_name(field_name[-64:])
    spans = [*find_token_secrets(text), *find_card_numbers(text, field_name)]
    if _has_separator(text) and (
        candidates := [
            *find_url_secrets(text, extra_names),
            *find_labelled_secrets(text, extra_names),
            *find_prose_secrets(text, extra_names),
            *find_command_secrets(text, extra_names),
        ]
    ):
        spans += map(SpanLimiter(text, field_name).limit_span, candidates)
    return sorted(span for span in spans if span.start < span.end and not _MASK.search(text, *span))


_normalize_field_name = lru_cache(maxsize=1024)(normalize_name)


def mask_text(text: str) -> str:
    """Return `text` with `[secret]` in place of each secret."""
    return replace_spans(text, find_secrets(text), format_plain_mask)


def replace_spans(text: str, spans: Iterable[Span], format_mask: FormatMask) -> str:
    """`spans` must be sorted. Those that overlap get one mask."""
    merged: list[Span] = []
    for span in spans:
        if merged and span.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    pieces, index = [], 0
    for start, end in merged:
        pieces += [text[index:start], format_mask(text[start:end])]
        index = end
    return "".join([*pieces, text[index:]])
