"""Detect conflicts between two claims. Each detector requires that they share a subject."""

from collections.abc import Iterable
from itertools import pairwise

from attestory.memory.conflicts.claim_parser import ParsedClaim, parse_claim
from attestory.memory.conflicts.lexicon import are_opposite_verbs, is_prefix_negation, stem_word
from attestory.memory.conflicts.values import DATE_UNITS, Value
from attestory.memory.conflicts.wordlists import GENERIC_NOUNS, LIGHT_WORDS

Detection = tuple[str, str]

_LIGHT_STEMS = frozenset(map(stem_word, LIGHT_WORDS))
_GENERIC_NOUN_STEMS = frozenset(map(stem_word, GENERIC_NOUNS))


def compare_claims(a: str, b: str) -> Detection | None:
    """Return the detector name and detail if the claims `a` and `b` conflict, else None."""
    return detect_conflict(parse_claim(a), parse_claim(b))


def detect_conflict(a: ParsedClaim, b: ParsedClaim) -> Detection | None:
    if not _have_same_subject(a, b):
        # A verb with no subject before it is read as one: "Enable TLS", "Disable TLS".
        return _detect_antonyms(a, b) if b.subject[0] in a.terms[a.subject[0]].opposites else None
    return (
        _detect_negation(a, b)
        or _detect_negation(b, a)
        or _detect_value_mismatch(a, b)
        or _detect_negated_value(a, b)
        or _detect_antonyms(a, b)
        or _detect_exclusion(a, b)
        or _detect_exclusion(b, a)
    )


def _have_same_subject(a: ParsedClaim, b: ParsedClaim) -> bool:
    """Return whether one subject is in the other claim or can refer to it ("it", "the vendor")."""
    if a.subject == b.subject or not a.subject or not b.subject:
        return True
    a_in_b = all(term in b.terms for term in a.subject)
    b_in_a = all(term in a.terms for term in b.subject)
    if a_in_b and b_in_a and set(a.subject).isdisjoint(b.subject):
        return a.is_passive != b.is_passive  # "Dana manages Lee" is not "Lee manages Dana"
    return a_in_b or b_in_a or _is_generic_reference(a, b) or _is_generic_reference(b, a)


def _is_generic_reference(a: ParsedClaim, b: ParsedClaim) -> bool:
    return len(a.subject) == 1 and a.subject[0] in _GENERIC_NOUN_STEMS and b.subject[0] in b.names


def _list_missing_terms(terms: Iterable[str], other: ParsedClaim) -> list[str]:
    return [term for term in terms if term not in other.terms and term not in _LIGHT_STEMS]


def _list_predicate_terms(claim: ParsedClaim) -> list[str]:
    return [term for term in claim.terms if term not in claim.subject]


def _are_aligned(a: ParsedClaim, b: ParsedClaim, ignored_terms: tuple[str, ...] = ()) -> bool:
    """Return whether one claim adds few terms to the other and substitutes none."""
    if a.terms.keys() == b.terms.keys():
        return True
    only_a = [
        term
        for term in _list_missing_terms(_list_predicate_terms(a), b)
        if term not in ignored_terms
    ]
    only_b = [
        term
        for term in _list_missing_terms(_list_predicate_terms(b), a)
        if term not in ignored_terms
    ]
    shared = a.terms.keys() & b.terms.keys()
    min_count, max_count = sorted((len(only_a), len(only_b)))
    if not min_count:
        return bool(shared) or (not max_count and bool(ignored_terms))
    if any(t in a.names for t in only_a) and any(t in b.names for t in only_b):
        return False
    if min_count > len(shared - {*a.subject, *b.subject}):
        return False
    return _get_term_positions(only_a, a).isdisjoint(_get_term_positions(only_b, b))


def _get_term_positions(terms: list[str], claim: ParsedClaim) -> set[str]:
    """Return the position of each of `terms` in `claim`, as its preceding and following term."""
    neighbours = list(pairwise(claim.terms))
    after = {f"{left} _" for left, right in neighbours if right in terms}
    return after | {f"_ {right}" for left, right in neighbours if left in terms}


def _detect_negation(a: ParsedClaim, b: ParsedClaim) -> Detection | None:
    """Detect that `a` negates something that `b` affirms."""
    for cue, terms in a.negations:
        shared = [term for term in terms if term in b.terms]
        if not any(term in a.negated_terms for term in shared) or any(
            t in b.negated_terms for t in shared
        ):
            continue
        if _find_mismatched_values(a.values, b.values) and _find_mismatched_values(
            b.values, a.values
        ):
            continue
        missing = _list_missing_terms(terms, b)
        if any(term in a.names for term in missing) or len(missing) > len(shared):
            continue
        if _are_aligned(a, b) and not (missing and _find_antonym_pairs(missing, a, b)):
            negated_text = " ".join(a.terms[term].text for term in shared[:6])
            return (
                "negation_mismatch",
                f"“{cue}” denies “{negated_text}”, which the other claim affirms",
            )
    return None


