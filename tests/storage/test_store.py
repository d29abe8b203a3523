"""The DuckDB log file, tested without the engine."""

import os
import threading

import pytest

from attestory.errors import Unavailable
from attestory.ledger.checkpoint import StoredCheckpoint
from attestory.storage.database import Database
from attestory.storage.duckdb_log import CHECKPOINT_INTERVAL, Commit, LogStore


@pytest.fixture
def store(tmp_path):
    (new_store := LogStore(Database(tmp_path))).create_tables()
    yield new_store
    new_store.database.close()


def append_entries(store, start, count, landmarks=(), leaf=b""):
    lines = [os.urandom(2000).hex().encode() for _ in range(count)]
    store.append(Commit(start, lines, [*landmarks, StoredCheckpoint(start + count, "note", leaf)]))


@pytest.mark.parametrize(
    ("start", "count", "landmarks"),
    [
        (CHECKPOINT_INTERVAL, 1, []),
        (5, 1, []),
        (5, CHECKPOINT_INTERVAL, [StoredCheckpoint(CHECKPOINT_INTERVAL, "note")]),
    ],
)
def test_failed_checkpoint_rolls_back_commit(store, start, count, landmarks):
    append_entries(store, 0, start)
    before = store.read_contents()
    with pytest.raises(Unavailable, match="Conversion"):
        append_entries(store, start, count, landmarks, leaf=r"\xZZ is no blob")
    assert store.read_contents() == before
    store.open_file(writable=False)
    assert store.read_contents() == before


def test_scan_of_long_entries_does_not_block_wal_flush(store, monkeypatch):
    for start in range(0, 8000, 1000):
        append_entries(store, start, 1000)
    monkeypatch.setattr(LogStore, "iter_chunk_ranges", lambda *_: [])
    with store.database.acquire_cursor():  # simulates another thread's cursor, which is then reused
        list(store.scan_lines(0, 8000))
    append_entries(store, 8000, 1)
    flush_thread = threading.Thread(target=store.flush_wal, daemon=True)
    flush_thread.start()
    flush_thread.join(30)
    assert not flush_thread.is_alive()
