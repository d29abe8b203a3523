"""Normalize one word of a name, and classify it by how strongly it identifies an entity."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

lazy from rapidfuzz.distance import OSA, Prefix

from attestory.memory.duplicates.place_names import DIRECTIONS, PLACES
from attestory.memory.duplicates.wordlists import (
    COMMON_WORDS,
    DESCRIPTORS,
    FILLERS,
    NUMBERS,
    ORGANIZATION_TYPES,
    VARIANTS,
)


class WordKind(IntEnum):
    FILLER = 0
    NUMBER = 1
    DESCRIPTOR = 2
    ORGANIZATION_TYPE = 3
    COMMON = 4
    PLACE = 5
    DIRECTION = 6
    DISTINCTIVE = 7


class Word(NamedTuple):
    text: str
    kind: WordKind


_KINDS_BY_WORD = {
    word: kind
    for kind, words in (
        (WordKind.COMMON, COMMON_WORDS),
        (WordKind.DESCRIPTOR, DESCRIPTORS),
        (WordKind.ORGANIZATION_TYPE, ORGANIZATION_TYPES),
        (WordKind.PLACE, PLACES),
        (WordKind.DIRECTION, DIRECTIONS),
        (WordKind.FILLER, FILLERS),
    )
    for word in words
}


@lru_cache(maxsize=1 << 15)
def parse_word(text: str) -> Word:
    if text[0].isdigit():
        return Word(text.rstrip("stndrh").lstrip("0") or "0", WordKind.NUMBER)
    if text in NUMBERS:
        return Word(NUMBERS[text], WordKind.NUMBER)
    if (
        text not in _KINDS_BY_WORD
        and text not in VARIANTS
        and len(text) > 4
        and not text.endswith("ss")
    ):
        text = text[:-3] + "y" if text.endswith("ies") else text.removesuffix("s")
    text = VARIANTS.get(text, text)
    return Word(text, _KINDS_BY_WORD.get(text, WordKind.DISTINCTIVE))


def is_within_one_edit(a: str, b: str) -> bool:
    """Return whether one insertion, deletion, substitution or transposition turns `a` into `b`."""
    return OSA.distance(a, b, score_cutoff=1) <= 1


def are_variants(a: Word, b: Word) -> bool:
    """Return whether `a` and `b` differ only by a typo, a truncation or a suffix."""
    short, long = (a, b) if len(a.text) <= len(b.text) else (b, a)
    if a.kind == b.kind and a.kind in (WordKind.PLACE, WordKind.DIRECTION):
        return False
    if len(short.text) >= 4 and len(long.text) >= 6 and is_within_one_edit(a.text, b.text):
        return True
    prefix_length = Prefix.similarity(a.text, b.text)
    if long.kind in (WordKind.DISTINCTIVE, WordKind.DIRECTION):
        return prefix_length >= max(8, len(long.text) - 3)
    return prefix_length == len(short.text) >= 3 or prefix_length >= max(6, len(short.text) - 2)
