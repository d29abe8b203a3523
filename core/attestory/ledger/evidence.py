"""Compare a ledger with externally stored checkpoints and keys."""

from collections.abc import Sequence
from typing import NamedTuple

from attestory.ledger.checkpoint import Checkpoint
from attestory.ledger.checkpoint_coverage import KeyHistory, parse_if_signed
from attestory.ledger.merkle_tree import MerkleTree
from attestory.ledger.trust import Comparison, Evidence, Fault, Relation, overlaps_faults

LEDGER_ID_PREFIX_LENGTH = 32
"""This many leading digits of a ledger id (initially entry 0's hash) survive any recovery."""

_CONTRADICTING_RELATIONS: tuple[Relation, ...] = ("truncated", "forked", "replaced")
_RELATIONS_BY_PRIORITY: tuple[Relation, ...] = (
    *_CONTRADICTING_RELATIONS,
    "unknown",
    "lost",
    "equal",
    "grown",
)
"""Anyone who can write to an anchor could create a ledger that declares the real one lost, so an
anchor with a checkpoint of a lost history attests nothing."""


class Loss(NamedTuple):
    """An owner's statement, in entry `seq`, that the ledger no longer extends `checkpoints`."""

    seq: int
    signer: str
    checkpoints: tuple[Checkpoint, ...]

    def covers_checkpoint(self, other: Checkpoint) -> bool:
        return any(c.origin == other.origin and c.size >= other.size for c in self.checkpoints)

    def __str__(self) -> str:
        max_size = max((checkpoint.size for checkpoint in self.checkpoints), default=None)
        description = (
            f"a history of {max_size:,} entries was" if max_size else "later entries may have been"
        )
        return f"{self.signer} signed in #{self.seq} that {description} given up"


class LedgerOutline(NamedTuple):
    """The properties of a ledger that external evidence can be compared with."""

    size: int
    first_entry: str
    """Empty if entry 0 is corrupt, in which case the ledger cannot be identified."""
    tree: MerkleTree
    keys: KeyHistory
    faults: list[Fault]
    """Entries that differ from what was signed, and so explain a root mismatch."""
    losses: Sequence[Loss] = ()

    @property
    def origin(self) -> str:
        return self.keys.activations[-1][1].name if self.keys.activations else ""


def is_same_ledger(ledger_id: str, other_id: str) -> bool:
    return ledger_id[:LEDGER_ID_PREFIX_LENGTH] == other_id[:LEDGER_ID_PREFIX_LENGTH]


def matches_checkpoint(outline: LedgerOutline, note: str) -> bool:
    """Return whether the ledger has the root hash in `note` at that size, ignoring signatures."""
    checkpoint = Checkpoint.parse_unchecked(note)
    is_in_range = 0 < checkpoint.size <= min(outline.size, len(outline.tree))
    return is_in_range and outline.tree.get_root(checkpoint.size) == checkpoint.root


def compare_with_evidence(
    outline: LedgerOutline, evidence: Evidence
) -> tuple[Comparison | None, list[Fault]]:
    """Compare `outline` with `evidence`.

    The comparison is None for a refusal of another history.
    """
    source = evidence.source
    if evidence.unreached:
        return Comparison(source, 0, "unreached", evidence.same_machine, evidence.unreached), []
    relation, note = _select_relation(outline, evidence)
    if relation is None:
        return None, []
    checkpoint, faults = Checkpoint.parse_unchecked(note), []
    size = max(checkpoint.size, evidence.witnessed or 0)
    if relation == "replaced":
        problem = f"replaced: {source} is of another ledger or key"
        faults.append(Fault("completeness", 0, outline.size - 1, problem))
    elif relation == "truncated":
        problem = f"truncated: {source} covers {size:,} entries"
        faults.append(Fault("completeness", outline.size, size - 1, problem))
    elif relation == "forked":
        problem = f"forked: these entries are not the ones in {source}"
        roots = checkpoint.root.hex(), outline.tree.get_root(min(size, len(outline.tree))).hex()
        reported_roots = () if evidence.witnessed else roots  # a witness reports no root
        faults.append(Fault("completeness", 0, size - 1, problem, *reported_roots))
    return Comparison(source, size, relation, evidence.same_machine), faults


