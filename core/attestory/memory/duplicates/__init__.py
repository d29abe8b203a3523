"""Find keys that probably name the same thing. See docs/detectors.md."""

from attestory.memory.duplicates.index import Match, NameIndex
from attestory.memory.duplicates.normalization import fold_key

__all__ = ["Match", "NameIndex", "fold_key"]
