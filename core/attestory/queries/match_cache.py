"""Cache the ledger positions that match each filter.

The log is append-only, so a filter is evaluated once per entry. After that, any count, page or step
at any position is a binary search.
"""

import threading
from array import array
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from attestory.queries.filter import Term, build_condition
lazy from attestory.queries.views import Views

Tenants = tuple[str, ...] | None


def build_visible_condition(
    terms: tuple[Term, ...], tenants: Tenants, start: int, end: int
) -> tuple[str, list[Any]]:
    """Return SQL and parameters for entries that match `terms` and are visible to `tenants`."""
    sql, parameters = build_condition(terms, start, end)
    if tenants is None:
        return sql, parameters
    # An unreadable line has no type and could belong to any tenant, so it is excluded.
    tenant_condition = "((tenant IS NULL AND type IS NOT NULL) OR list_contains(?, tenant))"
    return f"{sql} AND {tenant_condition}", [*parameters, list(tenants)]


class DecisionKey(NamedTuple):
    """The key that decisions are grouped by."""

    verdict: str
    reason: str
    agent: str


class _MatchIndex:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.seqs = array("q")
        self.covered_size = 0


class _DecisionCounts:
    def __init__(self, start: int) -> None:
        self.lock = threading.Lock()
        self.counts = Counter[DecisionKey]()
        self.end = start


class _CurrencyIndex:
    def __init__(self, start: int) -> None:
        self.lock = threading.Lock()
        self.first_seqs: dict[str, int] = {}
        self.end = start


class MatchCache:
    def __init__(self, views: Views) -> None:
        self._views = views
        self._match_indexes = lru_cache(maxsize=8)(lambda *_: _MatchIndex())
        self._decision_counts = lru_cache(maxsize=8)(lambda start, *_: _DecisionCounts(start))
        self._currency_indexes = lru_cache(maxsize=8)(lambda start, *_: _CurrencyIndex(start))

    def find_seqs(self, terms: tuple[Term, ...], tenants: Tenants, size: int) -> Sequence[int]:
        """Return the matching positions in order, covering at least the first `size` entries."""
        self._views.index_entries(size)
        index = self._match_indexes(terms, tenants, self._views.generation)
        with index.lock:
            if index.covered_size < size:
                where, parameters = build_visible_condition(
                    terms, tenants, index.covered_size, size
                )
                sql = f"SELECT list_sort(list(seq)) FROM timeline WHERE {where}"
                index.seqs.extend(self._views.run_query(size, sql, parameters)[0][0] or ())
                index.covered_size = size
        return index.seqs

    def list_currencies(
        self, terms: tuple[Term, ...], tenants: Tenants, start: int, end: int
    ) -> list[str]:
        """Return the currencies of the matching amounts from `start` to `end`, oldest first."""
        self._views.index_entries(end)
        index = self._currency_indexes(start, terms, tenants, self._views.generation)
        with index.lock:
            if index.end < end:
                where, parameters = build_visible_condition(terms, tenants, index.end, end)
                sql = f"""SELECT upper(currency), min(seq) FROM timeline
                          WHERE {where} AND amount_cents IS NOT NULL AND currency <> ''
                          GROUP BY ALL ORDER BY min(seq)"""
                for currency, seq in self._views.run_query(end, sql, parameters):
                    index.first_seqs.setdefault(currency, seq)
                index.end = end
            return [currency for currency, seq in index.first_seqs.items() if seq < end]

    def count_decisions(
        self, terms: tuple[Term, ...], tenants: Tenants, start: int, end: int
    ) -> Counter[DecisionKey]:
        """Count matching decisions, scanning only between `end` and the previous call's `end`."""
        self._views.index_entries(end)
        cached = self._decision_counts(start, terms, tenants, self._views.generation)
        with cached.lock:
            where, parameters = build_visible_condition(terms, tenants, *sorted((cached.end, end)))
            sql = f"""SELECT verdict, reason, coalesce(agent, '(unknown)'), count(*) FROM timeline
                      WHERE {where} AND type = 'decision' GROUP BY ALL"""
            rows = self._views.run_query(end, sql, parameters)
            delta = Counter({DecisionKey(*map(str, key)): count for *key, count in rows})
            counts = cached.counts + delta if end > cached.end else cached.counts - delta
            cached.counts, cached.end = counts, end
        return counts
