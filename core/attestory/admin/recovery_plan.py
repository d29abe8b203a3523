"""Select, from the collected entries, the history that the evidence attests."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attestory.admin.entry_collector import EntryCollector
from attestory.errors import Invalidated
from attestory.ledger.checkpoint import Checkpoint, LogKey, StoredCheckpoint
from attestory.ledger.evidence import (
    LedgerOutline,
    classify_relation,
    is_same_ledger,
    matches_checkpoint,
)
from attestory.ledger.trust import Evidence, parse_checkpoint_size
from attestory.storage.duckdb_log import CHECKPOINT_INTERVAL
from attestory.verification.verifier import ScanResult, scan_log


class RecoveryPlan(NamedTuple):
    leaves: list[bytes]
    """The leaf hashes of the entries to retain."""
    checkpoints: list[StoredCheckpoint]
    verified_size: int
    """How many of them a checkpoint proves."""
    lost_checkpoints: tuple[str, ...]
    """For each origin, the largest checkpoint that the retained entries do not match."""
    problem: str | None
    """None if the evidence shows no loss."""
    log_key: LogKey | None = None
    """The current signing key, if nothing is lost."""


def plan_recovery(
    collector: EntryCollector, evidence: Sequence[Evidence], ledger_id: str, pin: Evidence | None
) -> RecoveryPlan:
    """Choose the history of the ledger `ledger_id` to install.

    Only a `pin` proves that unsigned trailing entries were never acknowledged.
    """
    min_size = 0 if pin else collector.max_stored_size
    best: tuple[tuple[bool, int, int], RecoveryPlan] | None = None
    for leaves, final_checkpoints in _iter_candidates(collector, evidence):
        if not is_same_ledger(leaves[0].hex(), ledger_id):
            continue
        scan_result = scan_log(collector.iter_line_chunks(leaves), final_checkpoints)
        report = scan_result.build_report(evidence)
        if not report.faults and len(leaves) >= min_size:
            _check_format_supported(scan_result, len(leaves))
            earlier = [
                k
                for k in _list_valid_checkpoints(collector, scan_result.outline, ())
                if k.size < len(leaves)
            ]
            periodic_checkpoints = [k for k in earlier if k.size % CHECKPOINT_INTERVAL == 0]
            key = scan_result.state.config.log_key
            return RecoveryPlan(
                leaves, [*periodic_checkpoints, *final_checkpoints], len(leaves), (), None, key
            )
        fault = next(iter(report.faults), None)
        problem = f"#{fault.seq}: {fault.problem}" if fault else f"#{len(leaves)}: it is unsigned"
        partial_plan = _plan_partial_recovery(
            collector, evidence, leaves, final_checkpoints, scan_result, problem
        )
        _check_format_supported(scan_result, len(partial_plan.leaves))
        remaining_outline = scan_result.outline._replace(size=len(partial_plan.leaves), faults=[])
        if pin and matches_checkpoint(remaining_outline, pin.note):
            # The pin may be stale, so entries signed after it must not be dropped silently.
            signed_sizes = [
                checkpoint.size
                for checkpoint in final_checkpoints
                if remaining_outline.keys.verify_checkpoint(checkpoint.note, checkpoint.size)
            ]
            min_size = max([min_size, *signed_sizes])
        evidence_sizes = [parse_checkpoint_size(note) for item in evidence for note in item.notes]
        rank = (
            # A stolen key can sign a longer history than the one that this machine acknowledged.
            not (pin and classify_relation(remaining_outline, pin) == "forked"),
            max((k.size for k in partial_plan.checkpoints if k.size in evidence_sizes), default=0),
            len(partial_plan.leaves),
        )
        if best is None or rank > best[0]:
            best = rank, partial_plan
    if best is None:
        detail = (
            "; those given are not of the ledger pinned at this path"
            if collector.get_leaves(0)
            else ""
        )
        raise Invalidated(f"no copy contains this ledger's first entry{detail}")
    return best[1]


def _check_format_supported(scan_result: ScanResult, size: int) -> None:
    """Check only the first `size` entries, because corruption can resemble a newer format."""
    if not scan_result.outline.keys.is_key_known(size):
        raise Invalidated(f"this version cannot repair the ledger: {scan_result.unverified_reason}")


def _iter_candidates(
    collector: EntryCollector, evidence: Sequence[Evidence]
) -> Iterator[tuple[list[bytes], list[StoredCheckpoint]]]:
    """Yield each history that may end at a known checkpoint, longest first."""
    evidence_notes = (note for item in evidence for note in item.latest_by_origin.values())
    notes = dict.fromkeys([*evidence_notes, *collector.latest_note_by_source.values()])
    for note in sorted(notes, key=parse_checkpoint_size, reverse=True):
        for leaf in collector.get_last_leaves(size := parse_checkpoint_size(note)):
            leaves = collector.trace_chain(leaf)
            yield (
                leaves,
                [
                    StoredCheckpoint(
                        size, note, leaf if leaf in collector.get_leaves(size - 1) else None
                    )
                ],
            )
    for leaf in () if notes else collector.get_last_leaves(collector.end):
        yield collector.trace_chain(leaf), []


def _list_valid_checkpoints(
    collector: EntryCollector, outline: LedgerOutline, evidence: Sequence[Evidence]
) -> list[StoredCheckpoint]:
    """Return the validly signed checkpoints that match `outline`, in order of size."""
    notes = [*(note for item in evidence for note in item.notes), *collector.notes]
    by_size = {
        parse_checkpoint_size(note): note for note in notes if matches_checkpoint(outline, note)
    }
    return [
        StoredCheckpoint(size, note, outline.tree.get_leaf(size - 1))
        for size, note in sorted(by_size.items())
        if outline.keys.verify_checkpoint(note, size)
    ]


def _plan_partial_recovery(
    collector: EntryCollector,
    evidence: Sequence[Evidence],
    leaves: list[bytes],
    final_checkpoints: list[StoredCheckpoint],
    scan_result: ScanResult,
    problem: str,
) -> RecoveryPlan:
    """Plan to retain only the entries before the first fault, as later ones may depend on it."""
    valid_checkpoints = _list_valid_checkpoints(collector, scan_result.outline, evidence)
    rescan_result = scan_log(
        collector.iter_line_chunks(leaves),
        sorted({*valid_checkpoints, *final_checkpoints}, key=lambda checkpoint: checkpoint.size),
    )
    size = max(min((fault.seq for fault in rescan_result.faults), default=len(leaves)), 1)
    remaining_outline = scan_result.outline._replace(size=size, faults=[])
    lost_by_origin: dict[str, str] = {}
    known_notes = [
        *(note for item in evidence for note in item.notes),
        *collector.latest_note_by_source.values(),
    ]
    for note in sorted(known_notes, key=parse_checkpoint_size):
        if classify_relation(remaining_outline, Evidence("", note)) not in ("equal", "grown"):
            lost_by_origin[Checkpoint.parse_unchecked(note).origin] = note
    verified_size = min(max((checkpoint.size for checkpoint in valid_checkpoints), default=0), size)
    retained = [checkpoint for checkpoint in valid_checkpoints if checkpoint.size <= size]
    return RecoveryPlan(
        leaves[:size], retained, verified_size, tuple(lost_by_origin.values()), problem
    )
