"""Split a claim into tokens and assign each a grammatical role."""

import re
import unicodedata
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from attestory.memory.conflicts import wordlists
from attestory.memory.conflicts.dates import DATE_WORDS
from attestory.memory.conflicts.lexicon import list_antonyms, stem_word
from attestory.memory.conflicts.quantities import NUMBER_WORDS


class TokenRole(Enum):
    TERM = auto()
    VALUE = auto()
    FILLER = auto()
    PRONOUN = auto()
    AUXILIARY = auto()
    PREPOSITION = auto()
    NEGATION = auto()
    EXCLUSIVE = auto()
    HEDGE = auto()
    AND = auto()
    BREAK = auto()


class Token(NamedTuple):
    text: str
    word: str
    role: TokenRole
    term: str
    opposites: tuple[str, ...]


# Capitals or digits make a hyphenated word one label (INV-204); "well-known" is two words.
TOKEN_PATTERN = re.compile(
    r"[^\W\d_]+(?:[-_]?\d\w*)(?:[-.]\d\w*)*|\d+(?:\.\d+){2,}|(?<![\w-])-\d+|(?i:non-)?\w+(?:'\w+)?"
    r"|[$€£¥=,;:!?()—–]|\.(?!\w)"
)
_FULL_DATE = r"((?:\d\d? \w+|\w+ \d\d? ?,) \d{4})"
_LIFESPAN = re.compile(rf"(?<=[(;]) ?{_FULL_DATE} ?[-–—]+ ?{_FULL_DATE}(?= ?\))")
_IGNORED_MARKS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff]")
_ROLES_BY_WORD = {
    word: role
    for role, words in (
        (TokenRole.FILLER, wordlists.FILLERS),
        (TokenRole.PRONOUN, wordlists.PRONOUNS),
        (TokenRole.AUXILIARY, wordlists.AUXILIARIES),
        (TokenRole.PREPOSITION, wordlists.PREPOSITIONS),
        (TokenRole.NEGATION, wordlists.NEGATIONS),
        (TokenRole.NEGATION, wordlists.CONTRACTIONS_WITHOUT_APOSTROPHE),
        (TokenRole.EXCLUSIVE, wordlists.EXCLUSIVES),
        (TokenRole.VALUE, [*DATE_WORDS, *NUMBER_WORDS, *"$€£¥", "usd", "eur", "gbp"]),
        (TokenRole.HEDGE, wordlists.HEDGES),
        (TokenRole.BREAK, wordlists.CLAUSE_BREAKS),
        (TokenRole.AND, ["and"]),
    )
    for word in words
}


def normalize_claim_text(text: str) -> str:
    """Normalize accents, apostrophes and whitespace, and rewrite a lifespan as "born X, died Y"."""
    if not text.isascii():
        text = _IGNORED_MARKS.sub("", unicodedata.normalize("NFKD", text))
        text = text.replace("’", "'").replace("ʼ", "'").replace("−", "-").replace("ı", "i")
    text = " ".join(text.split()).replace(" n't", "n't")
    return _LIFESPAN.sub(r"born \1, died \2", text) if ")" in text else text


@lru_cache(maxsize=1 << 15)
def parse_token(text: str) -> Token:
    word = text.casefold()
    if word.endswith("n't"):
        return Token(text, "not", TokenRole.NEGATION, "", ())
    word = word.partition("'")[0].replace("non-", "non")
    role = _ROLES_BY_WORD.get(word, TokenRole.TERM)
    if word.lstrip("-")[:1].isdigit() or text == "May":
        role = TokenRole.VALUE
    elif text in ("IT", "US"):
        role = TokenRole.TERM
    term = stem_word(word) if word.isalpha() else word
    return Token(text, word, role, term, list_antonyms(term) if word.isalpha() else ())
