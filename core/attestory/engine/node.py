"""A node: a workspace whose log is in PostgreSQL, and whose local file is a verified replica.

An entry is written to the database before any replica. A node decides only while it holds the
database lock and has folded every entry, so all nodes act as a single writer.
"""

from datetime import timedelta
from hashlib import sha256

from attestory.engine.log_backend import LocalLedger
from attestory.engine.writer import CLOCK_TOLERANCE, Writer
from attestory.errors import Conflict, Invalidated, Unavailable, Unverified
from attestory.ledger.checkpoint import StoredCheckpoint
from attestory.ledger.checkpoint_coverage import parse_if_signed
from attestory.ledger.entry import Body
from attestory.ledger.hash_chain import DECODE_ERRORS
from attestory.ledger.merkle_tree import hash_leaves
from attestory.state.fold import Fold, decode_partial_entry
from attestory.storage.duckdb_log import CHUNK_BYTES, Commit
from attestory.timestamps import get_system_time
from attestory.verification.verifier import parse_handover_checkpoint
lazy from attestory.storage.postgres import LogStatus, PostgresLog

MAX_CLOCK_SKEW: timedelta = CLOCK_TOLERANCE / 2
"""The limit against the database's clock, so that any two nodes are within CLOCK_TOLERANCE."""
_MAX_LAG_CHECKPOINTS = 32
"""A node that lags by more stored checkpoints than this catches up without the lock first."""
_LEDGER_TYPE_PREFIX = "ledger."


def build_node_unsupported_error() -> Conflict:
    return Conflict(
        "this is one node of a log in PostgreSQL, so it cannot change the ledger's key or history "
        "alone; first run `attestory storage embed`, or `storage detach` if the database is lost"
    )


def open_shared_log(address: str) -> PostgresLog:
    return PostgresLog(address)


def hash_masking_secret(secret: bytes) -> str:
    return sha256(b"attestory/masking/v1\n" + secret).hexdigest()


def check_no_owner(log_status: LogStatus) -> None:
    if log_status.owner_node_id:
        raise Unavailable("the log has moved out of this database, or is still moving in")


class NodeMisconfigured(Unavailable):
    """The node is up to date, but its clock, masking secret or key forbids writing."""


