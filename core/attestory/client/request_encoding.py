"""Encode an action request as JSON text."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from attestory.errors import BadInput

_MAX_BATCH_SIZE, _MAX_BATCH_CHARACTERS = 2048, 8 * 2**20

Request = Mapping[str, Any] | str
"""A request, or its JSON text."""


def _convert_mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"it holds a {type(value).__name__}")
    return dict(value)


_encode_json = msgspec.json.Encoder(enc_hook=_convert_mapping).encode


def encode_request(request: Request) -> str:
    if isinstance(request, str):
        return request
    try:
        return _encode_json(request).decode()
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"the request cannot be written as JSON: {error}") from None


def iter_request_batches(requests: Iterable[Request]) -> Iterator[list[str]]:
    """Yield the encoded `requests`, in batches that fit in one call."""
    batch: list[str] = []
    character_count = 0
    for request in requests:
        batch.append(text := encode_request(request))
        character_count += len(text)
        if len(batch) == _MAX_BATCH_SIZE or character_count > _MAX_BATCH_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch
