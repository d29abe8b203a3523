"""Verify the hash chain and locate each fault in it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from attestory.ledger.entry import GENESIS_PREV_HASH, Entry, Line
from attestory.ledger.merkle_tree import HASH_BYTES, MerkleTree, hash_leaf, hash_leaves
from attestory.ledger.trust import Fault, merge_faults

DecodedEntry = tuple[Entry[Any], bytes]
DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)

_ALTERED_MESSAGE = "altered: its hash is not the one that the next entry recorded"
_HEX_DIGEST = re.compile(r"[0-9a-f]{64}")
_LEAF_BATCH_BYTES = 8192 * HASH_BYTES


class ChainVerifier:
    """Call `add_lines` in order, then `finish_scan`, which completes `faults` and `tree`.

    For an altered or missing entry, the tree uses the hash that the next entry recorded, so a
    checkpoint can still verify all other entries. If that hash is lost too, the tree ends there.
    """

    def __init__(self, decode: Callable[[bytes], Entry[Any]]) -> None:
        self.tree = MerkleTree()
        self.faults: list[Fault] = []
        self.size = 0
        self.row_count = 0
        self.first_fault_seq: int | None = None
        self._decode = decode
        self._run_starts, self._runs = [0], [bytearray()]
        """The concatenated leaf hashes of each run of decodable, correctly numbered entries."""
        self._recorded_leaves: dict[int, bytes] = {}
        """By seq, the hash that the next entry recorded, where it differs from the actual."""
        self._relinked_leaves: dict[int, bytes] = {}
        """By seq, the hash that an entry would have if `prev` matched its predecessor."""
        self._misplaced_leaves: dict[int, bytes] = {}
        """The leaf hashes of entries that are stored under the wrong seq."""

    def get_leaf(self, seq: int) -> bytes | None:
        """Return the hash of the entry at `seq`, or None if it is undecodable or misplaced."""
        if seq < 0:
            return bytes.fromhex(GENESIS_PREV_HASH)
        run = bisect_right(self._run_starts, seq) - 1
        offset = (seq - self._run_starts[run]) * HASH_BYTES
        return bytes(self._runs[run][offset : offset + HASH_BYTES]) or None

    def add_lines(self, chunk: list[Line]) -> list[DecodedEntry]:
        """Verify `chunk`, and return its entries that are decodable and correctly numbered."""
        self.row_count += len(chunk)
        lines = [line for _, line in chunk]
        leaves = b"".join(hash_leaves(lines))
        try:
            entries = list(map(self._decode, lines))
        except DECODE_ERRORS:
            entries = []
        seqs, previous_leaf = (
            list(range(self.size, self.size + len(chunk))),
            self.get_leaf(self.size - 1),
        )
        if (
            previous_leaf
            and seqs == [seq for seq, _ in chunk] == [entry.seq for entry in entries]
            and " ".join([entry.prev for entry in entries])
            == (previous_leaf + leaves[:-HASH_BYTES]).hex(" ", HASH_BYTES)
        ):
            self._runs[-1] += leaves
            self.size += len(chunk)
            return list(zip(entries, lines, strict=True))
        return [(entry, line) for seq, line in chunk if (entry := self._add_line(seq, line))]

    def _add_line(self, seq: int, line: bytes) -> Entry[Any] | None:
        if seq < self.size:
            self._record_fault(Fault("integrity", seq, seq, "stored more than once"))
            return None
        if seq > self.size:
            self._record_fault(Fault("completeness", self.size, seq - 1, "missing"))
        self.size = seq + 1
        entry = self._decode_line(seq, line)
        if isinstance(entry, str):
            self._record_fault(Fault("integrity", seq, seq, entry))
            return None
        self._check_link(entry, line)
        return entry

    def _decode_line(self, seq: int, line: bytes) -> Entry[Any] | str:
        """Return the decoded entry, or a description of its fault."""
        try:
            entry = self._decode(line)
        except DECODE_ERRORS:
            return "altered: it is not an entry"
        if entry.seq != seq:
            self._misplaced_leaves[entry.seq] = hash_leaf(line)
            return f"misplaced: it contains entry {entry.seq}"
        has_valid_prev = (
            _HEX_DIGEST.fullmatch(entry.prev) if seq else entry.prev == GENESIS_PREV_HASH
        )
        return entry if has_valid_prev else "altered: its prev field is not a valid hash"

    def _check_link(self, entry: Entry[Any], line: bytes) -> None:
        seq, recorded = entry.seq, bytes.fromhex(entry.prev)
        previous_leaf = self.get_leaf(seq - 1)
        if previous_leaf is None:
            self._run_starts.append(seq)
            self._runs.append(bytearray())
        if recorded != previous_leaf:
            self._recorded_leaves[seq - 1] = recorded
            self._record_fault_seq(seq - 1)
        if previous_leaf and recorded != previous_leaf:
            relinked = line.replace(entry.prev.encode(), previous_leaf.hex().encode(), 1)
            self._relinked_leaves[seq] = hash_leaf(relinked)
        self._runs[-1] += hash_leaf(line)

    def _record_fault(self, fault: Fault) -> None:
        self.faults.append(fault)
        self._record_fault_seq(fault.seq)

    def _record_fault_seq(self, seq: int) -> None:
        if self.first_fault_seq is None:
            self.first_fault_seq = seq

    def finish_scan(self, leaf_hints: Mapping[int, bytes]) -> None:
        """Complete `faults` and `tree`.

        `leaf_hints` are unverified leaf hashes by seq. They only decide which entry a fault names.
        """
        for seq, relinked in self._relinked_leaves.items():
            if relinked == self._recorded_leaves.get(seq, leaf_hints.get(seq)):
                # Only this entry's `prev` was altered, so the previous entry is not at fault.
                self._recorded_leaves[seq] = relinked
                self._recorded_leaves.pop(seq - 1, None)
        for seq, recorded in self._recorded_leaves.items():
            if actual := self.get_leaf(seq):
                self.faults.append(
                    Fault("integrity", seq, seq, _ALTERED_MESSAGE, recorded.hex(), actual.hex())
                )
        self.faults = merge_faults(self.faults)
        self._build_tree()

    def _build_tree(self) -> None:
        runs = dict(zip(self._run_starts, self._runs, strict=True))
        substitute_leaves = self._misplaced_leaves | self._recorded_leaves
        corrected_seqs = sorted(self._recorded_leaves)
        while (start := len(self.tree)) < self.size:
            if not (run := runs.get(start) or substitute_leaves.get(start)):
                break
            for offset in range(0, len(run), _LEAF_BATCH_BYTES):
                leaves, first_seq = (
                    bytearray(run[offset : offset + _LEAF_BATCH_BYTES]),
                    len(self.tree),
                )
                bounds = (
                    bisect_left(corrected_seqs, bound)
                    for bound in (first_seq, first_seq + len(leaves) // HASH_BYTES)
                )
                for seq in corrected_seqs[slice(*bounds)]:
                    leaves[(seq - first_seq) * HASH_BYTES : (seq - first_seq + 1) * HASH_BYTES] = (
                        self._recorded_leaves[seq]
                    )
                self.tree.extend([bytes(leaves)])
