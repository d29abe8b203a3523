"""A quantity or a date, represented as the intervals that it allows."""

from decimal import Decimal
from typing import NamedTuple

Span = tuple[Decimal | int, Decimal | int]

DATE_UNITS = ("date", "weekday", "time of day")


class Value(NamedTuple):
    unit: str
    spans: tuple[Span | None, ...]  # one for a quantity; year, month and day for a date
    text: str
    context_terms: tuple[str, ...] = ()  # adjacent terms, which identify what it measures
    is_negated: bool = False
    is_before_verb: bool = False

    def is_comparable(self, other: Value) -> bool:
        return self.unit == other.unit and any(map(all, zip(self.spans, other.spans, strict=True)))

    def is_disjoint(self, other: Value) -> bool:
        """Return whether no number satisfies both values. They must be comparable."""
        for a, b in zip(self.spans, other.spans, strict=True):
            if a and b and (a[1] < b[0] or b[1] < a[0]):
                return True
        return False
