"""Word stemming and antonym lookup."""

import json
import re
from functools import cache
from importlib.resources import files
from itertools import product

from Stemmer import Stemmer  # type: ignore[import-not-found]

from attestory.memory.conflicts.wordlists import OPPOSITE_VERBS, OPPOSITES

_WORDNET = json.loads(files(__package__).joinpath("wordnet.json").read_bytes())
_IRREGULAR_FORMS: dict[str, str] = dict(pair.split() for pair in _WORDNET["irregular_verbs"])
# "left" is more often a direction, and "found" is the stem of "founded".
del _IRREGULAR_FORMS["left"], _IRREGULAR_FORMS["found"]
_IRREGULAR_FORMS |= {"children": "child", "men": "man", "women": "woman", "people": "person"}
_NEGATIVE_PREFIXES = ("un", "non", "in", "im", "il", "ir", "dis")
_PRODUCTIVE_PREFIX = re.compile(r"(un|non)(?=.{6})")


def stem_word(word: str) -> str:
    """Return the stem of `word`: "approves", "approved" and "approving" give "approv"."""
    word = _IRREGULAR_FORMS.get(word, word)
    # Snowball depends on word length: it keeps "compliant" but reduces "noncompliant".
    prefix = match[0] if (match := _PRODUCTIVE_PREFIX.match(word)) else ""
    # A Stemmer is not thread-safe. It is Snowball's C build: 1.5 µs a word, where the pure
    # Python snowballstemmer takes 28 µs.
    stem: str = prefix + Stemmer("english", 0).stemWord(word.removeprefix(prefix))
    # Snowball keeps the "-er" of a short word, as in "faster" and "supplier".
    return stem.removesuffix("er") if len(stem) > 5 else stem


def is_inflected(word: str) -> bool:
    """Whether the word could be a verb in the past or the third person."""
    return word.endswith(("ed", "s")) or word in _IRREGULAR_FORMS


@cache
def _load_antonyms(for_verbs: bool) -> dict[str, set[str]]:
    lines = [
        pair.replace(" ", "/") for pair in _WORDNET["verb_antonyms" if for_verbs else "antonyms"]
    ]
    antonyms: dict[str, set[str]] = {}
    for line in lines + (OPPOSITE_VERBS if for_verbs else OPPOSITES).strip().splitlines():
        for a, b in product(*(map(stem_word, side.split()) for side in line.split("/"))):
            antonyms.setdefault(a, set()).add(b)
            antonyms.setdefault(b, set()).add(a)
    return antonyms


def are_opposite_verbs(a: str, b: str) -> bool:
    return b in _load_antonyms(True).get(a, ())


def list_antonyms(term: str) -> tuple[str, ...]:
    """Return the antonym stems of `term`. "un" and "non" apply to any word; "in" must be listed."""
    antonyms = {*_load_antonyms(True).get(term, ()), *_load_antonyms(False).get(term, ())} - {term}
    for prefix in ("un", "non"):
        if term.startswith(prefix) and len(term) >= len(prefix) + 3:
            antonyms.add(term.removeprefix(prefix))
        elif len(term) >= 3:
            antonyms.add(prefix + term)
    antonyms.add(stem_word(term[:-4]) if term.endswith("less") else term + "less")
    return tuple(sorted(antonyms))


def is_prefix_negation(a: str, b: str) -> bool:
    """Whether one of two opposites is the other with a negative prefix."""
    short, long = sorted((a, b), key=len)
    return long.removesuffix(short) in _NEGATIVE_PREFIXES
