"""Mask the secrets in every string of a JSON value."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from attestory.masking.commands import find_argument_secrets
from attestory.masking.names import is_secret_field, is_secret_name
from attestory.masking.spans import PLAIN_MASK, Span
from attestory.masking.text import (
    FormatMask,
    find_secrets,
    format_plain_mask,
    is_plain_word,
    replace_spans,
)
from attestory.masking.tokens import is_card_field

_ECHO_PREFIX_LENGTH = 16


class ValueMasker:
    """Masks by shape. A value without secrets is returned itself, so `is` tests for a change."""

    def __init__(
        self, format_mask: FormatMask = format_plain_mask, extra_names: tuple[str, ...] = ()
    ) -> None:
        self._format_mask, self._extra_names = format_mask, extra_names

    def mask_value(self, value: Any, field_name: str = "", program: object = None) -> Any:
        """`program` is a sibling `command` field, to which a list may be the arguments."""
        if type(value) is str:
            spans = find_secrets(value, field_name, self._extra_names)
            return replace_spans(value, spans, self._format_mask) if spans else value
        if type(value) is dict:
            return self.mask_fields(value, value)
        if type(value) is list:
            return self._mask_list(value, field_name, program)
        if type(value) is int and value > 10**13 and is_card_field(field_name):
            digits = str(value)
            return value if (text := self.mask_value(digits, field_name)) is digits else text
        return value

    def mask_fields(self, fields: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
        """Mask the fields in `names`, and those names themselves."""
        program, replacements = fields.get("command"), {}
        for name in names:
            masked = value = fields[name]
            if not (type(value) is str and is_plain_word(value)):
                masked = self.mask_value(value, name, program)
            masked_name = name if is_plain_word(name) else self.mask_value(name)
            if masked is not value or masked_name is not name:
                replacements[name] = (masked_name, masked)
        if not replacements:
            return fields
        return dict(replacements.get(name, (name, item)) for name, item in fields.items())

    def _mask_list(self, items: list[Any], field_name: str, program: object) -> list[Any]:
        masked = [self.mask_value(item, field_name) for item in items]
        if items and all(type(item) is str for item in items):
            prefix = [program] if type(program) is str else []
            for position, offset in find_argument_secrets([*prefix, *items], self._extra_names):
                if (index := position - len(prefix)) >= 0:
                    span = Span(offset, len(items[index]))
                    masked[index] = replace_spans(items[index], [span], self._format_mask)
        return items if masked == items else masked


def truncate_at_secret(message: str, arguments: Any) -> str:
    """Cut `message` where it repeats a secret of `arguments`, since no label marks one there."""
    secrets = list(_iter_named_secrets(arguments))

    def collect_secret(secret: str) -> str:
        secrets.append(secret)
        return secret

    ValueMasker(collect_secret).mask_value(arguments)
    prefixes = {secret.strip().partition("\n")[0][:_ECHO_PREFIX_LENGTH] for secret in secrets}
    indexes = [
        message.index(prefix) for prefix in prefixes if len(prefix) > 2 and prefix in message
    ]
    return message[: min(indexes)] + PLAIN_MASK if indexes else message


def _iter_named_secrets(value: Any, *, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            is_item_secret = is_secret or is_secret_field(name, value, ())
            yield from _iter_named_secrets(item, is_secret=is_item_secret)
    elif isinstance(value, list):
        for previous, item in pairwise(["", *value]):
            is_pair = len(value) == 2 and is_secret_name(previous)
            yield from _iter_named_secrets(item, is_secret=is_secret or is_pair)
    elif is_secret and type(value) in (str, int):
        yield str(value)
