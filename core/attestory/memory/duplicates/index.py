"""An index of names that selects a bounded set of candidates for similarity scoring."""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from attestory.memory.duplicates.acronyms import list_contractions
from attestory.memory.duplicates.name_parser import ParsedName, parse_name
from attestory.memory.duplicates.similarity import score_similarity
from attestory.memory.duplicates.words import WordKind, is_within_one_edit
from attestory.memory.inverted_index import InvertedIndex

_MAX_MATCHES = 5
_MAX_NAMES_PER_WORD = 4  # a word shared by more names is too common to select candidates
_MAX_NAMES_PER_ACRONYM = 2
_MAX_CANDIDATES_PER_TAG = 32  # applies to each spelling tag and affix tag


class Match(NamedTuple):
    key: str
    score: float
    reason: str


class NameIndex:
    """The keys of one kind of node."""

    def __init__(self) -> None:
        self._names: dict[str, ParsedName] = {}
        self._inverted_index = InvertedIndex()

    def add(self, key: str) -> None:
        if key not in self._names:
            name = self._names[key] = parse_name(key)
            self._inverted_index.add(key, _build_tags(name))

    def remove(self, key: str) -> None:
        if key in self._names:
            self._inverted_index.remove(key, _build_tags(self._names.pop(key)))

    def find_similar(self, key: str, threshold: float = 0.75) -> list[Match]:
        """Other keys that score at least `threshold` against this one, best first."""
        name = parse_name(key)
        matches = []
        for other in self._find_candidates(name) - {key}:
            score, reason = score_similarity(name, self._names[other])
            if reason and round(score, 3) >= threshold:
                matches.append(Match(other, round(score, 3), reason))
        return sorted(matches, key=lambda match: (-match.score, match.key))[:_MAX_MATCHES]

    def _find_candidates(self, name: ParsedName) -> set[str]:
        candidates: set[str] = set()
        for tag in _build_spelling_tags(name):
            candidates.update(islice(self._inverted_index.get_ids(tag), _MAX_CANDIDATES_PER_TAG))
        for tag in _build_affix_tags(name):
            keys = self._inverted_index.get_ids(tag)
            candidates.update(keys if len(keys) <= 1 else self._filter_misspellings(name, keys))
        for tag in _build_acronym_tags(name, as_acronym="=", as_initials="."):
            if len(keys := self._inverted_index.get_ids(tag)) <= _MAX_NAMES_PER_ACRONYM:
                candidates.update(keys)
        texts = {word.text for word in name.words}
        for tag in _build_word_tags(name):
            if len(keys := self._inverted_index.get_ids(tag)) <= _MAX_NAMES_PER_WORD:
                candidates.update(
                    key for key in keys if _shares_most_words(texts, self._names[key])
                )
        return candidates

    def _filter_misspellings(self, name: ParsedName, keys: Collection[str]) -> list[str]:
        """Prefilter `keys`: one typo changes the length by at most 1 and the letter set by 2."""
        letters, length = set(name.core), len(name.core)
        return [
            key
            for key in islice(keys, _MAX_CANDIDATES_PER_TAG)
            if abs(len(core := self._names[key].core) - length) <= 1
            and (changed_count := len(letters.symmetric_difference(core))) <= 2
            and (
                not changed_count
                or len(keys) <= _MAX_NAMES_PER_WORD
                or is_within_one_edit(core, name.core)
            )
        ]


def _shares_most_words(texts: set[str], other: ParsedName) -> bool:
    """Return whether at least half the words of the shorter name are in the longer."""
    shared = len(texts.intersection([word.text for word in other.words]))
    return shared * 2 >= min(len(texts), len(other.words))


def _build_tags(name: ParsedName) -> list[str]:
    acronyms = _build_acronym_tags(name, as_acronym=".", as_initials="=")
    return _build_spelling_tags(name) + _build_affix_tags(name) + _build_word_tags(name) + acronyms


def _build_spelling_tags(name: ParsedName) -> list[str]:
    return [name.letters, (name.core or name.letters) + name.numbers]


def _build_affix_tags(name: ParsedName) -> list[str]:
    """Return three tags that cut each word to four letters. One typo leaves at least one intact."""
    core = [word.text for word in name.words if word.kind is not WordKind.DESCRIPTOR]
    core = core or [word.text for word in name.words]
    return [
        "<" + "".join(sorted([text[:4] for text in core])) + name.numbers,
        "|" + "".join(sorted([text[:2] + text[-2:] for text in core])) + name.numbers,
        ">" + "".join(sorted([text[-4:] for text in core])) + name.numbers,
    ]


def _build_acronym_tags(name: ParsedName, as_acronym: str, as_initials: str) -> list[str]:
    """Return acronym tags. Lookups swap the two prefixes, so acronyms match only initials."""
    tags = [as_initials + form for form in name.initials]
    if name.is_acronym:
        tags += [as_acronym + form for form in (name.letters, *list_contractions(name.letters))]
    return tags


def _build_word_tags(name: ParsedName) -> list[str]:
    return [f"{word.text} {name.numbers}" for word in name.words]
