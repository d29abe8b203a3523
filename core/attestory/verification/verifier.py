"""Verify a log or an export. This needs no private key, writes nothing and runs no stored code."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from attestory.anchors.addresses import fetch_evidence, is_anchor_address
from attestory.errors import BadInput
from attestory.ledger.checkpoint import Checkpoint, LogKey, StoredCheckpoint
from attestory.ledger.checkpoint_coverage import KeyHistory, check_coverage
from attestory.ledger.entry import Line
from attestory.ledger.evidence import (
    LedgerOutline,
    check_log_key,
    compare_with_evidence,
    get_key_unverified_reason,
)
from attestory.ledger.hash_chain import ChainVerifier
from attestory.ledger.trust import (
    Comparison,
    Evidence,
    Fault,
    Report,
    make_report,
    overlaps_faults,
    parse_checkpoint_size,
)
from attestory.parsing.input_files import Source, prefix_errors, read_signed_note, read_text
from attestory.state.fold import Fold, State, decode_partial_entry
from attestory.storage.export import (
    DAMAGE_FILE,
    KEY_FILE,
    iter_exported_lines,
    read_exported_checkpoints,
)

ProgressCallback = Callable[[int], None]
"""Called with the number of entries processed so far."""

NO_VIEWS_REASON = "an export has none"


def read_evidence(source: Source) -> Evidence:
    """Read evidence from `source`: a checkpoint file or an anchor's address."""
    if source and is_anchor_address(str(source)):
        return fetch_evidence(str(source))
    note = read_signed_note(source)
    with prefix_errors(source):
        Checkpoint.parse_unchecked(note)
    return Evidence(f"the checkpoint in {source}", note)


def read_log_key(source: Source) -> str:
    text = read_text(source)
    with prefix_errors(source):
        return str(LogKey.parse(text))


class ScanResult(NamedTuple):
    """The result of verifying a log against its own checkpoints, without external evidence."""

    state: State
    outline: LedgerOutline
    faults: list[Fault]
    verified_sizes: list[int]
    """The sizes of the stored checkpoints that verified."""
    unverified_reason: str | None

    def build_report(self, evidence: Sequence[Evidence], log_keys: Sequence[str] = ()) -> Report:
        """Check that the log extends each checkpoint in `evidence` and has used each of `log_keys`.

        This is step 3 of verification. `scan_log` performs steps 1 and 2.
        """
        faults, comparisons = list(self.faults), []
        for log_key in dict.fromkeys(log_keys):
            faults += check_log_key(self.outline, log_key)
        for item in evidence:
            comparison, new_faults = compare_with_evidence(self.outline, item)
            comparisons += [comparison] if comparison else []
            reported_ranges = {(fault.aspect, fault.seq, fault.through) for fault in faults}
            faults += [f for f in new_faults if (f.aspect, f.seq, f.through) not in reported_ranges]
        size, verified_size = self.outline.size, max(self.verified_sizes, default=0)
        valid_size = min((fault.seq for fault in faults), default=size)
        unverified_tail_reason = (
            f"no verified checkpoint covers the entries from #{verified_size} on"
        )
        unverified_reasons = [
            self.unverified_reason,
            *(get_key_unverified_reason(self.outline, log_key) for log_key in log_keys),
        ]
        unverified_reasons.append(None if 0 < size == verified_size else unverified_tail_reason)
        return make_report(
            entries=size,
            faults=sorted(faults, key=lambda fault: fault.seq),
            comparisons=comparisons,
            last_good_checkpoint=max(
                (
                    checkpoint_size
                    for checkpoint_size in self.verified_sizes
                    if checkpoint_size <= valid_size
                ),
                default=0,
            ),
            integrity_unverified_reason=next(filter(None, unverified_reasons), None),
            losses=list(map(str, self.outline.losses)),
        )


def build_key_history(state: State, first_unsupported_seq: int | None = None) -> KeyHistory:
    key_change_seqs = sorted(
        [0, *(seq for seq, _ in state.key_changes), *(loss.seq for loss in state.losses)]
    )
    activations = [
        (seq, key) for seq in key_change_seqs if (key := state.as_of(seq).config.log_key)
    ]
    return KeyHistory(activations, first_unsupported_seq)


