"""Encode bodies as entries, and write them in durable, signed commits."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import cache

import msgspec

from attestory.errors import BadInput, Invalidated, Unverified
from attestory.gate.request import RequestParser
from attestory.ledger.checkpoint import Checkpoint, LogKey, StoredCheckpoint
from attestory.ledger.entry import (
    FORMAT_VERSION,
    GENESIS_PREV_HASH,
    MAX_ENTRY_BYTES,
    Body,
    Entry,
    PendingEntry,
)
from attestory.ledger.merkle_tree import MerkleTree, hash_leaf
from attestory.state.fold import State, decode_entry
from attestory.storage.duckdb_log import CHECKPOINT_INTERVAL, Commit, LogStore
from attestory.storage.key_store import KeyStore, LogSigner
from attestory.timestamps import format_timestamp

CLOCK_TOLERANCE = timedelta(minutes=1)

_encode = msgspec.json.Encoder().encode


class Writer:
    """Applies each entry to the state as it is added, so the next request sees its effects.

    The state is therefore ahead of the disk until `commit_pending`. If that fails, discard the
    writer.
    """

    def __init__(
        self, store: LogStore, key_store: KeyStore, state: State, tree: MerkleTree
    ) -> None:
        self.state, self.tree = state, tree
        self.masking_secret = key_store.load_masking_secret()
        self.request_parser = RequestParser(self.masking_secret)
        self.pending_bytes = 0
        self.is_inconsistent = False
        """Whether an entry was only partly applied, so that the state is unreliable."""
        self.needs_reload = False
        """The state includes rolled-back entries. Commit the pending ones, then reopen."""
        self._store, self._key_store = store, key_store
        self._get_signer = cache(self._find_signer)
        self._lines: list[bytes] = []
        self._leaves: list[bytes] = []
        self._prev_hash = tree.get_leaf(len(tree) - 1).hex() if len(tree) else GENESIS_PREV_HASH
        self.set_time(state.time)

    def set_time(self, clock: datetime, *, is_correction: bool = False) -> None:
        """Set the time of new entries. It decreases only with `is_correction`, which an owner
        signs.
        """
        self.clock = clock
        self.now = clock if is_correction else max(clock, self.state.time)
        self.is_clock_behind = self.now - clock > CLOCK_TOLERANCE
        self._timestamp = format_timestamp(self.now)

    def add_entry(self, tenant: str | None, body: Body) -> int:
        state = self.state
        entry = Entry(
            FORMAT_VERSION,
            state.size,
            self._prev_hash,
            self._timestamp,
            body.entry_type,
            tenant,
            body,
        )
        line = _encode(entry)
        if len(line) > MAX_ENTRY_BYTES:
            raise BadInput(f"an entry may have at most {MAX_ENTRY_BYTES // 2**20} MiB; split it")
        if b"\n" in line:
            raise BadInput("an entry must be one line")
        leaf = hash_leaf(line)
        self.is_inconsistent = True
        body.apply_to_state(state, entry)
        self._lines.append(line)
        self._leaves.append(leaf)
        self._prev_hash = leaf.hex()
        self.pending_bytes += len(line)
        state.first_entry = state.first_entry or self._prev_hash
        state.size, state.at = entry.seq + 1, self._timestamp
        self.is_inconsistent = False
        return entry.seq

    def add_entries(self, pending_entries: Iterable[PendingEntry]) -> None:
        for tenant, body in pending_entries:
            self.add_entry(tenant, body)

    def run_atomically[T](self, operation: Callable[[Writer], T]) -> T:
        """If `operation` raises, discard the entries that it added and keep earlier pending ones.

        Folding cannot be undone, so no other operation may run once `needs_reload` is set.
        """
        line_count, size = len(self._lines), self.state.size
        try:
            return operation(self)
        except BaseException:
            if self.is_inconsistent or len(self._lines) > line_count:
                del self._lines[line_count:], self._leaves[line_count:]
                self.state.size = size
                self.is_inconsistent, self.needs_reload = False, True
            raise

    def read_body(self, seq: int) -> Body:
        """Return the body of entry `seq`, which may still be pending."""
        if seq >= len(self.tree):
            return decode_entry(self._lines[seq - len(self.tree)]).body
        line = self._read_committed_line(seq)
        if hash_leaf(line) != self.tree.get_leaf(seq):
            raise Invalidated(f"entry {seq} changed on disk after it was verified; run `verify`")
        return decode_entry(line).body

    def _read_committed_line(self, seq: int) -> bytes:
        return self._store.read([seq]).get(seq, b"")

    def commit_pending(self) -> str | None:
        """Store any pending entries durably, pin them, and return their checkpoint."""
        commit = self._sign_pending()
        return self._store_commit(commit) if commit else None

    def _sign_pending(self) -> Commit | None:
        """Return the pending entries as a signed commit, or None if there are none."""
        if not self._lines:
            return None
        start, size = len(self.tree), self.state.size
        self.tree.extend(self._leaves)
        periodic_sizes = range(
            start - start % CHECKPOINT_INTERVAL + CHECKPOINT_INTERVAL, size, CHECKPOINT_INTERVAL
        )
        commit = Commit(
            start,
            self._lines,
            [self._sign_checkpoint(checkpoint_size) for checkpoint_size in (*periodic_sizes, size)],
        )
        self._lines, self._leaves, self.pending_bytes = [], [], 0
        return commit

    def _store_commit(self, commit: Commit) -> str:
        """Append `commit` to the store, update the pin, and return the checkpoint."""
        self._store.append(commit)
        self._key_store.write_pin(self.state.first_entry, commit.checkpoints[-1].note)
        return commit.checkpoints[-1].note

    def _get_key_at(self, size: int) -> LogKey:
        config = self.state.configs.as_of(size - 1).get(None)
        assert config and config.log_key  # entry 0 names one
        return config.log_key

    def _sign_checkpoint(self, size: int) -> StoredCheckpoint:
        key, sign = self._get_signer(self._get_key_at(size))
        note = Checkpoint(key.name, size, self.tree.get_root(size)).sign_note(key, sign)
        return StoredCheckpoint(size, note, self.tree.get_leaf(size - 1))

    def _find_signer(self, key: LogKey) -> LogSigner:
        signer = self._key_store.load_signer(key)
        if signer is None:
            raise Unverified("the ledger's private key is not on this machine")
        return signer
