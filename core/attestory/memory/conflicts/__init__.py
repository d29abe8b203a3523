"""Find claims that disagree. See docs/detectors.md."""

from attestory.memory.conflicts.detectors import compare_claims
from attestory.memory.conflicts.index import ClaimIndex, Conflict

__all__ = ["ClaimIndex", "Conflict", "compare_claims"]
