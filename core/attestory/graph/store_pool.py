"""A pool of graphs that stay loaded between queries and are updated incrementally."""

import re
import threading
from array import array
from weakref import WeakKeyDictionary

from attestory.errors import BadInput, Unavailable
from attestory.graph import sandbox, terms
from attestory.graph.projection import TripleDeduplicator, build_graph_iri
from attestory.graph.sandbox import Query, Reply, Sandbox
from attestory.graph.scope import BATCH_SIZE, GraphScope

MAX_ENTRIES = sandbox.MEMORY_LIMIT_BYTES // 20_000
"""A receipt needs about half of the bytes allowed per entry. The rest is for the query."""

_MAX_CONCURRENT_QUERIES = 2
_UPDATE_PATTERN = re.compile(
    r"(?:\s|#.*|(?:PREFIX|BASE)[^<]*<[^>]*>)*+"
    r"(?:INSERT|DELETE|LOAD|CLEAR|DROP|CREATE|ADD|MOVE|COPY|WITH)\b",
    re.IGNORECASE,
)


class _LoadedGraph:
    def __init__(self, scope: GraphScope) -> None:
        self.sandbox, self._key = Sandbox(), scope.cache_key
        self._seqs, self._last_leaf = array("q"), b""
        self._dropped_count = 0
        self._deduplicator = TripleDeduplicator()

    def can_sync_to(self, scope: GraphScope) -> bool:
        """Return whether this graph can be reused for `scope`.

        Dropped graphs do not free their memory, so a new process is used after many drops.
        """
        dropped = self._dropped_count + max(len(self._seqs) - len(scope.seqs), 0)
        last = self._seqs[-1] if self._seqs else None
        return (
            self._key == scope.cache_key
            and self.sandbox.is_usable
            and dropped <= min(len(scope.seqs), MAX_ENTRIES - len(scope.seqs))
            # Entries are hash-chained, so the last leaf hash covers all earlier entries.
            and (
                last is None or (last < scope.size and scope.tree.get_leaf(last) == self._last_leaf)
            )
        )

    def sync_to(self, scope: GraphScope) -> None:
        if excess_seqs := self._seqs[len(scope.seqs) :]:
            self.sandbox.drop_graphs(build_graph_iri(seq, scope.ledger) for seq in excess_seqs)
            self._dropped_count += len(excess_seqs)
            del self._seqs[len(scope.seqs) :]
        try:
            for start in range(len(self._seqs), len(scope.seqs), BATCH_SIZE):
                self.sandbox.load_quads(
                    "".join(map(self._deduplicator, scope.project_graphs(start))).encode()
                )
        except BaseException:
            self.sandbox.close()
            raise
        self._seqs.extend(scope.seqs[len(self._seqs) :])
        self._last_leaf = scope.tree.get_leaf(self._seqs[-1]) if self._seqs else b""


class _GraphPool:
    def __init__(self) -> None:
        self._semaphore, self._lock = threading.Semaphore(_MAX_CONCURRENT_QUERIES), threading.Lock()
        self._idle: list[_LoadedGraph] = []
        self._busy_count = 0

    def run_query(self, scope: GraphScope, query: Query) -> Reply:
        if not self._semaphore.acquire(timeout=max(query.seconds, sandbox.DEFAULT_TIMEOUT_SECONDS)):
            raise Unavailable("timed out waiting for other graph queries; try again")
        try:
            loaded = self._acquire_graph(scope)
            try:
                loaded.sync_to(scope)
                return loaded.sandbox.run_query(query, terms.get_prefixes(scope.ledger))
            finally:
                with self._lock:
                    self._busy_count -= 1
                    self._idle += [loaded] if loaded.sandbox.is_usable else []
        finally:
            self._semaphore.release()

    def _acquire_graph(self, scope: GraphScope) -> _LoadedGraph:
        with self._lock:
            loaded = next(
                (candidate for candidate in self._idle if candidate.can_sync_to(scope)), None
            )
            if loaded:
                self._idle.remove(loaded)
            elif len(self._idle) + self._busy_count >= _MAX_CONCURRENT_QUERIES:
                self._idle.pop(0).sandbox.close()
            loaded = loaded or _LoadedGraph(scope)
            self._busy_count += 1
            return loaded


_pools = WeakKeyDictionary[object, _GraphPool]()


def run_sparql(scope: GraphScope, query: Query) -> Reply:
    query.check_limits()
    if _UPDATE_PATTERN.match(query.text):
        raise BadInput("the graph is read-only; use SELECT, ASK, CONSTRUCT or DESCRIBE")
    if len(scope.seqs) > MAX_ENTRIES:
        raise BadInput(
            f"a graph of {len(scope.seqs):,} entries is too large for memory, which holds "
            f"{MAX_ENTRIES:,}; for the latest of them add the filter "
            f"seq:{scope.seqs[-MAX_ENTRIES]}.. or narrow it another way, such as agent:ID or "
            "not:type:decision,outcome"
        )
    return _pools.setdefault(scope.context.engine, _GraphPool()).run_query(scope, query)
