"""Format currency amounts, which are stored in minor units and displayed in major units."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cache

lazy import iso4217


@cache
def get_exponents() -> Mapping[str, int]:
    """Return the ISO 4217 exponent of each currency whose minor unit is not a hundredth."""
    return frozendict({c.code: c.exponent for c in iso4217.Currency if c.exponent not in (None, 2)})


def format_amount(cents: int, currency: str | None) -> str:
    """Format `cents`, in the minor unit of `currency`, as in `USD 1,840.00`."""
    decimals = get_exponents().get((currency or "").upper(), 2)
    return f"{currency or ''} {Decimal(cents).scaleb(-decimals):,.{decimals}f}".strip()
