"""The entities, relations and claims mentioned in a document. No field is a gate directive."""

import unicodedata
from typing import NamedTuple

from attestory.memory.kinds import OTHER_TYPE


class SourceLocation(NamedTuple):
    span: tuple[int, int] | None
    block_reason: str = ""
    """Why the document does not support the mention, or ""."""
    review_reason: str = ""
    """Why the mention needs review, or ""."""


class EntityMention(NamedTuple):
    location: SourceLocation
    name: str
    type: str = OTHER_TYPE
    description: str = ""
    same_as: tuple[str, ...] = ()


class RelationMention(NamedTuple):
    location: SourceLocation
    subject: str
    predicate: str
    object: str
    is_value: bool = False
    denied: bool = False


class ClaimMention(NamedTuple):
    location: SourceLocation
    subject: str
    statement: str


Mention = EntityMention | RelationMention | ClaimMention


def normalize_whitespace(text: str) -> str:
    """Collapse whitespace and apply NFC, so that identical-looking text gives the same key."""
    return unicodedata.normalize("NFC", " ".join(text.split()))
