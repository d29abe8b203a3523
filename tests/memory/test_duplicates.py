import pytest
from hypothesis import given
from hypothesis import strategies as st

from attestory.memory.duplicates import NameIndex, fold_key


def build_index(*keys):
    index = NameIndex()
    for key in keys:
        index.add(key)
    return index


def find_similar_keys(index, key, **options):
    return [match.key for match in index.find_similar(key, **options)]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("DGIA", "dgia"),
        ("Acme  Robotics ", "acme\u00a0robotics"),
        ("Caf\u00e9", "Cafe\u0301"),
        ("ＡＣＭＥ", "acme"),
        ("Straße", "STRASSE"),
        ("Glo\u200bbex", "Globex"),
    ],
)
def test_fold_key_ignores_case_spacing_and_unicode_form(a, b):
    assert fold_key(a) == fold_key(b)


@pytest.mark.parametrize(("a", "b"), [("C", "C++"), ("resume", "résumé"), ("007", "7")])
def test_fold_key_preserves_other_differences(a, b):
    assert fold_key(a) != fold_key(b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Globex", "Globex Corporation"),
        ("Acme Robotics", "Acme Robotics, Inc."),
        ("Initech S.p.A.", "Initech GmbH & Co. KG"),
        ("DGIA", "dgia"),
        ("Müller & Søn", "Muller and Son"),
        ("Globex", "Gl\u043ebex"),
        ("Blue Harbor", "BlueHarbor"),
        ("Northwind Traders", "Northwnid Traders"),
        ("Vandelay", "Vandeley"),
        ("Vandelay Industries", "Vandelay Holdings"),
        ("Hooli", "Hooli Technologies"),
        ("Whitfield, Dana", "Dana Whitfield"),
        ("Dana K. Whitfield", "Dana Whitfield"),
        ("Univ. of Ruritania", "Ruritania University"),
        ("Natl Inst of Environ Med", "National Institute of Environmental Medicine"),
        ("VP Engineering", "Vice President of Engineering"),
        ("CRO", "Chief Revenue Officer"),
        ("Third Avenue Bakery", "3rd Avenue Bakery"),
        ("acme_budget_approved", "acme-budget-approved"),
    ],
)
def test_equivalent_names_match_in_either_order(a, b):
    assert find_similar_keys(build_index(a), b) == [a]
    assert find_similar_keys(build_index(b), a) == [b]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Portland, OR", "Portland, ME"),
        ("Springfield, CO", "Springfield, IN"),
        ("Safety Notice SN-2026-041", "Safety Notice SN-2026-042"),
        ("Release 1.23", "Release 12.3"),
        ("Initech Fund II", "Initech Fund III"),
        ("Initech Fund", "Initech Fund 2"),
        ("acme_budget_a", "acme_budget_b"),
        ("Initech Plan", "Initech Plan B"),
        ("ACME", "Acme Robotics"),
        ("Acme Robotics", "Acme Foods"),
        ("Globex Austria", "Globex Australia"),
        ("North Ruritania University", "Ruritania University"),
        ("Ruritania University", "Ruritania University Press"),
        ("Dana Whitfield", "Lee Whitfield"),
        ("Chief Revenue Officer", "Chief Risk Officer"),
        ("VP Engineering", "VP Sales"),
        ("C++", "C#"),
        ("!!!", "???"),
        ("東京大学", "京都大学"),
    ],
)
def test_distinct_names_do_not_match(a, b):
    assert find_similar_keys(build_index(a), b) == find_similar_keys(build_index(b), a) == []


def test_matches_are_sorted_by_score_within_threshold():
    index = build_index("Globex Holdings", "Globex Inc.", "Globex", "Initech")
    assert find_similar_keys(index, "Globex") == ["Globex Inc.", "Globex Holdings"]
    assert find_similar_keys(index, "Globex", threshold=0.95) == ["Globex Inc."]
    assert "legal form" in index.find_similar("Globex")[0].reason


def test_match_is_found_among_thousands_with_shared_words():
    words = [a + b + "ton" for a in ("bar", "mel", "quin", "sut") for b in ("a", "ding", "ches")]
    index = build_index(*(f"{a} {b} {c} Mill" for a in words for b in words for c in words))
    index.add("Baraton Melaton Sutaton Quinaton Mill")
    assert find_similar_keys(index, "Baraton Melaton Sutaton Quinatno Mill Ltd") == [
        "Baraton Melaton Sutaton Quinaton Mill"
    ]


@given(st.lists(st.text() | st.sampled_from(["Globex", "Globex Inc", "GI", "a, OR"])), st.text())
def test_add_then_remove_restores_index(keys, query):
    index = build_index("Globex Ltd", *keys)
    assert query not in find_similar_keys(index, query)
    for key in keys:
        index.remove(key)
    assert find_similar_keys(index, "Globex Corp") == ["Globex Ltd"]
    assert index.find_similar(query) == build_index("Globex Ltd").find_similar(query)