def parse_handover_checkpoint(seq: int, note: str) -> StoredCheckpoint:
    """Parse the checkpoint that the retired key signed, stored in the key rotation entry `seq`.

    It covers only entries before `seq`.
    """
    try:
        return StoredCheckpoint(min(parse_checkpoint_size(note), seq), note)
    except BadInput:
        return StoredCheckpoint(seq, note)


def scan_log(
    chunks: Iterable[list[Line]],
    checkpoints: list[StoredCheckpoint],
    *,
    row_count: int | None = None,
    track_budgets: bool = False,
    progress: ProgressCallback | None = None,
) -> ScanResult:
    """Verify and fold the lines in `chunks`, and compare them with the stored `checkpoints`.

    `row_count` is the number of rows in the store, including those with an invalid sequence number.
    """
    chain, fold = ChainVerifier(decode_partial_entry), Fold(track_budgets=track_budgets)
    # 1. Each entry has the previous entry's hash, and each statement's signer was authorized.
    for chunk in chunks:
        entries = chain.add_lines(chunk)
        if chain.first_fault_seq is not None:
            fold.apply_entries(
                decoded for decoded in entries if decoded[0].seq < chain.first_fault_seq
            )
            fold.checks_roles = False
            entries = [decoded for decoded in entries if decoded[0].seq >= chain.first_fault_seq]
        fold.apply_entries(entries)
        if progress:
            progress(chain.size)
    chain.finish_scan({size - 1: leaf for size, _, leaf in checkpoints if leaf})
    state, size = fold.state, chain.size
    state.size = size
    faults = [
        fault for fault in fold.faults if not overlaps_faults(chain.faults, fault.seq, fault.seq)
    ]
    if row_count is not None and row_count > chain.row_count:
        faults.append(
            Fault("integrity", size, size, "the store has rows without a valid seq or line")
        )
    # 2. Checkpoints signed by the ledger's key cover every entry.
    keys = build_key_history(state, fold.first_unsupported_seq)
    handovers = [parse_handover_checkpoint(seq, note) for seq, note in state.key_changes]
    coverage = check_coverage(
        chain, keys, sorted(checkpoints + handovers, key=lambda checkpoint: checkpoint.size)
    )
    signature_faults = chain.faults + coverage.faults
    first_entry = "" if overlaps_faults(chain.faults, 0, 0) else (chain.get_leaf(0) or b"").hex()
    outline = LedgerOutline(size, first_entry, chain.tree, keys, signature_faults, state.losses)
    return ScanResult(
        state, outline, signature_faults + faults, coverage.verified_sizes, fold.unverified_reason
    )


def build_unreadable_report(problem: str) -> Report:
    """Return the report for a ledger whose file is missing or cannot be opened."""
    return make_report(
        entries=0,
        faults=[Fault("integrity", 0, 0, problem)],
        comparisons=[Comparison("the pin", 0, "unknown", same_machine=True)],
        last_good_checkpoint=0,
    )


def build_export_report(
    directory: Path,
    scan_result: ScanResult,
    evidence: Sequence[Evidence],
    log_keys: Sequence[str] = (),
) -> Report:
    """Build the report for the export in `directory`.

    The exported key is not evidence, but other tools use it, so it must match the ledger's.
    """
    exported_keys = [read_log_key(directory / KEY_FILE)] if (directory / KEY_FILE).exists() else []
    if (directory / DAMAGE_FILE).exists() and not scan_result.faults:
        # Only the pin revealed the fault, and an export does not include the pin.
        size, problem = (
            scan_result.outline.size,
            f"exported from a damaged ledger; see {DAMAGE_FILE}",
        )
        scan_result = scan_result._replace(faults=[Fault("completeness", size, size, problem)])
    report = scan_result.build_report(evidence, [*log_keys, *exported_keys])
    return report.with_views([], NO_VIEWS_REASON)


def verify_export(
    directory: Path,
    evidence: Sequence[Evidence] = (),
    log_keys: Sequence[str] = (),
    progress: ProgressCallback | None = None,
) -> Report:
    checkpoints = read_exported_checkpoints(directory)
    scan_result = scan_log(
        iter_exported_lines(directory, checkpoints[-1].size if checkpoints else 0),
        checkpoints,
        progress=progress,
    )
    return build_export_report(directory, scan_result, evidence, log_keys)
