"""The tabular result of a SPARQL query or a named question."""

import csv
import io
import re
from itertools import chain

import msgspec
from msgspec import Struct

from attestory.graph import terms
from attestory.queries.context import Moment

Cell = str | int | None

_decode_row_batches = msgspec.json.Decoder(list[list[Cell]]).decode_lines
_FORMULA_PATTERN = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[=+\-@＝＋－＠]")
_NUMBER_PATTERN = re.compile(r"-?\d+(\.\d+)?", re.ASCII)


class Answer(Struct, frozen=True):
    moment: Moment
    ledger: str
    columns: list[str]
    rows: list[list[Cell]]
    more: bool = False
    """Whether more rows follow."""
    has_iris: bool = False
    """An ad hoc query returns nodes as IRIs. A named question returns their ids."""
    note: str | None = None
    """Why there are no rows, if a parameter names something that does not exist."""

    @classmethod
    def from_json_lines(cls, moment: Moment, ledger: str, lines: bytes) -> Answer:
        columns, *rows = chain.from_iterable(_decode_row_batches(lines))
        return cls(moment, ledger, list(map(str, columns)), rows, has_iris=True)

    def to_records(self) -> list[dict[str, str | int]]:
        """Return each row as a dict keyed by column name, omitting null cells."""
        pairs = (zip(self.columns, row, strict=True) for row in self.rows)
        return [{name: cell for name, cell in row if cell is not None} for row in pairs]

    def find_row_seq(self, row: list[Cell]) -> int | None:
        """Return the entry position for `row`: its `seq`, else that of its first numbered node."""
        if "seq" in self.columns and (seq := str(row[self.columns.index("seq")])).isdecimal():
            return int(seq[:18])
        positions = (
            terms.parse_iri_seq(cell, self.ledger) for cell in row if isinstance(cell, str)
        )
        return next((seq for seq in positions if seq is not None), None)

    def to_csv(self, *, header: bool = True) -> str:
        """Format as CSV, with an apostrophe before text that a spreadsheet would evaluate."""
        rows = [list[Cell](self.columns), *self.rows] if header else self.rows
        text = io.StringIO()
        # Quoting all text keeps it in one cell where the separator is taken to be a semicolon.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_escape_formula(cell) for cell in row] for row in rows)
        return text.getvalue()


def _escape_formula(cell: Cell) -> Cell:
    is_formula = (
        isinstance(cell, str)
        and _FORMULA_PATTERN.match(cell)
        and not _NUMBER_PATTERN.fullmatch(cell)
    )
    return f"'{cell}" if is_formula else cell
