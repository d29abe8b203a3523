"""Versioned state, so that the gate and as-of reads share one implementation."""

import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NoReturn, Self

_UNLIMITED = sys.maxsize


def _reject_write(*_: object) -> NoReturn:
    raise TypeError("a snapshot is read-only")


class Versioned[K, V]:
    """An append-only container, which one thread writes while others read `as_of` views of it."""

    __slots__ = ("_items", "_max_seq")

    def __init__(self) -> None:
        self._items: dict[K, V] = {}
        self._max_seq = _UNLIMITED

    def as_of(self, seq: int) -> Self:
        """Return a read-only view that ends at entry `seq`, in constant time."""
        view = object.__new__(type(self))
        view._items, view._max_seq = self._items, min(seq, self._max_seq)
        return view


class History[K, V](Versioned[K, tuple[int, V | None, Any]]):
    """A map that records the `seq` at which each value was set. A value of None is a deletion."""

    __slots__ = ()

    def set(self, key: K, seq: int, value: V | None) -> None:
        if self._max_seq != _UNLIMITED:
            _reject_write()
        self._items[key] = (seq, value, self._items.get(key))  # a linked list, newest first

    def get(self, key: K) -> V | None:
        version = self._items.get(key)
        while version and version[0] > self._max_seq:
            version = version[2]
        return version[1] if version else None

    def iter_versions(self, key: K) -> Iterator[V]:
        """Yield every value that `key` has had, newest first."""
        version = self._items.get(key)
        while version:
            if version[0] <= self._max_seq and version[1] is not None:
                yield version[1]
            version = version[2]

    def iter_change_seqs(self, key: K) -> Iterator[int]:
        """Yield the `seq` of each entry that set `key`, newest first."""
        version = self._items.get(key)
        while version:
            if version[0] <= self._max_seq:
                yield version[0]
            version = version[2]

    def values(self) -> list[V]:
        """Return the values in key insertion order. Safe while another thread writes."""
        values = []
        for seq, value, previous in list(self._items.values()):
            while seq > self._max_seq and previous:
                seq, value, previous = previous
            if seq <= self._max_seq and value is not None:
                values.append(value)
        return values


class SeqIndex[K, V](Versioned[K, tuple[int, dict[V, int]]], Mapping[K, list[V]]):
    """Maps each key to its distinct values, in the order of the entries that first added them."""

    __slots__ = ()

    def add(self, key: K, seq: int, value: V) -> None:
        if self._max_seq != _UNLIMITED:
            _reject_write()
        if item := self._items.get(key):
            item[1].setdefault(value, seq)
        else:
            self._items[key] = (seq, {value: seq})

    def find_seq(self, key: K, value: V) -> int | None:
        """Return the `seq` of the entry that added `value` to `key`, if any."""
        item = self._items.get(key)
        seq = item[1].get(value) if item else None
        return seq if seq is not None and seq <= self._max_seq else None

    def __contains__(self, key: Any) -> bool:
        item = self._items.get(key)
        return item is not None and item[0] <= self._max_seq

    def __getitem__(self, key: K) -> list[V]:
        if key not in self:
            raise KeyError(key)
        seqs = self._items[key][1]
        values = list(seqs)  # atomic, whereas iteration fails if the writer adds a value
        del values[bisect_right(values, self._max_seq, key=seqs.__getitem__) :]
        return values

    def get(self, key: K, default: Any = None) -> Any:
        """As `Mapping.get`, which is slow for a missing key because it catches KeyError."""
        return self[key] if key in self else default

    def __iter__(self) -> Iterator[K]:
        return filter(self.__contains__, list(self._items))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class VersionedState:
    """Base class for the folded state.

    `as_of` copies the attributes that are `Versioned`, strings or integers. Every other attribute
    is the writer's alone, and absent from a snapshot.
    """

    size = 0
    """The number of entries applied, which is the `seq` of the next entry."""

    def as_of(self, seq: int) -> Self:
        """Return a read-only snapshot that ends at entry `seq`, in constant time."""
        snapshot: Self = object.__new__(_get_snapshot_type(self._get_state_type()))
        attributes = vars(snapshot)
        for name, value in vars(self).items():
            if type(value) in (str, int):
                attributes[name] = value
            elif isinstance(value, Versioned):
                attributes[name] = value.as_of(seq)
        attributes["size"] = min(seq + 1, self.size)
        return snapshot

    def fork_for_preview(self) -> Self:
        """Return this state's read-only data, with new, empty writer-only attributes."""
        fork: Self = self._get_state_type()()
        vars(fork).update(vars(self.as_of(self.size - 1)))
        return fork

    @classmethod
    def _get_state_type(cls) -> Any:
        return cls.__base__ if cls.__setattr__ is _reject_write else cls


@cache
def _get_snapshot_type(state_type: type) -> Any:
    """Return a read-only subclass. A check in `__setattr__` would slow every write to the state."""
    methods = {"__setattr__": _reject_write, "__delattr__": _reject_write}
    return type(f"{state_type.__name__}Snapshot", (state_type,), methods)
