"""Synchronize an anchor: read its checkpoints and, if they are consistent, publish the latest."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from attestory.anchors import object_store as object_stores
from attestory.anchors.addresses import get_anchor_type, open_object_store
from attestory.anchors.witness_client import CosignatureRefused, WitnessClient, parse_witness_key
from attestory.errors import BadInput, Unavailable
from attestory.ledger.checkpoint import Checkpoint
from attestory.ledger.evidence import (
    LedgerOutline,
    classify_relation,
    contradicts_evidence,
    matches_checkpoint,
)
from attestory.ledger.trust import Evidence, parse_checkpoint_size
from attestory.paths import compute_short_digest
from attestory.storage.anchor_registry import Anchor, AnchorRegistry, lock_file
from attestory.timestamps import get_system_time

_MAX_DISPUTED_CHECKPOINTS = 8


class Publication(NamedTuple):
    """The checkpoint and entries to publish to an anchor."""

    note: str
    iter_entries: Callable[[int, int], Iterable[tuple[int, list[bytes]]]]
    """Yields (first seq, lines) for each run of verified entries in a range of seqs."""


def sync_anchor(
    registry: AnchorRegistry,
    anchor: Anchor,
    get_outline: Callable[[], LedgerOutline],
    get_publication: Callable[[], Publication | None] = lambda: None,
) -> Anchor:
    """Read `anchor`, and publish the result of `get_publication` if the anchor is consistent.

    Returns the updated anchor. A failure of the anchor is set in its `error` field, not raised.
    """
    try:
        return _sync_under_lock(registry, anchor, get_outline, get_publication)
    except OSError as error:
        return replace(anchor, error=f"cannot save the anchor's status on this machine: {error}")


def _sync_under_lock(
    registry: AnchorRegistry,
    anchor: Anchor,
    get_outline: Callable[[], LedgerOutline],
    get_publication: Callable[[], Publication | None],
) -> Anchor:
    with lock_file(registry.path.with_name(f"anchor-{compute_short_digest(anchor.name)}.lock")):
        if (current := registry.find_anchor(anchor.name)) is None:
            return anchor
        synchronizer = _AnchorSynchronizer(registry, current, get_outline)
        try:
            if get_anchor_type(current.address) == "witness":
                synchronizer.sync_witness(get_publication)
            else:
                synchronizer.sync_object_store(get_publication)
        except (Unavailable, BadInput, OSError) as error:
            return registry.update_anchor(synchronizer.anchor, error=str(error))
        return synchronizer.anchor


def poll_anchors(
    registry: AnchorRegistry, get_outline: Callable[[], LedgerOutline]
) -> list[Evidence]:
    """Read every anchor and update `registry`. Return evidence for the unreachable ones."""
    anchors = registry.list_anchors()
    with ThreadPoolExecutor(len(anchors) or 1) as pool:
        polled = list(pool.map(lambda anchor: sync_anchor(registry, anchor, get_outline), anchors))
    return [Evidence(a.source, "", unreached=a.error) for a in polled if a.error]


class _AnchorSynchronizer:
    def __init__(
        self, registry: AnchorRegistry, anchor: Anchor, get_outline: Callable[[], LedgerOutline]
    ) -> None:
        self.anchor, self._registry, self._get_outline = anchor, registry, get_outline

    def sync_object_store(self, get_publication: Callable[[], Publication | None]) -> None:
        object_store = open_object_store(self.anchor.address, self.anchor.retain_days)
        objects, tree = object_store.list_objects(), self._get_outline().tree
        fetched_notes = object_stores.read_checkpoints(object_store, objects, tree)
        self._record_checkpoints(fetched_notes)
        if self.anchor.has_conflict or not (publication := get_publication()):
            return
        if self.anchor.entries:
            tree = self._get_outline().tree
            stored_count = object_stores.count_stored_entries(objects, tree)
            for start, lines in publication.iter_entries(
                stored_count, parse_checkpoint_size(publication.note)
            ):
                object_stores.put_entries(object_store, tree, start, lines)
        if publication.note not in fetched_notes:
            object_stores.put_checkpoint(object_store, publication.note)
            self._record_checkpoints([publication.note])

    def sync_witness(self, get_publication: Callable[[], Publication | None]) -> None:
        client = WitnessClient(
            self.anchor.address, parse_witness_key(self.anchor.witness_key or "")
        )
        latest = client.fetch_latest_checkpoint(self._get_outline().origin)
        self._record_checkpoints([latest] if latest else [])
        if self.anchor.has_conflict or not (publication := get_publication()):
            return
        new_checkpoint = Checkpoint.parse_unchecked(publication.note)
        last_checkpoint = Checkpoint.parse_unchecked(self.anchor.note or publication.note)
        old_size = (
            min(self.anchor.reach, new_checkpoint.size)
            if last_checkpoint.origin == new_checkpoint.origin
            else 0
        )
        try:
            self._record_checkpoints(
                [client.add_checkpoint(publication.note, self._get_outline().tree, old_size)]
            )
        except CosignatureRefused as refusal:
            self.anchor = self._registry.update_anchor(
                self.anchor, refused=(publication.note, refusal.size)
            )

    def _record_checkpoints(self, fetched_notes: Sequence[str]) -> None:
        """Record `fetched_notes`. Checkpoints seen earlier still count, even if since deleted."""
        anchor, outline = self.anchor, self._get_outline()
        notes = dict.fromkeys(
            [*fetched_notes, *anchor.disputed, *([anchor.note] if anchor.note else [])]
        )
        consistent, disputed = [], []
        for note in sorted(notes, key=parse_checkpoint_size, reverse=True):
            relation = classify_relation(outline, Evidence("", note))
            if matches_checkpoint(outline, note):
                consistent += (
                    [note] if relation in ("equal", "grown") or note == anchor.note else []
                )
            elif relation != "lost":
                disputed.append(note)
        refusal = anchor.list_evidence()[-1] if anchor.refused else None
        latest = next(iter(consistent), None)
        self.anchor = self._registry.update_anchor(
            anchor,
            note=latest,
            reach=parse_checkpoint_size(latest) if latest else 0,
            at=get_system_time() if latest in fetched_notes else anchor.at,
            disputed=tuple(disputed[:_MAX_DISPUTED_CHECKPOINTS]),
            refused=anchor.refused if refusal and contradicts_evidence(outline, refusal) else None,
            error=None,
        )
