"""Verify that stored checkpoints, signed by the ledger's key, cover every entry of a chain."""

from collections.abc import Sequence
from typing import NamedTuple

from attestory.errors import AttestoryError, Invalidated
from attestory.ledger.checkpoint import Checkpoint, LogKey, StoredCheckpoint
from attestory.ledger.hash_chain import ChainVerifier
from attestory.ledger.merkle_tree import check_inclusion
from attestory.ledger.trust import Fault, merge_faults, overlaps_faults

_UNSIGNED_MESSAGE = "the checkpoint over these entries is not signed by the ledger's key"
_UNCOVERED_MESSAGE = "no signed checkpoint covers these entries"
_TRUNCATED_MESSAGE = "truncated: the ledger's own checkpoint covers missing entries"
_ALTERED_MESSAGE = "altered: it is not the entry that the checkpoint signed"
_REWRITTEN_MESSAGE = "rewritten: one or more of these entries are not the ones that were signed"


class KeyHistory(NamedTuple):
    """The ledger's signing key at each size."""

    activations: Sequence[tuple[int, LogKey]]
    """(seq of the entry that introduced the key, key), in order."""
    first_unsupported_seq: int | None = None
    """The first entry that this version cannot decode, which may have changed the key."""

    def is_key_known(self, size: int) -> bool:
        return self.first_unsupported_seq is None or size <= self.first_unsupported_seq

    def verify_checkpoint(self, note: str, size: int) -> Checkpoint | None:
        """Parse `note`, or return None unless it covers `size` entries and is validly signed.

        Only the key that was active at `size` is accepted.
        """
        activated_keys = [key for seq, key in self.activations if seq < max(size, 1)]
        checkpoint = parse_if_signed(activated_keys[-1], note) if activated_keys else None
        return checkpoint if checkpoint and checkpoint.size == size else None


def parse_if_signed(key: LogKey, note: str) -> Checkpoint | None:
    """Return the checkpoint in `note` if `key` signed it and names its origin, else None."""
    try:
        checkpoint = Checkpoint.parse_verified(note, key)
    except AttestoryError:
        return None
    return checkpoint if checkpoint.origin == key.name else None


class Coverage(NamedTuple):
    faults: list[Fault]
    verified_sizes: list[int]
    """The sizes of the checkpoints whose root hash matches the tree."""


def check_coverage(
    chain: ChainVerifier, keys: KeyHistory, checkpoints: Sequence[StoredCheckpoint]
) -> Coverage:
    """Check `checkpoints`, sorted by size. Each covers the entries since the previous one."""
    claimed_size = checkpoints[-1].size if checkpoints else 0
    if not chain.size:
        fault = Fault(
            "completeness", 0, max(claimed_size - 1, 0), "truncated: every entry is missing"
        )
        return Coverage([fault], [])
    faults, verified_sizes, start, has_root_mismatch = [], [], 0, False
    for size, note, leaf in checkpoints:
        last_seq = max(min(size, chain.size) - 1, 0)
        checkpoint = keys.verify_checkpoint(note, size)
        if checkpoint is None:
            # An earlier fault may have hidden a key rotation.
            if keys.is_key_known(size) and not overlaps_faults(chain.faults, 0, last_seq):
                faults.append(Fault("integrity", min(start, last_seq), last_seq, _UNSIGNED_MESSAGE))
        elif size > chain.size:
            faults.append(Fault("completeness", chain.size, size - 1, _TRUNCATED_MESSAGE))
        elif has_root_mismatch or size > len(chain.tree):
            faults += _compare_last_leaf(chain, min(start, last_seq), last_seq, leaf)
        elif chain.tree.get_root(size) == checkpoint.root:
            verified_sizes.append(size)
        else:
            faults.append(
                _locate_root_mismatch(
                    chain, min(max(verified_sizes, default=0), last_seq), checkpoint, leaf
                )
            )
            has_root_mismatch = True  # every later root includes the same fault
        start = max(size, 0)
    if claimed_size < chain.size:
        faults.append(Fault("integrity", start, chain.size - 1, _UNCOVERED_MESSAGE))
    return Coverage(merge_faults(faults), verified_sizes)


def _locate_root_mismatch(
    chain: ChainVerifier, start: int, checkpoint: Checkpoint, leaf: bytes | None
) -> Fault:
    """Locate a root mismatch.

    If the stored `leaf` gives the signed root, only the last entry changed.
    """
    tree, size = chain.tree, checkpoint.size
    last_seq, signed_leaf = max(size - 1, 0), leaf or b""
    try:
        check_inclusion(
            signed_leaf, last_seq, size, checkpoint.root, tree.prove_inclusion(last_seq, size)
        )
    except Invalidated:
        roots = checkpoint.root.hex(), tree.get_root(size).hex()
        return Fault("integrity", start, last_seq, _REWRITTEN_MESSAGE, *roots)
    return Fault(
        "integrity",
        last_seq,
        last_seq,
        _ALTERED_MESSAGE,
        signed_leaf.hex(),
        tree.get_leaf(last_seq).hex(),
    )


def _compare_last_leaf(
    chain: ChainVerifier, start: int, last_seq: int, leaf: bytes | None
) -> list[Fault]:
    """Compare `leaf` when no root is available: the chain still links a run to its last leaf."""
    if (
        not leaf
        or leaf == chain.get_leaf(last_seq)
        or overlaps_faults(chain.faults, last_seq, last_seq)
    ):
        return []
    run_starts = [fault.through + 1 for fault in chain.faults if fault.through < last_seq]
    return [Fault("integrity", max([start, *run_starts]), last_seq, _REWRITTEN_MESSAGE)]
