"""Parse trusted records from YAML, JSON and CSV files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from attestory.authority.names import normalize_nfc
from attestory.errors import BadInput
from attestory.ledger.entry import DEFAULT_TENANT, MAX_ENTRY_BYTES
from attestory.parsing.input_files import (
    Source,
    parse_document,
    parse_plain_scalar,
    prefix_errors,
    read_text,
)
from attestory.parsing.tables import parse_table, to_field_name
from attestory.policy.records import Fields, SetRecords, check_record

RecordRow = tuple[str, str, Fields]
"""A record's type, key and fields."""

_MAX_STATEMENT_BYTES = 256 * 2**10
_COLUMN_TYPES = {"string": str, "integer": int, "boolean": bool}
_FORMATTED_NUMBER = re.compile(r"[-+(]?[$€£]? ?\d[\d,.' \xa0\u202f]*([eE][-+]?\d+)? ?[$€£%)]?")
_LOCALIZED_NUMBER = re.compile(
    r"""-?(
        [1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?                # 1,234.5 and 1,23,456
      | [1-9]\d{0,2}\.000                                   # one or a thousand
      | (\d+|\d{1,3}([. '\u2019\xa0\u202f]\d{3})+),\d+       # 1234,5 and 1.234,5
      | \d{1,3}(['\u2019\xa0\u202f]\d{3})+(\.\d+)?           # 1'234.5
    )""",
    re.VERBOSE,
)
_ZERO_FRACTION = re.compile(r"-?\d+\.0+")
_SCIENTIFIC_NOTATION = re.compile(r"\d[.,]\d+E\+\d+")
"""How a spreadsheet rounds a long digit string, such as an account number."""


def read_records(source: Source, record_type: str | None = None) -> list[SetRecords]:
    """Return the acts that set the records in `source`, split by tenant, type and size.

    YAML and JSON map types to keys to fields. A CSV file holds one type, with its keys in the
    column that is named after the type or the file, or else in the first. The type is
    `record_type`, or comes from that column's heading (`case_id`), or else from the file name.
    """
    text = normalize_nfc(read_text(source))
    is_table = record_type or Path(source).suffix.lower() in (".csv", ".tsv")
    data = None if is_table else parse_document(text, source)
    stem = normalize_nfc(Path(source).stem)
    with prefix_errors(source):
        rows = list(
            _iter_table_rows(text, record_type, stem) if is_table else _iter_document_rows(data)
        )
        if not rows:
            raise BadInput("it holds no records")
        return build_record_acts(rows)


def build_record_acts(rows: list[RecordRow]) -> list[SetRecords]:
    acts: list[SetRecords] = []
    open_batches: dict[tuple[str, str], tuple[SetRecords, int]] = {}
    seen = set()
    for type_name, key, fields in rows:
        check_record(f"{type_name} {key}", fields)
        tenant = fields.get("tenant", DEFAULT_TENANT)
        if not isinstance(tenant, str):
            raise BadInput(f"{type_name} {key}: tenant must be text; put it in quotes")
        if (tenant, type_name, key) in seen:
            raise BadInput(f"{type_name} {key} is there twice; keep one")
        seen.add((tenant, type_name, key))
        record_bytes = len(msgspec.json.encode([key, fields]))
        if record_bytes > MAX_ENTRY_BYTES:
            raise BadInput(
                f"{type_name} {key}: a record may have at most {MAX_ENTRY_BYTES >> 20} MiB"
            )
        act, size = open_batches.get((tenant, type_name), (None, 0))
        if act is None or size + record_bytes > _MAX_STATEMENT_BYTES:
            act, size = SetRecords(tenant, type_name, {}), 0
            acts.append(act)
        act.records[key] = fields
        open_batches[tenant, type_name] = act, size + record_bytes
    return acts


def _iter_document_rows(data: Any) -> Iterator[RecordRow]:
    format_hint = "write each type, then each key, then its fields: case: {case-77: {state: open}}"
    if not isinstance(data, dict):
        raise BadInput(f"{format_hint}; for CSV, name the file .csv or give --type")
    for type_name, records in data.items():
        if not isinstance(records, dict):
            raise BadInput(f"{type_name}: {format_hint}")
        for key, fields in records.items():
            if not isinstance(fields, dict):
                raise BadInput(f"{type_name}.{key}: {format_hint}")
            for name, value in fields.items():
                if type(value) is float and value.is_integer() and abs(value) < 2**53:
                    fields[name] = int(value)
                elif name.endswith("_cents") and value is not None and type(value) is not int:
                    raise BadInput(
                        f"{type_name}.{key}.{name}: write a whole number, with no quotes"
                    )
            yield type_name, key, fields


