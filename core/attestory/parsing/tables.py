"""Parse CSV text as spreadsheets export it, detecting the separator and the heading row."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from attestory.errors import BadInput

NumberedRow = tuple[int, list[str]]
"""A row's line number, and its cells."""

_KEY_HEADING = re.compile(r"id|key|\w+_id")
_SEPARATORS = "\t;|,"  # in a tie the first wins, since text is likelier to hold a later one
_SAMPLE_ROW_COUNT = 20
_DATA_VALUE = re.compile(r"(?i)true|false|\W*\d[\d\W]*|.*\d[-/.]\d\d?[-/.]\d.*")


def to_field_name(heading: str) -> str:
    """A spreadsheet's `Customer Id` or `TENANT` is the field `customer_id` or `tenant`."""
    name = heading.partition(":")[0].strip()
    spellings = (name.upper(), name.title(), name.capitalize())
    is_label = " " in name or name in spellings or name.endswith("_ID")
    return "_".join(name.lower().split()) if is_label else name


def parse_table(text: str, type_hint: str) -> list[NumberedRow]:
    """Return the headings, then the rows. `type_hint` is the record type, or the file name."""
    text = re.sub(r"\Asep=.\n", "\n", text)
    rows = _skip_title_rows(
        [
            *_iter_rows(
                text, max(_SEPARATORS, key=lambda separator: _score_separator(text, separator))
            )
        ]
    )
    if rows and not _has_key_heading(rows[0][1]):
        _check_headings(type_hint.lower(), *rows[:_SAMPLE_ROW_COUNT])
    return rows


def _iter_rows(text: str, separator: str) -> Iterator[NumberedRow]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"line {line}: {error}; check its quotes") from None


def _score_separator(text: str, separator: str) -> tuple[bool, int]:
    """Return whether `separator` yields a key heading, and how many sample rows fit under it."""
    rows: list[NumberedRow] = []
    with suppress(BadInput):
        rows.extend(islice(_iter_rows(text, separator), _SAMPLE_ROW_COUNT))
    split = [row for _, row in rows if row[1:]]
    headings = split[0] if split else []
    return _has_key_heading(headings), sum(len(row) <= len(headings) for row in split)


def _has_key_heading(headings: list[str]) -> bool:
    return any(_KEY_HEADING.fullmatch(to_field_name(heading)) for heading in headings)


def _skip_title_rows(rows: list[NumberedRow]) -> list[NumberedRow]:
    """Drop the title rows above the headings. A single-column table has none."""
    start = next((n for n, (_, row) in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    is_wide = all(row[1:] for _, row in rows[start : start + 2])
    return rows[start:] if start and is_wide and not _is_id_heading(rows[0][1][0]) else rows


def _is_id_heading(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)\w+_id", cell))


def _check_headings(type_hint: str, first: NumberedRow, *body: NumberedRow) -> None:
    """Raise BadInput if `first` may be a title, which would yield fields that no rule reads."""
    line, headings = first
    hint = "remove a title of several cells, or head the keys as in case_id"
    if value := next(filter(_DATA_VALUE.fullmatch, (heading[:60] for heading in headings)), None):
        raise BadInput(f"line {line}: {value!r} is not a heading; {hint}")
    if not (body and headings[1:]):
        return
    (second_line, second), *rest = body
    columns = zip(*(row for _, row in rest), strict=False)
    is_all_text = not any(_DATA_VALUE.fullmatch(cell[:60]) for cell in second)
    labels_values = is_all_text and any(
        name and all(_DATA_VALUE.fullmatch(cell[:60]) for cell in column)
        for name, column in zip(second, columns, strict=False)
    )
    names = {to_field_name(cell) for cell in second}
    has_heading_word = "tenant" in names or any(map(_is_id_heading, names))
    first_name, first_key = to_field_name(headings[0]), to_field_name(second[0])
    is_confirmed = type_hint in (first_name, f"{first_name}s")
    keys_have_digits = [any(map(str.isdigit, row[0])) for _, row in body]
    labels_keys = (
        type_hint in (first_key, f"{first_key}s")
        or second[0] in ("id", "key")
        or (is_all_text and bool(rest) and not keys_have_digits[0] and all(keys_have_digits[1:]))
    )
    if labels_values or has_heading_word or (labels_keys and not is_confirmed):
        raise BadInput(f"the headings could be on line {line} or {second_line}; {hint}")
