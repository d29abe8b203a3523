"""Read an ingest file and validate its structure, before any schema is applied."""

import hashlib
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from attestory.errors import BadInput
from attestory.masking.values import ValueMasker
from attestory.parsing.input_files import (
    MAX_DEPTH,
    Source,
    format_suggestion,
    parse_document,
    parse_plain_scalar,
    prefix_errors,
    read_text,
)

MAX_ITEMS = 50_000

Section = Literal["declare", "nodes", "unmapped_for_review"]
SECTIONS: tuple[Section, ...] = ("declare", "nodes", "unmapped_for_review")
Fields = dict[str, Any]

_BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

encode_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Item(Struct, frozen=True, gc=False):
    section: Section
    kind: str
    fields: Fields


def to_text(value: Any) -> str:
    """Return a scalar `value` as text, or "" if it is not a string, number or boolean."""
    if isinstance(value, str):
        return value
    return str(value).lower() if isinstance(value, int | float) else ""


def parse_flag(value: Any) -> bool | None:
    """Return `value` as a boolean, or None if it is not a recognized boolean word."""
    return _BOOLEAN_WORDS.get(to_text(value).lower())


def is_empty(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def _parse_lossless_scalar(text: str) -> Any:
    """Parse `text` as a number or boolean only if it round-trips: `1.10` and `TRUE` stay text."""
    value = parse_plain_scalar(text)
    return value if to_text(value) == text else text


def read_batch(source: Source) -> Fields:
    batch = parse_document(read_text(source), source, parse_scalar=_parse_lossless_scalar)
    with prefix_errors(source):
        parse_items(batch)
    return dict(batch)


def mask_batch(batch: Fields) -> Fields:
    """Return `batch` with `[secret]` in place of each secret in its text."""
    try:
        return ValueMasker().mask_fields(batch, batch)
    except RecursionError:
        raise BadInput(f"an item is nested deeper than {MAX_DEPTH} levels") from None


def compute_batch_digest(batch: Fields) -> str:
    """Return the SHA-256 digest of `batch`, which a person signs."""
    return hashlib.sha256(encode_sorted_json(batch)).hexdigest()


def parse_items(batch: Any) -> list[Item]:
    """Return the items of `batch`. Raise `BadInput` if the entire file must be rejected."""
    if not isinstance(batch, dict):
        raise BadInput("write `source`, `date`, and items under `declare` or `nodes`")
    for field in ("source", "date"):
        if not to_text(batch.get(field)).strip():
            raise BadInput(f"`{field}` is required at the top of an ingest file")
    for name, value in batch.items():
        if (
            name not in SECTIONS
            and isinstance(value, dict | list)
            and (hint := format_suggestion(name, SECTIONS))
        ):
            raise BadInput(f"there is no section {name}{hint}")
    items = [
        item for section in SECTIONS for item in _iter_section_items(section, batch.get(section))
    ]
    if not items:
        raise BadInput(f"the file has no items; put them under one of {', '.join(SECTIONS)}")
    if len(items) > MAX_ITEMS:
        raise BadInput(
            f"the file has {len(items):,} items; the limit is {MAX_ITEMS:,}, so split it"
        )
    return items


def _iter_section_items(section: Section, content: Any) -> Iterator[Item]:
    if content is None:
        return
    groups = {None: content} if section == "unmapped_for_review" else content
    if not isinstance(groups, dict):
        raise BadInput(f"{section}: write each kind, then its list of items")
    for kind, members in groups.items():
        location = f"{section}.{kind}" if kind else section
        if not isinstance(members or [], list):
            raise BadInput(f"{location}: write a list, with a dash before each item")
        for item_number, fields in enumerate(members or [], 1):
            if not isinstance(fields, dict):
                raise BadInput(
                    f"{location}: item {item_number} must have fields, such as {{name: Acme}}"
                )
            if kind is None:
                item_fields = {name: value for name, value in fields.items() if name != "kind"}
                yield Item(section, to_text(fields.get("kind")), item_fields)
            else:
                yield Item(section, kind, fields)