def _iter_table_rows(text: str, record_type: str | None, stem: str) -> Iterator[RecordRow]:
    rows = parse_table(text, record_type or stem)
    if not rows:
        return
    (heading_line, headings), *body = rows
    names = [to_field_name(heading) for heading in headings]
    columns = [index for index, name in enumerate(names) if name]
    for index in columns:
        if names.count(names[index]) > 1:
            raise BadInput(f"line {heading_line}: the heading {names[index]} is repeated; keep one")
    has_type_column = record_type is None and names[columns[0]] == "type" and len(columns) > 1
    key_column = _find_key_column(
        names, columns[has_type_column:], record_type or stem.lower(), use_first=has_type_column
    )
    value_columns = [index for index in columns[has_type_column:] if index != key_column]
    required_columns = [key_column, *(index for index in columns if names[index] == "tenant")]
    for line, row in body:
        row += [""] * (len(names) - len(row))
        if any(cell for index, cell in enumerate(row) if index not in columns):
            raise BadInput(
                f"line {line}: a value has no heading on line {heading_line}; add the heading, "
                "or quote a value that holds the separator"
            )
        for index in required_columns:
            if not row[index] or row == headings:
                raise BadInput(f"line {line}: it has no {names[index]}; fill it in or remove it")
        if row[key_column].lower().rstrip("s:") in ("total", "grand total", "```"):
            raise BadInput(f"line {line}: {row[key_column]} is not a record; remove the line")
        if _ZERO_FRACTION.fullmatch(key := row[key_column]) and ":" not in headings[key_column]:
            raise BadInput(
                f"line {line}: the key {key} would not match {key.partition('.')[0]}; remove the "
                f"fraction, or head the column {names[key_column]}:string"
            )
        if cell := next(filter(_SCIENTIFIC_NOTATION.fullmatch, row), None):
            raise BadInput(f"line {line}: {cell} has lost digits; format its column as text")
    default_type = (
        stem if names[key_column] in ("id", "key") else names[key_column].removesuffix("_id")
    )
    record_types = [
        row[columns[0]] if has_type_column else record_type or default_type for _, row in body
    ]
    values = {
        i: _parse_column(headings[i], [(line, row[i]) for line, row in body]) for i in value_columns
    }
    for row_index, (_, row) in enumerate(body):
        yield (
            record_types[row_index],
            row[key_column],
            {names[i]: values[i][row_index] for i in value_columns if row[i]},
        )


def _find_key_column(
    names: list[str], columns: list[int], type_hint: str, *, use_first: bool
) -> int:
    """Return the index of the column named after `type_hint`, or else of the first.

    Raise BadInput if another column's name makes the choice ambiguous.
    """
    first = columns[0]
    if use_first or names[first] in ("id", "key"):
        return first
    for index in columns:
        type_name = names[index].removesuffix("_id")
        if type_hint in (type_name, f"{type_name}s") and (
            index == first or type_name != names[index]
        ):
            return index
    key_columns = [index for index in columns if re.fullmatch("id|key|.+_id", names[index])]
    if key_columns and first not in key_columns:
        raise BadInput(
            f"the keys could be under {names[first]} or {names[key_columns[0]]}; put them first, "
            "under a heading such as case_id"
        )
    return first


def _parse_column(heading: str, cells: list[tuple[int, str]]) -> list[Any]:
    """Convert `cells` to one type: that in `heading` (`id:string`), or that of all the values."""
    name, declared = to_field_name(heading), heading.partition(":")[2].strip().lower()
    if declared and declared not in _COLUMN_TYPES:
        raise BadInput(f"the heading {heading}: a type is one of {', '.join(_COLUMN_TYPES)}")
    values = [parse_plain_scalar(cell) for _, cell in cells]
    expected_type = _COLUMN_TYPES.get(declared or ("integer" if name.endswith("_cents") else ""))
    # pandas writes an integer column that has an empty cell as 100000.0.
    integers = [
        int(cell.partition(".")[0])
        if type(value) is float and _ZERO_FRACTION.fullmatch(cell)
        else value
        for (_, cell), value in zip(cells, values, strict=True)
    ]
    if expected_type is int or float not in map(type, integers):
        values = integers
    value_types = {type(value) for value in values if value != ""}
    if expected_type is str or name == "tenant":
        return [cell for _, cell in cells]
    number_pattern = _FORMATTED_NUMBER if int in value_types else _LOCALIZED_NUMBER
    for (line, cell), value in zip(cells, values, strict=True):
        is_formatted_number = isinstance(value, str) and number_pattern.fullmatch(cell)
        if cell and (
            type(value) is not expected_type
            if expected_type
            else is_formatted_number and not cell.isdigit()
        ):
            syntax = "true or false" if expected_type is bool else "a whole number in plain digits"
            raise BadInput(
                f"line {line}: {name} is {cell!r}; write {syntax}, or head it {name}:string"
            )
    is_uniform = len(value_types) == 1 or value_types == {int, float}
    return values if is_uniform else [cell for _, cell in cells]
