"""Collect evidence about a ledger from its anchors and from other copies on this machine."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from attestory.anchors.addresses import fetch_evidence, get_anchor_type
from attestory.errors import BadInput, Unavailable
from attestory.ledger.trust import Evidence
from attestory.storage.key_store import KeyStore


def iter_anchor_evidence(key_store: KeyStore) -> Iterator[Evidence]:
    """Yield the current checkpoints of each directory, git and S3 anchor in `key_store`."""
    for anchor in key_store.anchors.list_anchors():
        if get_anchor_type(anchor.address) != "witness":
            try:
                yield replace(fetch_evidence(anchor.address), source=anchor.source)
            except Unavailable as error:
                yield Evidence(anchor.source, "", unreached=str(error))
            except BadInput:  # it has no checkpoint yet
                continue


def iter_other_copy_evidence(key_store: KeyStore, first_entry: str) -> Iterator[Evidence]:
    for other in key_store.find_other_copies(first_entry):
        for evidence in chain(other.list_evidence(), iter_anchor_evidence(other)):
            label = "pin" if evidence.first_entry else evidence.source.removeprefix("the ")
            yield replace(evidence, source=f"another copy's {label} (kept in {other.directory})")
