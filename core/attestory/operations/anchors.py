"""Operations that list, add, remove and publish to anchors."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from attestory.anchors import addresses, witness_client
from attestory.anchors.object_store import read_checkpoints
from attestory.authority.names import check_names
from attestory.authority.state import OPERATOR, OWNER
from attestory.errors import BadInput, Conflict, NotFound, Unavailable
from attestory.ledger.checkpoint import Checkpoint
from attestory.ledger.evidence import LedgerOutline, classify_relation
from attestory.ledger.trust import Evidence
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import operation
from attestory.parsing.input_files import format_suggestion
from attestory.storage.anchor_registry import DEFAULT_INTERVAL_SECONDS, DEFAULT_RETAIN_DAYS, Anchor
lazy from attestory.anchors.sync import Publication, sync_anchor
lazy from attestory.engine.engine import Engine


class AnchorStatus(Struct, frozen=True):
    name: str
    kind: addresses.AnchorType
    address: str
    state: Literal["current", "behind", "unreached", "contradicted"]
    reach: int
    """How many entries it covers."""
    at: datetime | None
    """When that was last confirmed."""
    error: str | None
    same_machine: bool
    every: int
    entries: bool

    @classmethod
    def from_anchor(cls, anchor: Anchor, size: int) -> AnchorStatus:
        status = cls(
            name=anchor.name,
            kind=addresses.get_anchor_type(anchor.address),
            address=anchor.address,
            state="current" if anchor.reach >= size else "behind",
            reach=anchor.reach,
            at=anchor.at,
            error=anchor.error,
            same_machine=anchor.same_machine,
            every=anchor.every,
            entries=anchor.entries,
        )
        if anchor.has_conflict:
            return replace(
                status, state="contradicted", error="it has seen another or a longer history"
            )
        return replace(status, state="unreached") if anchor.error else status


def publish_to_anchor(engine: Engine, anchor: Anchor) -> Anchor:
    """Check `anchor` and publish the latest checkpoint to it. A contradiction stops the writer."""

    def iter_entries(start: int, end: int) -> Iterator[tuple[int, list[bytes]]]:
        for first, stop in engine.store.iter_chunk_ranges(start, end):
            lines_by_seq = engine.read_lines(range(first, stop))
            yield first, [lines_by_seq[seq] for seq in range(first, stop)]

    def build_offer() -> Publication | None:
        head = engine.get_verified_snapshot()
        return (
            Publication(head.note, iter_entries)
            if head.has_pin_and_key and head.trust == "verified"
            else None
        )

    engine.get_verified_snapshot()  # startup also locks the anchor, so wait for it to finish
    updated = sync_anchor(engine.key_store.anchors, anchor, engine.get_outline, build_offer)
    engine.handle_anchor_result(updated)
    return updated


def _find_anchor(call: CallContext, name: str) -> Anchor:
    registered = {anchor.name: anchor for anchor in call.engine.key_store.anchors.list_anchors()}
    if name not in registered:
        raise NotFound(f"there is no anchor {name}{format_suggestion(name, registered)}")
    return registered[name]


@operation("anchors", Access.READER)
def list_anchors(call: CallContext) -> list[AnchorStatus]:
    """List each anchor's covered entry count, last check and last error, without contacting it."""
    size = call.engine.snapshot.size
    return [
        AnchorStatus.from_anchor(anchor, size)
        for anchor in call.engine.key_store.anchors.list_anchors()
    ]


@operation("publish_anchors", Access.PERSON)
def publish_anchors(call: CallContext, names: tuple[str, ...] = ()) -> list[AnchorStatus]:
    """Publish the latest checkpoint to the anchors in `names`, or to all if it is empty."""
    call.person.require_role((OPERATOR, OWNER), None)
    engine, size = call.engine, call.engine.get_verified_snapshot().size
    selected = [
        _find_anchor(call, name) for name in names
    ] or engine.key_store.anchors.list_anchors()
    with ThreadPoolExecutor(len(selected) or 1) as pool:
        return [
            AnchorStatus.from_anchor(a, size)
            for a in pool.map(partial(publish_to_anchor, engine), selected)
        ]


