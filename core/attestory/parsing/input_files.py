"""Read and parse user-written files. Every error names the file and the location in it."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from difflib import get_close_matches
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

import msgspec

from attestory.errors import BadInput, KeyLocked

Source = str | Path

MAX_FILE_BYTES = 256 * 2**20
MAX_DEPTH = 64

_TIMESTAMP_HINT = "write a time with its seconds and its zone, such as 2026-11-04T08:00:00Z"
_INTEGER_HINT = "write a whole number in plain digits, such as 50000"
# In many locales 1.000 means one thousand, so it is not parsed as the number 1.
_NUMBER = re.compile(r"-?(?![1-9]\d{0,2}\.000$)(0|[1-9]\d{0,30})(\.\d+)?", re.ASCII)


@contextmanager
def open_input(source: Source) -> Iterator[BufferedReader]:
    """Open the file `source`, or yield standard input for `-` without closing it."""
    try:
        if str(source) == "-":
            yield cast(BufferedReader, sys.stdin.buffer)
        else:
            with Path(source).open("rb") as file:
                yield file
    except OSError as error:
        raise BadInput(f"{source}: {error.strerror}") from None


@contextmanager
def prefix_errors(source: Source) -> Iterator[None]:
    """Prefix `source` to the message of any BadInput from the block, except KeyLocked."""
    try:
        yield
    except BadInput as error:
        if isinstance(error, KeyLocked):
            raise
        raise type(error)(f"{source}: {error}") from None


def read_bytes(source: Source, max_bytes: int) -> bytes:
    """Read `source`, and raise BadInput if it is larger than `max_bytes`."""
    with open_input(source) as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise BadInput(f"{source}: larger than {max_bytes // 2**20} MiB; split it")
    return content


def decode_text(content: bytes, source: Source) -> str:
    """Decode `content` as UTF-8, drop a byte order mark, and normalize line endings."""
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise BadInput(f"{source}: byte {error.start} is not UTF-8; save it as UTF-8") from None


def read_text(source: Source) -> str:
    """Read a UTF-8 file, or standard input for `-`, and normalize line endings."""
    return decode_text(read_bytes(source, MAX_FILE_BYTES), source)


def read_signed_note(source: Source) -> str:
    """Read a checkpoint or proof, and strip the whitespace that copying from a terminal adds."""
    return "".join(f"{line.strip()}\n" for line in read_text(source).strip().split("\n"))


def format_suggestion(name: str, choices: Iterable[str], min_similarity: float = 0.6) -> str:
    """Return `; did you mean X?` for the choice closest to `name`, or an empty string."""
    matches = get_close_matches(name, list(choices), n=1, cutoff=min_similarity)
    return f"; did you mean {matches[0]}?" if matches else ""


def parse_plain_scalar(text: str) -> Any:
    """Parse an unquoted YAML scalar by JSON's rules, so `NO`, `012` and dates stay strings."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[2] else int(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def parse_document(
    text: str, source: Source, parse_scalar: Callable[[str], Any] = parse_plain_scalar
) -> Any:
    """Parse `text` as JSON or YAML. Keys stay strings and must be unique.

    `parse_scalar` converts unquoted YAML scalars. Raises BadInput, which names `source`.
    """
    try:
        if not text.strip():
            raise ValueError("it is empty")
        if "\0" in text:
            raise ValueError("it has NUL characters, as UTF-16 does; save it as UTF-8")
        if text.lstrip().startswith("```"):
            raise ValueError("it is inside a Markdown fence; remove the ``` lines")
        if str(source).lower().endswith(".json") or re.match(r'\s*\{\s*"', text):
            return parse_json(text)
        from attestory.parsing.strict_yaml import parse_yaml

        return parse_yaml(text, parse_scalar, MAX_DEPTH)
    except json.JSONDecodeError as error:
        location = f"line {error.lineno}, column {error.colno}"
        remediation = "JSON has no comments, single quotes or trailing commas"
        raise BadInput(f"{source}: {location}: {error.msg} ({remediation})") from None
    except ValueError as error:
        raise BadInput(f"{source}: {error}") from None


def read_typed_file[T](source: Source, target_type: type[T]) -> T:
    return parse_typed_document(read_text(source), source, target_type)


def parse_typed_document[T](text: str, source: Source, target_type: type[T]) -> T:
    """Parse `text` into `target_type`. A string field such as `007` or `1.10` stays a string."""
    data = parse_document(text, source, parse_scalar=str)
    for name, value in data.items() if isinstance(data, dict) else ():
        # A blank limit, such as one from an unset variable, must not be parsed as no limit.
        blank_value_pattern = rf"\b{re.escape(name)}['\"]? *:[ \t]*([#,}}]|$)"
        if value is None and re.search(blank_value_pattern, text, re.M):
            raise BadInput(f"{source}: {name}: it has no value; give one, or remove the field")
        if name.endswith("_cents") and isinstance(value, str | float) and "." in str(value):
            raise BadInput(f"{source}: {name}: write whole cents, such as 50000 for 500.00")
    return convert_to_type(data, target_type, source)


def convert_to_type[T](data: Any, target_type: type[T], source: Source) -> T:
    if data is None:
        raise BadInput(f"{source}: it is empty")
    try:
        converted = msgspec.convert(data, target_type, strict=False)
    except msgspec.ValidationError as error:
        problem, _, location = str(error).partition(" - at ")
        location = location.replace("`", "").replace("$.", "")
        raise BadInput(
            f"{source}: {location}{': ' * bool(location)}"
            f"{_format_remediation(problem, target_type)}"
        ) from None
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None
    for name, value in data.items() if isinstance(data, dict) else ():
        # msgspec interprets a number, such as 20270101, as a Unix timestamp.
        if isinstance(
            converted_value := getattr(converted, name, None), datetime
        ) and ":" not in str(value):
            raise BadInput(f"{source}: {name}: {_TIMESTAMP_HINT}")
        if type(converted_value) is int and "." in str(value):
            raise BadInput(f"{source}: {name}: {_INTEGER_HINT}")
    return converted


def _format_remediation(problem: str, target_type: type) -> str:
    if unknown := re.search("unknown field `(.*)`", problem):
        schemas = msgspec.json.schema_components([target_type])[1].values()
        names = {name for schema in schemas for name in schema.get("properties", ())}
        return f"unknown field {unknown[1]}{format_suggestion(unknown[1], names) or '; remove it'}"
    if missing := re.search("missing required field `(.*)`", problem):
        return f"{missing[1]} is missing; add it"
    if "timezone" in problem or "RFC3339" in problem:
        return _TIMESTAMP_HINT
    if problem.startswith("Expected `int") and "got" in problem:
        return _INTEGER_HINT
    if problem.startswith("Expected `array"):
        return "write a list, such as [one, two]"
    return problem.replace("`", "")


def parse_json(text: str) -> Any:
    """Parse JSON. Raises ValueError for invalid syntax, a duplicate key or excessive nesting."""

    def reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            if key in mapping:
                raise ValueError(f"the key {key[:80]!r} is repeated; keep one")
            mapping[key] = value
        return mapping

    try:
        return json.loads(text, object_pairs_hook=reject_duplicate_keys)
    except RecursionError:
        raise ValueError(f"nested deeper than {MAX_DEPTH} levels") from None
