"""The engine's group commits, failure handling, and reads during open and close."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import json

from attestory.engine import workspace_files
from attestory.engine.waiters import DenialRateLimiter
from attestory.errors import AttestoryError, Unavailable
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from attestory.operations import actions
from attestory.operations.access import CallContext, Credential
from attestory.storage import duckdb_log
from attestory.storage.duckdb_log import LogStore
from attestory.storage.key_store import KeyStore
from attestory.storage.workspace_lock import WorkspaceLock
from attestory.verification.tampering import tamper_with_log
from attestory.workspace import Workspace, verify_workspace

FILES = ["ledger.duckdb", "views.duckdb"]


def submit_decision(bank, name):
    """Queue a decision with request id `name`, and return its future."""
    call = CallContext(bank.owner.transport.engine, Credential(bank.tokens[REFUND_AGENT]))
    text = json.encode(load_example("request", request_id=name, amount_cents=1)).decode()
    return actions.decide_requests.run_handler(call, actions.decide_requests.input_type([text]))


def raise_disk_full(*_, **__):
    raise OSError("No space left on device")


def test_queued_requests_share_next_commit(bank, monkeypatch):
    commits, append, resume_event = [], LogStore.append, threading.Event()
    monkeypatch.setattr(
        LogStore, "append", lambda *a, **k: (commits.append(len(a[1].lines)), append(*a, **k))
    )
    bank.owner.transport.engine.run_between_commits(resume_event.wait)
    futures = [submit_decision(bank, f"r{n}") for n in range(20)]
    assert not any(future.done() for future in futures)
    resume_event.set()
    assert [future.result()[0].seq for future in futures] == list(range(9, 29))
    assert commits == [20]


def test_failed_commit_permits_and_spends_nothing(bank, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(LogStore, "append", raise_disk_full)
        with pytest.raises(Unavailable, match="unknown, so do not act"):
            bank.request_refund(request_id="once")
        assert bank.owner.status().size == 9
    verdict = bank.request_refund(request_id="once")
    assert (verdict.permitted, verdict.seq) == (True, 9)
    assert bank.owner.verify().state == "verified"


def test_pin_write_failure_allows_reads_and_blocks_permits(bank, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(KeyStore, "write_pin", raise_disk_full)
        with pytest.raises(Unavailable, match="unknown, so do not act"):
            bank.request_refund(request_id="once")
        with pytest.raises(Unavailable, match="No space left"):
            bank.request_refund()
        assert "No space left" in bank.owner.status().cannot_write
        assert bank.owner.timeline().total == 10
    assert bank.request_refund(request_id="once").first_receipt == 9
    assert bank.owner.status().cannot_write is None
    assert [c.relation for c in bank.owner.verify().comparisons] == ["equal"]


def test_commit_beyond_pin_is_synced_before_pinning(bank, monkeypatch):
    """Otherwise a power failure would leave the pin ahead of a valid ledger."""
    steps, move_pin = [], KeyStore.write_pin

    def record_pin(*arguments):
        steps.append("pin")
        (move_pin if steps[1:] else raise_disk_full)(*arguments)

    monkeypatch.setattr(KeyStore, "write_pin", record_pin)
    monkeypatch.setattr(duckdb_log, "fsync_path", lambda file: steps.append(file.name))
    with pytest.raises(Unavailable):
        bank.request_refund()
    assert bank.owner.status().size == 10
    assert steps == ["pin", "ledger.duckdb.wal", "pin"]


def test_reads_succeed_during_ledger_reopen(bank):
    stop_event = threading.Event()

    def read_totals():
        totals = {bank.owner.timeline().total}
        while not stop_event.is_set():
            totals.add(bank.owner.timeline().total)
        return totals

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read_totals) for _ in range(2)]
        for _ in range(2):
            (bank.directory / "ledger.duckdb").touch()
            assert bank.owner.verify().state == "verified"
        stop_event.set()
        assert [reader.result() for reader in readers] == [{9}, {9}]


def test_close_during_view_comparison_leaves_no_wal(bank):
    for _ in range(5):
        bank.request_refund(amount_cents=1)
        bank.close()
        assert sorted(file.name for file in bank.directory.glob("*.duckdb*")) == FILES
        bank.open()


def test_close_completes_queued_jobs_and_rejects_new_ones(bank):
    futures = [submit_decision(bank, f"r{n}") for n in range(5)]
    engine = bank.owner.transport.engine
    waiter = engine.waiters.add_waiter(lambda timed_out: timed_out or None, 60, poll_now=True)
    bank.close()
    assert all(future.result()[0].permitted for future in futures)
    assert waiter.result()
    with pytest.raises(Unavailable):
        submit_decision(bank, "late")
    assert verify_workspace(bank.directory).entries == 14


def test_large_ledger_allows_reads_while_checking(bank, monkeypatch):
    held = bank.request_refund(amount_cents=46000)
    bank.close()
    walk, resume_event = workspace_files.scan_log, threading.Event()
    monkeypatch.setattr(workspace_files, "PREVIEW_THRESHOLD", 0)
    monkeypatch.setattr(
        workspace_files, "scan_log", lambda *a, **k: resume_event.wait() and walk(*a, **k)
    )
    bank.open()
    try:
        decision = submit_decision(bank, "early")
        assert bank.owner.status().trust == "checking"
        assert [row.id for row in bank.owner.queue().holds] == [held.hold]
        assert not decision.done()
    finally:
        resume_event.set()
    assert decision.result()[0].permitted
    assert bank.owner.status().trust == "verified"


@pytest.mark.parametrize("stored", ["none", "older"])
def test_reads_during_check_do_not_corrupt_stored_views(bank, monkeypatch, stored):
    ledger, views = (bank.directory / name for name in FILES)
    bank.close()
    older = views.read_bytes()
    bank.open()
    assert bank.request_refund().permitted
    bank.close()
    views.unlink()
    if stored == "older":
        views.write_bytes(older)
    valid_bytes = ledger.read_bytes()
    with tamper_with_log(bank.directory) as forgery:
        forgery.flip_verdict(9)
    walk, resume_event = workspace_files.scan_log, threading.Event()
    monkeypatch.setattr(workspace_files, "PREVIEW_THRESHOLD", 0)
    monkeypatch.setattr(
        workspace_files, "scan_log", lambda *a, **k: resume_event.wait() and walk(*a, **k)
    )
    bank.open()
    try:
        assert bank.owner.timeline().total == 10
    finally:
        resume_event.set()
    assert bank.owner.verify().state == "invalidated"
    ledger.write_bytes(valid_bytes)
    assert bank.owner.verify().faults == []
    assert bank.owner.timeline("verdict:PERMIT").total == 1


@pytest.mark.parametrize("removal", ["moved", "deleted"])
def test_server_stops_when_workspace_is_removed(bank, tmp_path, removal):
    assert bank.request_refund().permitted
    engine = bank.owner.transport.engine
    if removal == "moved":
        bank.directory.rename(tmp_path / "moved")
    else:
        shutil.rmtree(bank.directory)
    with pytest.raises(AttestoryError):
        bank.request_refund()
    Workspace.init(bank.directory, "h-root", bank.get_key("h-root").public)
    engine.stopping.wait()
    bank.close()
    assert verify_workspace(bank.directory).entries == 1
    if removal == "moved":
        WorkspaceLock.try_acquire(tmp_path / "moved").close()
        report = verify_workspace(tmp_path / "moved")
        assert (report.state, report.entries) == ("unverified", 10)


def test_unknown_callers_are_rate_limited_and_counted(bank, monkeypatch):
    monkeypatch.setattr(DenialRateLimiter, "PER_SECOND", 0)
    unknown_caller = bank.owner.acting_as(token="nobody's")
    verdicts = list(
        unknown_caller.decide_all([load_example("request")] * (DenialRateLimiter.BURST + 30))
    )
    assert {verdict.reason for verdict in verdicts} == {"UNKNOWN_WORKLOAD"}
    assert sum(verdict.seq is not None for verdict in verdicts) == DenialRateLimiter.BURST
    assert bank.request_refund().permitted
    monkeypatch.setattr(DenialRateLimiter, "PER_SECOND", 1e9)
    seq = unknown_caller.decide(load_example("request")).seq
    assert b'"unlogged":30' in bank.owner.transport.engine.read_lines([seq])[seq]