def _detect_negated_value(a: ParsedClaim, b: ParsedClaim) -> Detection | None:
    if len(a.values) != 1 or len(b.values) != 1 or a.negated_terms or b.negated_terms:
        return None
    value_a, value_b = a.values[0], b.values[0]
    if value_a.is_negated == value_b.is_negated or (value_a.unit, value_a.spans) != (
        value_b.unit,
        value_b.spans,
    ):
        return None
    if a.terms.keys() != b.terms.keys():
        return None
    return "negation_mismatch", f"one claim denies “{value_a.text}”, which the other affirms"


def _detect_exclusion(a: ParsedClaim, b: ParsedClaim) -> Detection | None:
    """Detect that `a` states "only X" while `b` gives an alternative or an addition to X."""
    if not a.exclusion or not a.exclusion.terms or b.negations or a.negations:
        return None
    focus = next((term for term in a.exclusion.terms if term in a.names), a.exclusion.terms[-1])
    if any(term != focus for term in _list_missing_terms(_list_predicate_terms(a), b)):
        return None
    if focus in b.terms:
        others = b.conjoined_terms if focus in b.conjoined_terms else ()
    else:
        others = b.names if focus in a.names else ()
    for other in _list_missing_terms(others, a):
        if other not in b.subject:
            only = f"{a.exclusion.cue} {a.terms[focus].text}"
            return "negation_mismatch", f"“{only}” rules out “{b.terms[other].text}”"
    return None


def _find_antonym_pairs(
    terms: Iterable[str], a: ParsedClaim, b: ParsedClaim
) -> list[tuple[str, str]]:
    return [
        (term, opposite)
        for term in terms
        for opposite in a.terms[term].opposites
        if opposite in b.terms and opposite not in a.terms
    ]


def _detect_antonyms(a: ParsedClaim, b: ParsedClaim) -> Detection | None:
    pairs = _find_antonym_pairs([term for term in a.terms if term not in b.terms], a, b)
    # Two pairs cancel out ("costs rose", "savings fell") or compare different things.
    if len(pairs) != 1 or (
        _find_mismatched_values(a.values, b.values) and _find_mismatched_values(b.values, a.values)
    ):
        return None
    term_a, term_b = pair = pairs[0]
    negated_flags = (term_a in a.negated_terms, term_b in b.negated_terms)
    if any(negated_flags) and not (all(negated_flags) and is_prefix_negation(term_a, term_b)):
        return None  # "not hot" agrees with "cold", and with "not cold"
    if term_a in a.subject and term_b in b.subject and len(a.terms) > 1:
        # "The old plan" and "the new plan" are two plans, but "Enable TLS" has no subject.
        if not (
            _is_leading_verb(term_a, a)
            and _is_leading_verb(term_b, b)
            and are_opposite_verbs(*pair)
        ):
            return None
        if a.terms.keys() ^ b.terms.keys() != set(pair):
            return None
    elif not _have_same_subject(a, b) and len(a.terms) > 1:
        return None
    elif any(term in c.names and term not in c.subject for term, c in ((term_a, a), (term_b, b))):
        return None  # North Korea is not the opposite of South Korea
    if not _are_aligned(a, b, pair):
        return None
    return "antonym_pair", f"“{a.terms[term_a].text}” against “{b.terms[term_b].text}”"


def _is_leading_verb(term: str, claim: ParsedClaim) -> bool:
    is_modifier = claim.terms[term].word.endswith(("ed", "ing", "er", "ers"))
    return claim.subject[0] == term and not is_modifier


def _find_mismatched_values(
    values: tuple[Value, ...], others: tuple[Value, ...]
) -> list[tuple[Value, Value]]:
    """Return each of `values` that differs from all comparable `others`, with the closest one."""
    mismatches = []
    for value in values:
        comparable_values = [other for other in others if value.is_comparable(other)]
        if comparable_values and all(map(value.is_disjoint, comparable_values)):
            mismatches.append(
                (
                    value,
                    max(
                        comparable_values,
                        key=lambda r: len(set(r.context_terms) & set(value.context_terms)),
                    ),
                )
            )
    return mismatches


def _detect_value_mismatch(a: ParsedClaim, b: ParsedClaim) -> Detection | None:
    if not a.values or not b.values or a.negated_terms != b.negated_terms:
        return None
    if len(a.values) <= len(b.values):
        pairs = _find_mismatched_values(a.values, b.values)
    else:
        pairs = [
            (value_a, value_b) for value_b, value_a in _find_mismatched_values(b.values, a.values)
        ]
    # When two values differ, one qualifies the other: 5 in March, 6 in April.
    if len(pairs) != 1:
        return None
    value_a, value_b = pairs[0]
    if value_a.is_negated or value_b.is_negated or not _are_aligned(a, b):
        return None
    if (
        value_a.unit in DATE_UNITS
        and value_a.is_before_verb
        and a.values[-1].unit not in DATE_UNITS
    ):
        return None  # a date before a figure qualifies it: "revenue in 2024 was $5M"
    context_a, context_b = (
        set(value_a.context_terms) - set(a.subject),
        set(value_b.context_terms) - set(b.subject),
    )
    if context_a and context_b and context_a.isdisjoint(context_b):
        return None
    if _find_antonym_pairs([term for term in a.terms if term not in b.terms], a, b):
        return None
    detector = "date_mismatch" if value_a.unit in DATE_UNITS else "number_mismatch"
    return detector, f"“{value_a.text}” against “{value_b.text}”"
