"""The write gate's indexes of keys and claims. Each is built from the state when first needed."""

from collections import defaultdict
from collections.abc import Iterator

from attestory.memory.batch import to_text
from attestory.memory.duplicates import Match, NameIndex, fold_key
from attestory.memory.schema import Kind
from attestory.memory.state import Content, MemoryState, Node, Partition, Revision, to_list
lazy from attestory.memory.conflicts import ClaimIndex, Conflict

Slot = tuple[frozenset[str], ...]
"""The values of a kind's `claim_slot` fields. Only claims in the same slot can conflict."""


def compute_slot(state: MemoryState, node: Node, content: Content) -> Slot:
    kind, slot = state.get_kind(node.kind), []
    for field in kind.claim_slot:
        values = [to_text(value) for value in to_list(content.fields.get(field))]
        if target := kind.refs.get(field):
            values = [state.resolve_alias(node.make_sibling(target, key)).key for key in values]
        slot.append(frozenset(values))
    return tuple(slot)


class KeyIndex:
    """The keys of one kind. Keys that differ only in case or Unicode form match for every kind."""

    def __init__(self, kind: Kind) -> None:
        self._threshold = kind.near_duplicate_threshold
        self._name_index = NameIndex() if kind.near_duplicate_check else None
        self._keys_by_folded_key: dict[str, tuple[str, ...]] = {}

    def add(self, key: str) -> None:
        folded = fold_key(key)
        self._keys_by_folded_key[folded] = (*self._keys_by_folded_key.get(folded, ()), key)
        if self._name_index is not None:
            self._name_index.add(key)

    def remove(self, key: str) -> None:
        folded = fold_key(key)
        self._keys_by_folded_key[folded] = tuple(
            other for other in self._keys_by_folded_key[folded] if other != key
        )
        if self._name_index is not None:
            self._name_index.remove(key)

    def find_similar(self, key: str) -> list[Match]:
        equivalent_keys = [
            other for other in self._keys_by_folded_key.get(fold_key(key), ()) if other != key
        ]
        near_matches = (
            self._name_index.find_similar(key, self._threshold)
            if self._name_index is not None
            else []
        )
        reason = "they differ only in case, spacing or Unicode form"
        return [Match(equivalent_key, 1, reason) for equivalent_key in equivalent_keys] + [
            m for m in near_matches if m.key not in equivalent_keys
        ]


class SlotIndex:
    """The claims of one kind, by slot."""

    def __init__(self, state: MemoryState, kind: Kind) -> None:
        self._state, self._claim_field = state, kind.claim_field
        self._slots: dict[Slot, ClaimIndex] = defaultdict(ClaimIndex)

    def add(self, belief: Revision) -> None:
        if claim := to_text(belief.content.fields.get(self._claim_field)):
            self._get_claim_index(belief).add(belief.node.key, claim)

    def remove(self, belief: Revision) -> None:
        self._get_claim_index(belief).remove(belief.node.key)

    def find_conflicts(self, belief: Revision) -> list[Conflict]:
        claim = to_text(belief.content.fields.get(self._claim_field))
        conflicts = self._get_claim_index(belief).find_conflicts(claim) if claim else []
        return [conflict for conflict in conflicts if conflict.other_id != belief.node.key]

    def _get_claim_index(self, belief: Revision) -> ClaimIndex:
        return self._slots[compute_slot(self._state, belief.node, belief.content)]


class MemoryIndexes:
    def __init__(self, state: MemoryState) -> None:
        self._state = state
        self._key_indexes: dict[Partition, KeyIndex] = {}
        self._slot_indexes: dict[Partition, SlotIndex] = {}

    @classmethod
    def get_or_create(cls, state: MemoryState) -> MemoryIndexes:
        if not isinstance(state.indexes, MemoryIndexes):
            state.indexes = cls(state)
        return state.indexes

    def find_similar(self, node: Node) -> list[Match]:
        if node.partition not in self._key_indexes:
            keys = KeyIndex(self._state.get_kind(node.kind))
            for belief in self._iter_beliefs(node.partition):
                keys.add(belief.node.key)
            self._key_indexes[node.partition] = keys
        return self._key_indexes[node.partition].find_similar(node.key)

    def find_conflicts(self, belief: Revision) -> list[Conflict]:
        partition, kind = belief.node.partition, self._state.get_kind(belief.node.kind)
        if not kind.claim_field:
            return []
        if partition not in self._slot_indexes:
            claims = SlotIndex(self._state, kind)
            # Add in write order, as incremental updates do, so a restart gives the same results.
            for other in sorted(self._iter_beliefs(partition), key=lambda belief: belief.seq):
                claims.add(other)
            self._slot_indexes[partition] = claims
        return self._slot_indexes[partition].find_conflicts(belief)

    def replace_belief(self, old: Revision | None, new: Revision) -> None:
        if keys := self._key_indexes.get(new.node.partition):
            if old:
                keys.remove(old.node.key)
            if not new.content.retracted:
                keys.add(new.node.key)
        if claims := self._slot_indexes.get(new.node.partition):
            if old:
                claims.remove(old)
            if not new.content.retracted:
                claims.add(new)

    def invalidate_kinds(self, kinds: set[str]) -> None:
        """Drop the indexes of `kinds`, whose rules have changed. They are rebuilt on next use."""
        self._key_indexes = {
            partition: keys
            for partition, keys in self._key_indexes.items()
            if partition[2] not in kinds
        }
        self._slot_indexes = {
            partition: claims
            for partition, claims in self._slot_indexes.items()
            if partition[2] not in kinds
        }

    def _iter_beliefs(self, partition: Partition) -> Iterator[Revision]:
        return filter(None, map(self._state.get_belief, self._state.partitions.get(partition, ())))
