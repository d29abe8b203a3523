"""Operations on the entire ledger: status, verification, proofs and export."""

from concurrent.futures import Future
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from attestory.authority.state import READER_ROLES, Person
from attestory.errors import BadInput, Invalidated
from attestory.ledger.checkpoint import Checkpoint, LogKey, StoredCheckpoint
from attestory.ledger.proof import Proof
from attestory.ledger.trust import Evidence, Report
from attestory.operations.access import LOCAL_READER, Access, CallContext
from attestory.operations.anchors import AnchorStatus
from attestory.operations.registry import operation, queued
from attestory.policy.warnings import PolicyWarning
from attestory.state.snapshot import LedgerSnapshot, TrustStatus
lazy from attestory.anchors.sync import poll_anchors


class Status(Struct, frozen=True):
    name: str
    ledger: str
    """The hash of entry 0, or after a loss the new name that statements carry."""
    log_key: str | None
    size: int
    now: datetime
    trust: TrustStatus
    """The trust state of the ledger alone. `report.state` also covers the views."""
    report: Report | None
    """The verification report from startup. The server wrote every later entry itself."""
    checked: int
    """During verification, the number of entries checked."""
    unanchored: int
    """How many entries no checkpoint outside this machine is known to cover."""
    me: Person | None
    """None for a local caller whose key, if any, the ledger does not know."""
    cannot_write: str | None
    version: int
    anchors: tuple[AnchorStatus, ...] = ()
    """Empty unless the caller may read the ledger."""
    policy_warnings: tuple[PolicyWarning, ...] = ()


class Lines(Struct, frozen=True):
    text: str
    """Complete entries, each followed by a newline."""
    next: int


class Manifest(Struct, frozen=True):
    """The contents of an export, other than its entries."""

    size: int
    note: str
    log_key: str | None
    landmarks: list[StoredCheckpoint]
    damage: Report | None
    """The verification report, if the ledger is invalidated."""


@operation("status", Access.PERSON)
def get_status(call: CallContext) -> Status:
    """Return the ledger's size and trust state, and the caller's identity."""
    engine, head = call.engine, call.engine.snapshot
    person = None if call.person is LOCAL_READER else call.person
    config, write_error = head.state.config, head.get_write_error()
    key_error = None if person else "this ledger knows no key of yours"
    report, anchors = head.report, engine.key_store.anchors.list_anchors()
    if report and head.trust == "verified":
        anchored_sizes = (
            min(anchor.reach, head.size) for anchor in anchors if not anchor.same_machine
        )
        report = replace(report, anchored=max([report.anchored, *anchored_sizes]))
    visible_anchors = anchors if call.person.has_role(*READER_ROLES) else []
    return Status(
        name=config.name or engine.directory.name,
        ledger=head.state.first_entry,
        log_key=str(config.log_key) if config.log_key else None,
        size=head.size,
        now=engine.get_current_time(),
        trust=head.trust,
        report=report,
        checked=engine.verified_count,
        unanchored=head.size - (report.anchored if report else 0),
        me=person,
        cannot_write=str(write_error) if write_error else key_error,
        version=head.version,
        anchors=tuple(AnchorStatus.from_anchor(anchor, head.size) for anchor in visible_anchors),
        policy_warnings=config.policy.warnings if config.policy and head.is_intact else (),
    )


@queued("await_change", Access.PERSON)
def await_change(call: CallContext, version: int, seconds: float = 20) -> Future[int]:
    """Return the version of the status.

    Waits up to `seconds` (at most 60) for it to differ from `version`.
    """
    engine = call.engine

    def poll_version(timed_out: bool) -> int | None:
        latest = engine.snapshot.version
        return latest if latest != version or timed_out else None

    return engine.waiters.add_waiter(poll_version, seconds, poll_now=engine.is_open)


@operation("verify", Access.READER)
def verify_ledger(
    call: CallContext,
    evidence: tuple[Evidence, ...] = (),
    log_keys: tuple[str, ...] = (),
    views: bool = True,
) -> Report:
    """Verify the stored ledger against its pin, its anchors, and any `evidence` and `log_keys`."""

    for note in (note for item in evidence for note in item.notes):
        Checkpoint.parse_unchecked(note)
    engine, keys = call.engine, [str(LogKey.parse(key)) for key in log_keys]
    unreachable = poll_anchors(engine.key_store.anchors, engine.get_outline)
    return engine.verify_ledger([*evidence, *unreachable], keys, views=views)


def get_intact_snapshot(call: CallContext) -> LedgerSnapshot:
    """Return the current snapshot. Raise if the ledger was altered or truncated."""
    head = call.engine.get_verified_snapshot()
    if not head.is_intact:
        raise head.get_write_error() or Invalidated("the ledger is invalidated")
    return head


@operation("checkpoint", Access.PERSON)
def get_checkpoint(call: CallContext, as_of: str | None = None) -> str:
    """Return the latest signed checkpoint, or the last one stored at or before `as_of`."""
    head = get_intact_snapshot(call)
    size = call.create_read_context(as_of).size if as_of else head.size
    if size >= head.size:
        return head.note
    notes = [stored.note for stored in call.engine.store.read_checkpoints() if stored.size <= size]
    if not notes:
        raise BadInput("no checkpoint from then was stored; one is stored every 1,024 entries")
    return notes[-1]


@operation("prove", Access.READER)
def prove_inclusion(call: CallContext, seq: int) -> str:
    """Return a c2sp.org/tlog-proof@v1 proof of entry `seq`, under the latest checkpoint."""
    get_intact_snapshot(call)
    context = call.create_read_context()
    head, line = context.head, context.get_line(seq)
    return str(Proof(line, seq, head.tree.prove_inclusion(seq, head.size), head.note))


@operation("manifest", Access.READER_OF_ALL)
def get_manifest(call: CallContext) -> Manifest:
    """Return the metadata for an export. For an invalidated ledger, `damage` has the report."""
    engine = call.engine
    head, stored = engine.run_between_commits(
        lambda: (engine.snapshot, engine.store.read_checkpoints())
    ).result()
    key, damage = head.state.config.log_key, head.report if head.trust == "invalidated" else None
    return Manifest(head.size, head.note, str(key) if key else None, stored, damage)


@operation("lines", Access.READER_OF_ALL)
def read_lines(call: CallContext, start: int, end: int) -> Lines:
    """Return the stored entries from `start` up to `end`, exclusive. Continue from `next`."""
    end = min(end, call.engine.get_verified_snapshot().size)
    seqs = range(*next(call.engine.store.iter_chunk_ranges(max(start, 0), end), (end, end)))
    lines_by_seq = call.engine.read_lines(seqs)
    text = b"".join(lines_by_seq[seq] + b"\n" for seq in seqs if seq in lines_by_seq)
    return Lines(text.decode(errors="replace"), max(seqs.stop, start))


@operation("rebuild", Access.READER_OF_ALL)
def rebuild_views(call: CallContext) -> int:
    """Rebuild the views from the ledger, and return the number of entries."""
    call.engine.rebuild_views()
    return call.engine.snapshot.size


@operation("stop", Access.LOCAL)
def stop_server(call: CallContext) -> None:
    """Stop the server after it finishes its pending requests."""
    call.engine.stopping.set()
