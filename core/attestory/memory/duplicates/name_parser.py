"""Parse a key as a name: its words, numbers and initials, without its legal form."""

import re
from functools import lru_cache
from typing import NamedTuple

from attestory.memory.duplicates import legal_forms
from attestory.memory.duplicates.acronyms import generate_acronyms
from attestory.memory.duplicates.normalization import normalize_text
from attestory.memory.duplicates.place_names import STATE_CODES
from attestory.memory.duplicates.words import Word, WordKind, parse_word

_DOTTED_ABBREVIATION = re.compile(
    r"(?<![^\W_])(?:[^\W\d_]{1,2}[./])(?:[^\W\d_]\.)*[^\W\d_](?![^\W_])"
)
_STATE_SUFFIX = re.compile(r", ?([A-Z]{2})\s*$")
_TOKEN = re.compile(r"[0-9]+(?:(?:st|nd|rd|th)\b)?|[^\s0-9#][^\s0-9]*")
_LEGAL_PHRASE = re.compile(rf"\b(?:{'|'.join(legal_forms.PHRASES)})\b")
_CONJUNCTIONS = ("&", "and")


class ParsedName(NamedTuple):
    words: tuple[Word, ...]  # without fillers and numbers
    numbers: str
    letters: str  # all words concatenated, so that word breaks do not matter
    core: str  # the same without descriptors; empty if it has no distinctive word
    initials: tuple[str, ...]  # the possible acronyms of the name
    is_acronym: bool  # whether the name itself is written as an acronym


@lru_cache(maxsize=256)
def parse_name(key: str) -> ParsedName:
    state_match = _STATE_SUFFIX.search(key)
    if (
        state_match and state_match[1] in STATE_CODES
    ):  # "Salem, IN" ends in a place, not in a filler
        tokens, state_words = (
            _split_tokens(key[: state_match.start()]),
            [Word(state_match[1].lower(), WordKind.PLACE)],
        )
    else:
        tokens, state_words = _split_tokens(key), []
    tokens, legal_form = _split_legal_form(tokens)
    all_words = [parse_word(token) for token in tokens]
    if (
        all_words and all_words[-1].kind is WordKind.FILLER and tokens[-1] != "the"
    ):  # the A of "Plan A"
        all_words[-1] = Word(tokens[-1], WordKind.DISTINCTIVE)
    all_words += state_words
    words = tuple([word for word in all_words if word.kind > WordKind.NUMBER])
    numbers = " ".join([word.text for word in all_words if word.kind is WordKind.NUMBER])
    letters = "".join([token for token in tokens if token not in ("the", "and", "&")])
    letters += "".join([word.text for word in state_words])
    is_acronym = (
        len(words) <= 2 and len(letters) <= 10 and sum(map(str.isupper, key)) * 2 >= len(key)
    )
    return ParsedName(
        words,
        numbers,
        letters,
        _build_core(words),
        generate_acronyms(all_words, words, legal_form),
        is_acronym,
    )


def _build_core(words: tuple[Word, ...]) -> str:
    if all(word.kind is not WordKind.DISTINCTIVE for word in words):
        return ""
    return "".join([word.text for word in words if word.kind is not WordKind.DESCRIPTOR])


def _split_tokens(text: str) -> list[str]:
    if "." in text or "/" in text:
        text = _DOTTED_ABBREVIATION.sub(
            lambda dotted: dotted[0].replace(".", "").replace("/", ""), text
        )
    text = " ".join(normalize_text(text).split())
    return _TOKEN.findall(_LEGAL_PHRASE.sub("", text) or text)


def _split_legal_form(tokens: list[str]) -> tuple[list[str], list[str]]:
    end = len(tokens)
    while end > 1 and (tokens[end - 1] in legal_forms.SUFFIXES or tokens[end - 1] in _CONJUNCTIONS):
        end -= 1
    start = 1 if end > 1 and tokens[0] in legal_forms.PREFIXES else 0
    return tokens[start:end], tokens[end:]
