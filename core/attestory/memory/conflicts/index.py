"""An index that finds the claims in one slot that conflict with a new claim, at any slot size."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from attestory.memory.conflicts.candidates import CandidateIndex
from attestory.memory.conflicts.claim_parser import ParsedClaim, parse_claim
from attestory.memory.conflicts.detectors import detect_conflict

_MAX_CONFLICTS = 20
_MAX_UNINDEXED_CLAIMS = 8  # up to this count, every claim is compared directly


class Conflict(NamedTuple):
    other_id: str
    detector: str
    detail: str


class ClaimIndex:
    """The claims of one slot. `add` only stores the text; the next lookup parses it."""

    __slots__ = ("_candidate_index", "_unindexed_texts")

    def __init__(self) -> None:
        self._unindexed_texts: dict[str, str] = {}
        self._candidate_index: CandidateIndex | None = None

    def add(self, id: str, text: str) -> None:
        """Store a claim, replacing any with the same `id`."""
        self.remove(id)
        self._unindexed_texts[id] = text

    def remove(self, id: str) -> None:
        self._unindexed_texts.pop(id, None)
        if self._candidate_index:
            self._candidate_index.remove(id)

    def find_conflicts(self, text: str) -> list[Conflict]:
        """Return the conflicts with `text`.

        Each detail quotes the earlier claim first, in the order that lists show them.
        """
        if not self._unindexed_texts and not self._candidate_index:
            return []
        return list(islice(self._iter_conflicts(parse_claim(text)), _MAX_CONFLICTS))

    def _iter_conflicts(self, claim: ParsedClaim) -> Iterator[Conflict]:
        for id, other in self._find_candidates(claim):
            if detection := detect_conflict(other, claim):
                yield Conflict(id, *detection)

    def _find_candidates(self, claim: ParsedClaim) -> Iterable[tuple[str, ParsedClaim]]:
        if not self._candidate_index and len(self._unindexed_texts) <= _MAX_UNINDEXED_CLAIMS:
            return [(id, parse_claim(text)) for id, text in self._unindexed_texts.items()]
        self._candidate_index = self._candidate_index or CandidateIndex()
        for id, text in self._unindexed_texts.items():
            self._candidate_index.add(id, parse_claim(text))
        self._unindexed_texts.clear()
        return self._candidate_index.iter_candidates(claim)
