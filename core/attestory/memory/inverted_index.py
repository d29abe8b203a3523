"""An inverted index from tags to ids, used by the name index and the claim index."""

from collections.abc import Hashable, Iterable


class InvertedIndex:
    def __init__(self) -> None:
        # Most tags have one id, stored as a plain string: a dict uses more memory than the tag.
        self._ids_by_tag: dict[Hashable, str | dict[str, None]] = {}

    def add(self, id: str, tags: Iterable[Hashable]) -> None:
        for tag in tags:
            ids = self._ids_by_tag.setdefault(tag, id)
            if isinstance(ids, dict):
                ids[id] = None
            elif ids != id:
                self._ids_by_tag[tag] = {ids: None, id: None}

    def remove(self, id: str, tags: Iterable[Hashable]) -> None:
        for tag in set(tags):
            ids = self._ids_by_tag[tag]
            if isinstance(ids, dict) and len(ids) > 1:
                del ids[id]
            else:
                del self._ids_by_tag[tag]

    def get_ids(self, tag: Hashable) -> dict[str, None] | tuple[str, ...]:
        """Return the ids indexed under `tag`, oldest first."""
        ids = self._ids_by_tag.get(tag, ())
        return (ids,) if isinstance(ids, str) else ids
