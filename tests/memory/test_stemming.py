"""Stems match across inflections, negative prefixes and comparatives, and no further."""

import pytest

from attestory.extract.support import normalize_sentence
from attestory.memory.conflicts.lexicon import list_antonyms, stem_word


@pytest.mark.parametrize(
    ("word", "antonym"),
    [("compliant", "noncompliant"), ("faster", "slower"), ("encrypted", "unencrypted")],
)
def test_antonyms_match_by_stem(word, antonym):
    assert stem_word(antonym) in list_antonyms(stem_word(word))
    assert stem_word(word) in list_antonyms(stem_word(antonym))


def test_support_check_distinguishes_derived_words():
    assert normalize_sentence("Acme is responsive") != normalize_sentence("Acme is responsible")