def contradicts_evidence(outline: LedgerOutline, evidence: Evidence) -> bool:
    return _select_relation(outline, evidence)[0] in _CONTRADICTING_RELATIONS


def _select_relation(outline: LedgerOutline, evidence: Evidence) -> tuple[Relation | None, str]:
    """Return the relation and note of a contradicted checkpoint in `evidence`, else the latest."""
    if evidence.witnessed is not None:
        return _classify_refusal(outline, evidence.note, evidence.witnessed), evidence.note
    note_by_relation: dict[Relation, str] = {}
    for note in evidence.notes:
        is_redundant = (
            "equal" in note_by_relation or "grown" in note_by_relation
        ) and matches_checkpoint(outline, note)
        if not is_redundant:
            note_by_relation.setdefault(
                classify_relation(outline, Evidence("", note, first_entry=evidence.first_entry)),
                note,
            )
    relation = next(relation for relation in _RELATIONS_BY_PRIORITY if relation in note_by_relation)
    return relation, note_by_relation[relation]


def _classify_refusal(outline: LedgerOutline, note: str, witnessed_size: int) -> Relation | None:
    refused = Checkpoint.parse_unchecked(note)
    if refused.origin != outline.origin:
        return None
    if witnessed_size > outline.size:
        return "truncated"
    return (
        "forked" if witnessed_size <= refused.size and matches_checkpoint(outline, note) else None
    )


def classify_relation(outline: LedgerOutline, evidence: Evidence) -> Relation:
    checkpoint = Checkpoint.parse_unchecked(evidence.note)
    relation = _classify_ignoring_losses(outline, evidence, checkpoint)
    is_lost = relation in _CONTRADICTING_RELATIONS and any(
        loss.covers_checkpoint(checkpoint) for loss in outline.losses
    )
    return "lost" if is_lost and checkpoint.origin != outline.origin else relation


def _classify_ignoring_losses(
    outline: LedgerOutline, evidence: Evidence, checkpoint: Checkpoint
) -> Relation:
    size, keys = checkpoint.size, outline.keys
    if outline.first_entry:
        if evidence.first_entry:  # a pin, which this machine wrote itself
            if not is_same_ledger(evidence.first_entry, outline.first_entry):
                return "replaced"
        elif keys.is_key_known(size) and keys.verify_checkpoint(evidence.note, size) is None:
            # A checkpoint that a retired key signed at this size belongs to a fork.
            is_retired_key = any(parse_if_signed(key, evidence.note) for _, key in keys.activations)
            return "forked" if is_retired_key else "replaced"
    if size > outline.size:
        return "truncated"
    if matches_checkpoint(outline, evidence.note):
        return "equal" if size == outline.size else "grown"
    return "unknown" if not size or overlaps_faults(outline.faults, 0, size - 1) else "forked"


def check_log_key(outline: LedgerOutline, log_key: str) -> list[Fault]:
    """Return a fault unless the ledger has used `log_key`.

    Any of its keys is accepted, because each signed the handover to the next.
    """
    ledger_keys = [str(key) for _, key in outline.keys.activations]
    if log_key in ledger_keys or not ledger_keys or not outline.keys.is_key_known(outline.size):
        return []
    problem = "replaced: the ledger is signed by another key than the one given"
    return [Fault("integrity", 0, outline.size - 1, problem, log_key, ledger_keys[-1])]


def get_key_unverified_reason(outline: LedgerOutline, log_key: str) -> str | None:
    """Return an unverified reason if `log_key` predates the latest recovery, else None.

    A recovery is the only key change that the previous key does not sign.
    """
    activation_seq = next(
        (seq for seq, key in outline.keys.activations if str(key) == log_key), None
    )
    if activation_seq is None or not outline.losses or activation_seq >= outline.losses[-1].seq:
        return None
    return (
        f"the key given is from before the recovery in #{outline.losses[-1].seq}; get the new one"
    )
