"""Find the nodes that a text mentions, using an index instead of scanning every node."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from attestory.memory.kinds import CLAIM, RELATION
from attestory.memory.state import Node, Partition
from attestory.memory.tokenizer import STOP_WORDS, Words, split_words
from attestory.queries.context import ReadContext

_MAX_NAME_WORDS = 24
_MAX_NODES_PER_WORD = 5  # a word that more names share is too common to identify one
_QUALIFIER_PATTERN = re.compile(r" \([^()]*\)$")


class NameIndex:
    """An index of the keys in one partition. Callers check each candidate against the state."""

    def __init__(self) -> None:
        self.first_node: Node | None = None
        self._indexed_count = 0
        self._lock = threading.Lock()
        self.by_full_name: dict[Words, list[Node]] = defaultdict(list)
        self.by_word: dict[str, list[Node]] = defaultdict(list)
        self.by_initials: dict[str, list[Node]] = defaultdict(list)

    def index_new_nodes(self, nodes: list[Node]) -> NameIndex:
        """Index those of `nodes` that follow the ones already indexed."""
        with self._lock:
            for node in nodes[self._indexed_count :]:
                self.first_node = nodes[0]
                self._indexed_count += 1
                name = tokenize_name(node.key)
                self.by_full_name[name].append(node)
                for word in set(name):
                    self.by_word[word].append(node)
                if name[1:]:
                    self.by_initials[
                        "".join([word[0] for word in name if word not in STOP_WORDS])
                    ].append(node)
        return self


_index_cache: WeakKeyDictionary[Any, dict[Partition, NameIndex]] = WeakKeyDictionary()


@lru_cache(maxsize=2**14)
def tokenize_name(key: str) -> Words:
    """Split `key` into words, without a trailing qualifier: `Mercury (place)` is Mercury."""
    return split_words(_QUALIFIER_PATTERN.sub("", key))


def get_name_index(context: ReadContext, partition: Partition) -> NameIndex:
    nodes = context.state.partitions.get(partition, [])
    cache = _index_cache.setdefault(context.engine, {})
    # Reopening the ledger folds it again, into new `Node` objects.
    if nodes and partition in cache and cache[partition].first_node is not nodes[0]:
        del cache[partition]
    return cache.setdefault(partition, NameIndex()).index_new_nodes(nodes)


def find_mentioned_nodes(context: ReadContext, text: str, tenant: str | None) -> list[Node]:
    """Return the nodes that `text` mentions.

    Full names match first, longest first. Then each remaining rare word matches the names that
    contain it.
    """
    state, tokens = context.state, split_words(text)
    indexes = list(_iter_indexes(context, tenant))

    def resolve_existing(nodes: list[Node]) -> list[Node]:
        return [node for node in map(state.resolve_alias, nodes) if state.get_belief(node)]

    matches: list[Node] = []
    unmatched = [True] * len(tokens)
    for size in range(min(len(tokens), _MAX_NAME_WORDS), 0, -1):
        for start in range(len(tokens) - size + 1):
            phrase = tokens[start : start + size]
            nodes = resolve_existing(
                [node for index in indexes for node in index.by_full_name.get(phrase, ())]
            )
            if nodes and any(unmatched[start : start + size]) and _may_be_name(phrase, nodes, text):
                matches += nodes
                unmatched[start : start + size] = [False] * size
    capitalized_words = set(
        split_words(" ".join(word for word in text.split() if not word.islower()))
    )
    remaining_words = [
        word
        for word, is_unmatched in zip(tokens, unmatched, strict=True)
        if is_unmatched and word not in STOP_WORDS
    ]
    for word in [word for word in remaining_words if word in capitalized_words or not matches]:
        nodes = resolve_existing(
            [candidate for index in indexes for candidate in index.by_word.get(word, [])[:100]]
        )
        matches += nodes if len(set(nodes)) <= _MAX_NODES_PER_WORD else []
    return list(dict.fromkeys(matches))


def _may_be_name(phrase: Words, nodes: list[Node], text: str) -> bool:
    """Require a phrase of stop words to match in case: `WHO` is a name, and `who` is not."""
    return not STOP_WORDS.issuperset(phrase) or any(node.key in text for node in nodes)


def _iter_indexes(context: ReadContext, tenant: str | None) -> Iterator[NameIndex]:
    state = context.state
    kinds = [
        kind
        for active_schema in state.schemas.values()
        for kind in active_schema.schema.kinds.values()
    ]
    entity_kinds = {target for kind in kinds for target in kind.refs.values()} - {RELATION, CLAIM}

    def is_searchable(partition: Partition) -> bool:
        return (
            partition[2] in entity_kinds
            and tenant in (None, partition[0])
            and context.reader.can_access(partition[0])
        )

    for partition in filter(is_searchable, state.partitions):
        yield get_name_index(context, partition)
    yield NameIndex().index_new_nodes(
        [alias.node for alias in state.aliases.values() if is_searchable(alias.node[:3])]
    )
