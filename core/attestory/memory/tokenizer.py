"""Split text into normalized words, so that names match despite case, accents and punctuation."""

import re
from functools import lru_cache

from attestory.memory.duplicates.normalization import normalize_text

Words = tuple[str, ...]

_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED_SCRIPTS}]|[^\s{_UNSPACED_SCRIPTS}]+")
_POSSESSIVE = re.compile(r"['’]s\b")
_STOP_WORD_TEXT = """a about all an and any are as at be been by can could did do does for
from had has have
he her his how i in is it its me my of on or our she tell that the their there they this to us was
we were what when where which who whom whose why will with would you"""
STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())


@lru_cache(maxsize=2**12)
def split_words(text: str) -> Words:
    """Return the normalized words of `text`. In a script without spaces, each character is one."""
    return tuple(_WORD.findall(normalize_text(_POSSESSIVE.sub("", text))))


def get_content_words(text: str) -> set[str]:
    return set(split_words(text)) - STOP_WORDS


def strip_suffix(word: str) -> str:
    """Strip an inflection, so that `acquires`, `acquired` and `acquire` have the same stem."""
    # Snowball also strips derivations, so a sentence with "responsive" would pass as supported by
    # an edge with "responsible". Of 5,904 WordNet words, it conflates 2,787 and this rule 389.
    return re.sub(r"(?<=[^\W\d]{3})(ing|ed|es|e|s)$", "", word)


def get_initials(name: str) -> set[str]:
    """Return the initials of all words, and of the capitalised words with and without the last."""
    capitals = "".join(
        split_words("".join(w[0] for w in re.findall(r"\w+", name) if not w[0].islower()))
    )
    forms = {capitals, "".join(word[0] for word in split_words(name))}
    return {form for form in forms | ({capitals[:-1]} if capitals[3:] else set()) if form[1:]}
