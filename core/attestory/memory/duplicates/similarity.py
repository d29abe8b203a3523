"""Score the similarity of two names, with a reason for the score."""

from collections.abc import Iterable

from attestory.memory.duplicates.acronyms import score_acronym
from attestory.memory.duplicates.name_parser import ParsedName
from attestory.memory.duplicates.wordlists import RELATED_ORGANIZATION_TYPES
from attestory.memory.duplicates.words import Word, WordKind, are_variants

Similarity = tuple[float, str]

NO_SIMILARITY: Similarity = (0.0, "")
_MAX_WORDS = 40  # pairing words takes quadratic time, and longer text is not a name
_MIN_SINGLE_WORD_LENGTH = 6  # shorter words match by chance: "Acme" and "Acme Robotics"
_WORD_WEIGHTS = {
    WordKind.DESCRIPTOR: 0.2,
    WordKind.ORGANIZATION_TYPE: 0.4,
    WordKind.COMMON: 0.4,
    WordKind.PLACE: 0.6,
    WordKind.DIRECTION: 0.6,
    WordKind.DISTINCTIVE: 1.0,
}


def score_similarity(a: ParsedName, b: ParsedName) -> Similarity:
    if a.numbers != b.numbers or not a.letters or not b.letters:
        return NO_SIMILARITY
    if a.letters == b.letters:
        return 0.98, "the same apart from punctuation, accents or legal form"
    if not a.words or not b.words or max(len(a.words), len(b.words)) > _MAX_WORDS:
        return NO_SIMILARITY
    if a.words == b.words:
        return 0.95, "the same words, some written differently"
    if a.core == b.core and len(a.core) >= _MIN_SINGLE_WORD_LENGTH:
        return max(_score_words(a, b), (0.76, "the same apart from word breaks and generic words"))
    return max(_score_words(a, b), _score_initials(a, b), _score_initials(b, a))


def _score_initials(short: ParsedName, long: ParsedName) -> Similarity:
    score = score_acronym(short.letters, long.words, long.initials) if short.is_acronym else 0
    return (
        (score, f"“{short.letters.upper()}” is the initials of the other")
        if score
        else NO_SIMILARITY
    )


def _score_words(a: ParsedName, b: ParsedName) -> Similarity:
    shared = [word for word in a.words if word in b.words]
    only_a = [word for word in a.words if word not in shared]
    only_b = [word for word in b.words if word not in shared]
    if not only_a and not only_b:
        return 0.9, "the same words in another order"
    variant_pairs = _pop_variant_pairs(only_a, only_b)
    if not only_a and not only_b:
        return _score_spelling_variants(shared, variant_pairs)
    if not shared:
        return NO_SIMILARITY
    if only_a and only_b:
        return max(
            _score_differing_words(shared, only_a, only_b, b),
            _score_differing_words(shared, only_b, only_a, a),
        )
    shared += [word for word, _ in variant_pairs]
    score, reason = _score_added_words(shared, only_a or only_b, a if only_a else b)
    return score - 0.03 * len(variant_pairs), reason


def _pop_variant_pairs(only_a: list[Word], only_b: list[Word]) -> list[tuple[Word, Word]]:
    """Remove the words that are variants of each other from both lists, and return the pairs."""
    pairs = []
    for word in list(only_a):
        for other in only_b:
            if are_variants(word, other):
                pairs.append((word, other))
                only_a.remove(word)
                only_b.remove(other)
                break
    return pairs


def _score_spelling_variants(shared: list[Word], pairs: list[tuple[Word, Word]]) -> Similarity:
    typos = [a for a, b in pairs if a.kind == b.kind == WordKind.DISTINCTIVE]
    reason = "spelled differently: " + ", ".join(f"“{a.text}” and “{b.text}”" for a, b in pairs)
    if len(typos) > 1 or (not shared and len(pairs) == 1 and _has_short_word(*pairs[0])):
        return 0.6, reason
    return (0.8 if typos else 0.88), reason


def _score_added_words(shared: list[Word], added: list[Word], longer: ParsedName) -> Similarity:
    """Score a name that is the other plus `added`. They match if `shared` identifies the name."""
    kinds = {word.kind for word in added}
    last = longer.words[-1]
    if WordKind.DIRECTION in kinds or (len(last.text) == 1 and last in added):
        return NO_SIMILARITY
    shared_weight, added_weight = _sum_weights(shared), _sum_weights(added)
    score = 0.6 + 0.3 * shared_weight / (shared_weight + added_weight)
    is_identifying = any(word.kind is WordKind.DISTINCTIVE for word in shared)
    if len(shared) == 1:
        is_identifying &= not _has_short_word(*shared) or kinds == {WordKind.DESCRIPTOR}
    if (
        is_identifying
        and shared[0] == _find_brand_word(longer)
        and not _has_organization_type(longer.words)
    ):
        score = max(score, 0.76)  # the first word identifies a company; the rest describes it
    if not is_identifying and not (len(shared) >= 3 and added_weight < 1):
        score -= 0.2
    if _has_organization_type(added) and _has_organization_type(shared):
        score -= 0.15  # a university's press or hospital is not the university
    return score, f"one only adds “{_join_words(added)}”"


def _score_differing_words(
    shared: list[Word], left_words: list[Word], right_words: list[Word], right_name: ParsedName
) -> Similarity:
    """Score names that each have words the other lacks.

    They are nearly always different entities.
    """
    first = left_words[0].text
    if len(left_words) == 1 < len(right_words):
        right_initials = "".join(word.text[0] for word in right_words)
        if first == right_initials or (len(first) > 2 and first in right_name.initials):
            return 0.85, f"“{first.upper()}” stands for “{_join_words(right_words)}”"
        if first == "".join(word.text for word in right_words):
            return 0.9, "the same words, divided differently"
    if not any(word.kind is WordKind.DISTINCTIVE for word in shared):
        return NO_SIMILARITY
    reason = f"only “{_join_words(left_words)}” and “{_join_words(right_words)}” differ"
    if all(word.kind is WordKind.DESCRIPTOR for word in left_words):
        if all(word.kind is WordKind.DESCRIPTOR for word in right_words):
            return 0.77, reason
        if shared[0] == _find_brand_word(right_name) and not _has_organization_type(
            right_name.words
        ):
            return min(0.75, _score_added_words(shared, right_words, right_name)[0]), reason
    if len(left_words) == len(right_words) == 1 and any(
        {first, right_words[0].text} <= k for k in RELATED_ORGANIZATION_TYPES
    ):
        return 0.75, reason
    return NO_SIMILARITY


def _has_short_word(*words: Word) -> bool:
    return any(len(word.text) < _MIN_SINGLE_WORD_LENGTH for word in words)


def _find_brand_word(name: ParsedName) -> Word | None:
    return next((word for word in name.words if word.kind is not WordKind.PLACE), None)


def _has_organization_type(words: Iterable[Word]) -> bool:
    return any(word.kind is WordKind.ORGANIZATION_TYPE for word in words)


def _sum_weights(words: list[Word]) -> float:
    return sum(0.2 if len(word.text) == 1 else _WORD_WEIGHTS[word.kind] for word in words)


def _join_words(words: list[Word]) -> str:
    return " ".join(word.text for word in words)