class Node(Writer):
    """A writer that commits to the shared log, and folds the commits of other nodes."""

    def __init__(self, ledger: LocalLedger, log: PostgresLog) -> None:
        super().__init__(ledger.store, ledger.key_store, ledger.state, ledger.tree)
        self.log, self.note, self._fingerprint = log, ledger.note, ledger.fingerprint
        self._received_lines: dict[int, bytes] = {}
        """Other nodes' lines that are folded in and not yet in the replica."""
        self._masking_digest = hash_masking_secret(self.masking_secret)
        self._unflushed_commit: Commit | None = None
        """Folded but not yet in the replica. That write can wait until the lock is released."""

    @property
    def _can_sign(self) -> bool:
        try:
            return self._get_signer(self._get_key_at(self.state.size)) is not None
        except Unverified:
            return False

    def add_entry(self, tenant: str | None, body: Body) -> int:
        if body.entry_type.startswith(_LEDGER_TYPE_PREFIX):
            raise build_node_unsupported_error()
        return super().add_entry(tenant, body)

    def _read_committed_line(self, seq: int) -> bytes:
        return self._received_lines.get(seq) or super()._read_committed_line(seq)

    def sync_and_check(self, *, lock: bool) -> None:
        """Fold other nodes' entries, and check that this node may write.

        With `lock`, other nodes are blocked until `commit_pending`.
        """
        try:
            request_time = get_system_time()
            log_status = self.apply_remote_commits(lock=lock)
            if (
                not request_time - MAX_CLOCK_SKEW
                <= log_status.database_time
                <= get_system_time() + MAX_CLOCK_SKEW
            ):
                raise NodeMisconfigured(
                    f"this node's clock is over {MAX_CLOCK_SKEW.seconds} seconds from "
                    "PostgreSQL's; "
                    "correct the one that is wrong"
                )
            if log_status.masking_digest != self._masking_digest:
                raise NodeMisconfigured(
                    "this node's masking secret differs from the other nodes'; join it again"
                )
            if not self._can_sign:
                raise NodeMisconfigured(
                    "the ledger has a new key, which this node lacks; join it again"
                )
        except BaseException:
            self.log.release_lock()
            raise

    def apply_remote_commits(self, *, lock: bool, owner_node_id: str | None = None) -> LogStatus:
        """Fold other nodes' entries. If the log has an exclusive owner, it must be
        `owner_node_id`.
        """
        log_status = self.log.fetch_status(self.state.size, lock=lock)
        if lock and len(log_status.checkpoints) > _MAX_LAG_CHECKPOINTS:
            self.log.release_lock()
            self.apply_remote_commits(lock=False, owner_node_id=owner_node_id)
            log_status = self.log.fetch_status(self.state.size, lock=True)
        if log_status.owner_node_id != owner_node_id:
            check_no_owner(log_status)
        new_checkpoints = [
            checkpoint for checkpoint in log_status.checkpoints if checkpoint.size > self.state.size
        ]
        if not new_checkpoints and [checkpoint.note for checkpoint in log_status.checkpoints] != [
            self.note
        ]:
            raise Invalidated("the log in PostgreSQL does not extend this node's replica")
        for checkpoint in new_checkpoints:
            start = self.state.size
            self._buffer_commit(
                self._fold_commit(
                    Commit(start, self.log.read(start, checkpoint.size), [checkpoint])
                )
            )
        return log_status

    def _fold_commit(self, commit: Commit) -> Commit:
        """Fold another node's `commit`, with every check that verification makes."""
        (start, lines, [checkpoint]), state = commit, self.state
        corrupt_error = Invalidated(f"the entries from #{start} on in PostgreSQL are not as signed")
        leaves = hash_leaves(lines)
        prev_hashes = [self._prev_hash, *(leaf.hex() for leaf in leaves)]
        try:
            entries = list(map(decode_partial_entry, lines))
        except DECODE_ERRORS:
            raise corrupt_error from None
        expected_links = list(zip(range(start, checkpoint.size), prev_hashes, strict=False))
        if (
            start + len(lines) != checkpoint.size
            or [(e.seq, e.prev) for e in entries] != expected_links
        ):
            raise corrupt_error
        self.is_inconsistent = True
        fold, handover_count = Fold(state, track_budgets=True), len(state.key_changes)
        fold.apply_entries(zip(entries, lines, strict=True))
        self.tree.extend(leaves)
        if fold.unverified_reason:
            raise Unverified(fold.unverified_reason)
        if fold.faults:
            raise corrupt_error
        handovers = [
            parse_handover_checkpoint(seq, note) for seq, note in state.key_changes[handover_count:]
        ]
        if not all(map(self._is_valid_checkpoint, [*handovers, checkpoint])):
            raise corrupt_error
        self._received_lines.update(enumerate(lines, start))
        self._prev_hash, self.is_inconsistent = prev_hashes[-1], False
        return commit._replace(checkpoints=[checkpoint._replace(leaf=leaves[-1])])

    def _is_valid_checkpoint(self, checkpoint: StoredCheckpoint) -> bool:
        size, note, _ = checkpoint
        parsed = parse_if_signed(self._get_key_at(size), note)
        return parsed is not None and (parsed.size, parsed.root) == (size, self.tree.get_root(size))

    def commit_pending(self) -> str:
        """Append any pending entries to the shared log, release the lock, and flush the replica."""
        if commit := self._sign_pending():
            self.log.append(commit)
            self._buffer_commit(commit)
        else:  # a retry is answered from an entry whose replication may be unconfirmed
            self.log.commit_transaction()
        return self.flush_replica()

    def _buffer_commit(self, commit: Commit) -> None:
        if (
            self._unflushed_commit
            and sum(map(len, self._unflushed_commit.lines)) > CHUNK_BYTES // 2
        ):
            self.flush_replica()
        self._unflushed_commit = (
            self._unflushed_commit.merge_with(commit) if self._unflushed_commit else commit
        )
        self.note = commit.checkpoints[-1].note

    def flush_replica(self) -> str:
        """Write the folded entries to the replica and update the pin. Return the checkpoint."""
        if commit := self._unflushed_commit:
            self.is_inconsistent = True
            self._fingerprint.check_current()
            self._store_commit(commit)
            self._fingerprint.record_own_write()
            end = commit.checkpoints[-1].size
            self._received_lines = {
                seq: line for seq, line in self._received_lines.items() if seq >= end
            }
            self._unflushed_commit, self.is_inconsistent = None, False
        return self.note