@operation("add_anchor", Access.LOCAL)
def add_anchor(
    call: CallContext,
    address: str,
    name: str | None = None,
    every: int = DEFAULT_INTERVAL_SECONDS,
    entries: bool = False,
    witness_key: str | None = None,
    retain_days: int = DEFAULT_RETAIN_DAYS,
    off_machine: bool = False,
) -> AnchorStatus:
    """Add the anchor at `address`, and publish to it. If that fails, it is not added."""
    call.person.require_role((OPERATOR, OWNER), None)
    engine, address = call.engine, addresses.normalize_address(address)
    if engine.is_export:
        raise BadInput("an export has no anchors; check it with `verify --checkpoint ADDRESS`")
    registry, head = engine.key_store.anchors, engine.get_verified_snapshot()
    anchor = Anchor(
        name or addresses.derive_anchor_name(address), address, every, entries, retain_days
    )
    anchor = replace(
        anchor, witness_key=witness_key and str(witness_client.parse_witness_key(witness_key))
    )
    _check_settings(anchor, engine.directory)

    def append_anchor(registered: list[Anchor]) -> list[Anchor]:
        if conflicts := [
            a.name for a in registered if a.name == anchor.name or a.address == address
        ]:
            raise Conflict(f"the anchor {conflicts[0]} has that name or address; see `anchor list`")
        return [*registered, anchor]

    append_anchor(registry.list_anchors())
    if not witness_key:
        _check_object_store(anchor, engine.get_outline())
    if not off_machine and (path := addresses.get_local_path(address)):
        anchor = replace(anchor, same_machine=path.stat().st_dev == engine.directory.stat().st_dev)
    registry.update_anchors(append_anchor)
    added = publish_to_anchor(engine, anchor)
    if added.error and not added.has_conflict:
        registry.update_anchors(lambda registered: [a for a in registered if a.name != anchor.name])
        raise Unavailable(f"could not publish there, so it was not added: {added.error}")
    if head.trust == "unverified":  # a copy, which the anchor may now verify
        engine.verify_ledger(views=False)
    return AnchorStatus.from_anchor(added, head.size)


def _check_settings(anchor: Anchor, workspace: Path) -> None:
    check_names("name", anchor.name)
    path = addresses.get_local_path(anchor.address)
    if path and path.resolve().is_relative_to(workspace):
        raise BadInput(
            "the anchor is inside the workspace; choose a directory outside the workspace"
        )
    if anchor.every < 1 or not 1 <= anchor.retain_days <= 36500:
        raise BadInput("publish every second at most, and retain for 1 to 36,500 days")
    if (addresses.get_anchor_type(anchor.address) == "witness") != bool(anchor.witness_key):
        raise BadInput(
            "a witness, and no other anchor, takes --witness-key; for git over HTTPS, write git+URL"
        )
    if anchor.witness_key and anchor.entries:
        raise BadInput("a witness stores no entries; omit --entries")


def _check_object_store(anchor: Anchor, ledger: LedgerOutline) -> None:
    """Reject another ledger's anchor, so that a mistyped address cannot stop this ledger.

    An anchor with this ledger's own lost history is accepted, and does stop it.
    """
    try:
        object_store = addresses.open_object_store(anchor.address, anchor.retain_days)
        object_store.prepare_store()
        notes = read_checkpoints(object_store, object_store.list_objects(), ledger.tree)
    except (Unavailable, OSError) as error:
        raise Unavailable(f"could not read {anchor.address}: {error}") from None
    origins = {key.name for _, key in ledger.keys.activations}
    for note in notes:
        is_same_ledger = Checkpoint.parse_unchecked(note).origin in origins
        if not is_same_ledger and classify_relation(ledger, Evidence("", note)) != "lost":
            raise BadInput(f"{anchor.address} is another ledger's anchor; give each its own")


@operation("remove_anchor", Access.LOCAL)
def remove_anchor(call: CallContext, name: str, disregard: bool = False) -> None:
    """Stop using the anchor `name`, without deleting its contents.

    Removing an anchor that contradicts the ledger requires `disregard` and the owner role.
    """
    call.person.require_role((OPERATOR, OWNER), None)
    anchor = _find_anchor(call, name)
    if anchor.has_conflict and not disregard:
        raise Conflict(
            f"the ledger contradicts {name}, and removing it would hide that. Run `attestory "
            "recover`, or have an owner add --disregard if the anchor is what is wrong"
        )
    if anchor.has_conflict:
        call.person.require_role((OWNER,), None)
    call.engine.key_store.anchors.update_anchors(
        lambda registered: [a for a in registered if a.name != name]
    )
    if (
        call.engine.get_verified_snapshot().trust != "verified"
        or not call.engine.snapshot.has_pin_and_key
    ):
        call.engine.verify_ledger(views=False)
