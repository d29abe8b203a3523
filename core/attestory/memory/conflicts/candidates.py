"""Select candidate claims for comparison from a large slot, in bounded time.

A claim is indexed under its signature (an order-independent hash of its terms and values) and under
each term. The signature finds a claim that differs by one negation, antonym or value, even if all
its words are common. The rarest terms find looser paraphrases.
"""

from collections.abc import Iterator
from itertools import islice
from zlib import crc32

from attestory.memory.conflicts.claim_parser import ParsedClaim
from attestory.memory.inverted_index import InvertedIndex

Tag = int | str

_MAX_PER_SIGNATURE = 32  # claims compared for each signature
_MAX_TERM_CANDIDATES = 32  # claims examined through shared terms
_MAX_VALUES = 6


class CandidateIndex:
    def __init__(self) -> None:
        self._claims: dict[str, ParsedClaim] = {}
        self._inverted_index = InvertedIndex()

    def add(self, id: str, claim: ParsedClaim) -> None:
        self._claims[id] = claim
        self._inverted_index.add(id, _build_tags(claim))

    def remove(self, id: str) -> None:
        if id in self._claims:
            self._inverted_index.remove(id, _build_tags(self._claims.pop(id)))

    def iter_candidates(self, claim: ParsedClaim) -> Iterator[tuple[str, ParsedClaim]]:
        seen = set()
        for ids in (self._iter_by_signature(claim), self._iter_by_terms(claim)):
            for id in ids:
                if id not in seen:
                    seen.add(id)
                    yield id, self._claims[id]

    def _iter_by_signature(self, claim: ParsedClaim) -> Iterator[str]:
        term_hash, value_hashes = _compute_signature(claim)
        signature = term_hash + sum(value_hashes)
        tags = [signature ^ 1]
        for term, token in claim.terms.items():
            for opposite in token.opposites:
                if self._inverted_index.get_ids(opposite):
                    tags.append(signature - _hash_text(term) + _hash_text(opposite))
        for tag in tags:
            yield from islice(reversed(self._inverted_index.get_ids(tag)), _MAX_PER_SIGNATURE)
        identical_ids = self._inverted_index.get_ids(signature)
        for value_hash in value_hashes:
            other_ids = self._inverted_index.get_ids(-(signature - value_hash))
            if len(other_ids) > len(identical_ids):
                differing = (id for id in reversed(other_ids) if id not in identical_ids)
                yield from islice(differing, _MAX_PER_SIGNATURE)

    def _iter_by_terms(self, claim: ParsedClaim) -> Iterator[str]:
        terms = claim.terms.keys()
        opposites = {term for token in claim.terms.values() for term in token.opposites}
        remaining_count = _MAX_TERM_CANDIDATES
        for ids in sorted(map(self._inverted_index.get_ids, terms), key=len):
            remaining_count -= len(ids)
            if remaining_count < 0:
                return
            for id in ids:
                other = self._claims[id]
                has_negation = (
                    claim.negations or claim.exclusion or other.negations or other.exclusion
                )
                if (
                    has_negation
                    or (claim.values and other.values)
                    or not opposites.isdisjoint(other.terms)
                ):
                    shared_count = len(terms & other.terms.keys())
                    if shared_count * 2 >= min(len(terms), len(other.terms)):
                        yield id


def _build_tags(claim: ParsedClaim) -> list[Tag]:
    """Return the terms, the signature, and the negated signature without each value in turn."""
    term_hash, value_hashes = _compute_signature(claim)
    signature = term_hash + sum(value_hashes)
    return [*claim.terms, signature, *[-(signature - value) for value in value_hashes]]


def _compute_signature(claim: ParsedClaim) -> tuple[int, list[int]]:
    """Return the term hash and the value hashes, which are summed so that order is irrelevant.

    The lowest bit is set if the claim is negated.
    """
    value_hashes = [
        _hash_text(f"{value.unit}{value.spans}") for value in claim.values[:_MAX_VALUES]
    ]
    return sum(map(_hash_text, claim.terms)) + bool(claim.negations), value_hashes


def _hash_text(text: str) -> int:
    # Squared, because sums of a linear checksum collide for labels that differ in a digit.
    return crc32(text.encode(errors="replace")) ** 2 * 2
