"""Convert a guarded function's argument to the JSON value that the gate judges and logs."""

import dataclasses
import math
import os
from collections import deque
from collections.abc import Mapping, Set
from enum import Enum
from typing import Any

import msgspec

from attestory.parsing.input_files import MAX_DEPTH

_TEXT_MODULES = ("ipaddress", "fractions", "zoneinfo", "pydantic.networks")
"""Their scalar types, such as an IP address or a URL, are fully described by `str`."""


def convert_to_json(value: Any, depth: int = 0) -> Any:
    """Raise TypeError or ValueError, without quoting `value`, if it has no faithful JSON form.

    An encoder alone would write infinity as null, drop the field names that mark a secret, and
    order a set differently in each process, so that a retry would miss its approval.
    """
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels")
    match value := _unwrap_object(value):
        case None | bool():
            return value
        case str():
            return str.encode(value).decode()  # refuses a lone surrogate, and drops a subclass
        case int():
            return int(value)
        case float() if math.isfinite(value):
            return float(value)
        case float():
            raise ValueError(f"it holds {value}")
        case Mapping():
            fields = {_convert_key(k): convert_to_json(v, depth + 1) for k, v in value.items()}
            if len(fields) < len(value):
                raise ValueError("two of its keys are the same as text")
            return fields
        case Set():
            return sorted((convert_to_json(v, depth + 1) for v in value), key=msgspec.json.encode)
        case list() | tuple() | deque():
            return [convert_to_json(item, depth + 1) for item in value]
    return convert_to_json(msgspec.to_builtins(value, enc_hook=_convert_to_text), depth + 1)


def _unwrap_object(value: Any) -> Any:
    """Return the fields of a record, or the content of a wrapper, one level deep."""
    value_type = type(value)
    if isinstance(value, Enum):
        return _unwrap_object(value.value)
    if hasattr(value_type, "get_secret_value"):  # the gate masks a field with this name
        return {"secret": value.get_secret_value()}
    if hasattr(value_type, "__pydantic_root_model__"):
        # `model_dump` would omit excluded fields and run serializers, but the function gets all.
        return _unwrap_object(value.root) if value.__pydantic_root_model__ else dict(iter(value))
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value_type):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    return value


def _convert_key(key: Any) -> str:
    converted = convert_to_json(key)
    return converted if isinstance(converted, str) else msgspec.json.encode(converted).decode()


def _convert_to_text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if type(value).__module__ in _TEXT_MODULES:
        return str(value)
    raise TypeError(f"it holds a {type(value).__name__}")
