"""Format a query answer as a table, column by column, since it may have a million rows."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from attestory.currency import format_amount
from attestory.results import Answer, Cell, compact_iri

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z", re.ASCII)
_INTEGER = re.compile("-?[0-9]{1,30}")


class Table(NamedTuple):
    headings: list[str]
    columns: list[list[str]]


def tabulate_answer(answer: Answer) -> Table:
    """Format `*_cents` columns as amounts, and shorten IRIs to their SPARQL form."""
    columns = {
        name: [row[index] for row in answer.rows] for index, name in enumerate(answer.columns)
    }
    amount_columns = [name for name in columns if name.endswith("_cents") and "currency" in columns]
    currencies = columns.pop("currency") if amount_columns else []
    for name in amount_columns:
        columns[name] = list(map(cache(_format_amount), columns[name], currencies, strict=False))
    return Table(
        [name.removesuffix("_cents") if amount_columns else name for name in columns],
        [_format_column(name, cells, answer) for name, cells in columns.items()],
    )


def _format_amount(cents: Cell, currency: Cell) -> Cell:
    """Format `cents` as an amount.

    A non-integer, such as an average, keeps the unit "cents", which is removed from the heading.
    """
    digits, code = str(cents), str(currency or "")
    if _INTEGER.fullmatch(digits):
        return format_amount(int(digits), code)
    return None if cents is None else f"{digits} cents {code}".strip()


def _format_column(name: str, cells: Sequence[Cell], answer: Answer) -> list[str]:
    prefix, is_time = "#" if name == "seq" else "", _TIME.fullmatch
    texts = [
        cell if isinstance(cell, str) else "" if cell is None else f"{prefix}{cell}"
        for cell in cells
    ]
    texts = [f"{t[:10]} {t[11:19]}Z" if t[-1:] == "Z" and is_time(t) else t for t in texts]
    return [compact_iri(text, answer.ledger) for text in texts] if answer.has_iris else texts
