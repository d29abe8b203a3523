"""The results of write checks.

Check packs import `Finding` and `Verdict` from `attestory.memory`.
"""

from enum import StrEnum

from msgspec import Struct

lazy from attestory.masking.text import mask_text


class Verdict(StrEnum):
    """In increasing order of severity. An item's most severe finding determines its outcome."""

    ALLOW = "allow"
    REQUIRE_APPROVAL = "hold"
    BLOCK = "block"
    HALT = "halt"
    """When a check pack returns it, every item of the file is blocked."""


class Finding(Struct, frozen=True, omit_defaults=True):
    check: str
    item_id: str | None
    """`kind:key`, or None for every item of the file."""
    verdict: Verdict
    message: str
    severity: str | None = None
    """Accepted for compatibility with kgg's check packs, and ignored."""

    @property
    def is_blocking(self) -> bool:
        return self.verdict in (Verdict.BLOCK, Verdict.HALT)

    def to_sanitized(self) -> Finding:
        """Return a truncated copy with secrets masked, so an external finding can be stored."""
        check, message = str(self.check)[:80], mask_text(str(self.message)[:2000])[:1000]
        return Finding(check, self.item_id, Verdict(self.verdict), message)


CHECKS = {
    "date_format": "the file's date, or a valid time, is not one unambiguous date",
    "unknown_kind": "no schema has this kind",
    "key_present": "the item has no usable key",
    "key_unique_in_file": "the file has this key more than once",
    "required_fields": "a required field is missing or empty",
    "item_shape": "a field is too large, holds a secret, or has the wrong form",
    "secret_masked": "a secret in its text is stored as [secret]",
    "source_class": "the writer may not claim this class, or it replaces a higher one",
    "vocab_synonym_folded": "a declared synonym became its term",
    "vocab_membership": "the term is unknown (blocked) or deprecated (held)",
    "gap_resolved": "the named gap now has a term, which is assigned to the item",
    "refs_exist": "a referenced node does not exist, or a retracted node is still referenced",
    "ref_held": "the item refers to a held node and waits for its approval",
    "implicit_create_guard": "a new node of a closed kind is not under `declare`",
    "collision": "the node exists with different content",
    "protected_guard": "another writer protects the node",
    "unmapped_review": "the item has no term from the vocabulary",
    "unmapped_gap_named": "the gap slug is missing, malformed, generic or specific to its scope",
    "near_duplicate_key": "the key resembles another",
    "alias": "the key is a recorded alias of another node",
    "contradicts_ref": "`contradicts` does not name another existing node",
    "rejected": "a person recently rejected an identical item",
    "check_pack": "a check pack could not be run",
    "grounding": "the quote, subject or object is not in the document",
    "review": "the extractor or the writer requested review",
}
