"""Keep secrets out of the free text that people sign.

Signed bytes cannot be masked afterwards, so a client masks them first and the server refuses a
statement that still has a secret.
"""

from msgspec import Struct
from msgspec.structs import replace

from attestory.errors import BadInput
lazy from attestory.masking.text import find_secrets, mask_text

FREE_TEXT_FIELDS = ("reason", "source")


def _get_free_text(act: Struct) -> dict[str, str]:
    return {name: text for name in FREE_TEXT_FIELDS if (text := getattr(act, name, None))}


def mask_free_text[A: Struct](act: A) -> A:
    return replace(act, **{name: mask_text(text) for name, text in _get_free_text(act).items()})


def check_free_text(act: Struct) -> None:
    """Raise BadInput if a free-text field of `act` contains a secret."""
    for name, text in _get_free_text(act).items():
        if find_secrets(text):
            raise BadInput(f"{name} contains a secret, which would be logged; remove it")
