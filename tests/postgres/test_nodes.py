"""Nodes act as a single writer, and a node that cannot verify the database does not write."""

import os
import shutil
import threading
from datetime import timedelta

import pytest

from attestory.client.export import export_ledger
from attestory.engine import node as nodes
from attestory.engine.writer_loop import WriterLoop
from attestory.errors import Conflict, Invalidated, Unavailable
from attestory.fixtures.scenario import load_example
from attestory.ledger.trust import Evidence
from attestory.storage.key_store import KeyStore
from attestory.timestamps import get_system_time
from attestory.workspace import Workspace, verify_workspace
from tests.postgres.cluster import PASSWORD, execute_sql


def make_request(name, **changes):
    return load_example("request", **{"request_id": str(name), "amount_cents": 1} | changes)


def wait_for_status(workspace, predicate):
    while not predicate(status := workspace.status()):
        workspace.await_change(status.version, 1)
    return status


@pytest.fixture
def paused_replication(monkeypatch):
    """Disable idle replication, so nodes catch up only when they take the lock."""
    follow = nodes.Node.sync_and_check
    monkeypatch.setattr(
        nodes.Node, "sync_and_check", lambda node, lock: lock and follow(node, lock=True)
    )


def test_replay_and_revocation_apply_on_lagging_node(bank, join_node, paused_replication):
    second = join_node()
    first = bank.request_refund(request_id="once", amount_cents=1)
    replayed = second.decide(make_request("once"))
    assert (replayed.reason, replayed.first_receipt) == ("REPLAYED_REQUEST", first.seq)
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    assert second.decide(make_request("later")).reason == "REVOKED_MANDATE"
    assert second.timeline().total == 13


def test_idle_node_lists_hold_and_approval_is_single_use(bank, join_node):
    second = join_node()
    held = bank.request_refund(amount_cents=46000)
    wait_for_status(second, lambda status: status.size > held.seq)
    assert [row.id for row in second.queue().holds] == [held.hold]
    second.acting_as(key=bank.get_key("h-sam")).approve(held.hold, "checked")
    assert bank.request_refund(amount_cents=46000).permitted
    assert not second.decide(make_request("other", amount_cents=46000)).permitted


def test_write_on_one_node_is_usable_on_another(bank, join_node, monkeypatch):
    monkeypatch.setattr(WriterLoop, "_is_poll_due", False)
    second = join_node()
    held = bank.request_refund(amount_cents=46000)
    assert (
        second.acting_as(key=bank.get_key("h-sam")).approve(held.hold, "checked").state
        == "approved"
    )
    assert bank.owner.checkpoint() == second.checkpoint()


@pytest.mark.parametrize("lag_threshold", [1, 32])
def test_node_catches_up_across_landmarks(
    bank, join_node, address, monkeypatch, paused_replication, lag_threshold
):
    monkeypatch.setattr(nodes, "_MAX_LAG_CHECKPOINTS", lag_threshold)
    second = join_node()
    assert len(list(bank.as_agent().decide_all(map(make_request, range(2100))))) == 2100
    assert second.decide(make_request(2099)).reason == "REPLAYED_REQUEST"
    assert second.verify().state == bank.owner.verify().state == "verified"
    checkpoints = second.transport.engine.store.read_checkpoints()
    assert [checkpoint.size for checkpoint in checkpoints] == [1024, 2048, 2110]
    assert checkpoints[:2] == bank.owner.transport.engine.store.read_checkpoints()[:2]
    assert execute_sql(address, "SELECT count(*) FROM attestory_checkpoints") == [(3,)]


def test_large_entries_are_replicated(bank, join_node, paused_replication):
    second, note = join_node(), os.urandom(1_400_000).hex()
    for index in range(7):
        assert bank.request_refund(amount_cents=46000, note=f"{index}{note}").decision == "HOLD"
    assert second.decide(make_request(1)).seq == 16
    assert join_node("third").status().size == 17


def test_nodes_share_masking_secret_and_mismatch_is_rejected(bank, join_node, tmp_path):
    second = join_node()
    for name, agent in (("a", bank.as_agent()), ("b", second)):
        agent.decide(make_request(name, api_key="hunter2"))
    lines = second.transport.engine.read_lines([9, 10]).values()
    assert len({line.partition(b'"api_key"')[2][:60] for line in lines}) == 1
    bank.close()
    (KeyStore(bank.directory).directory / "masking.key").unlink()
    bank.open()
    with pytest.raises(Unavailable, match="masking secret"):
        bank.request_refund()
    assert second.decide(make_request("c")).seq == 11


def test_disconnected_node_denies_marks_reads_and_resumes(bank, join_node, relay):
    second = join_node(at=relay.address)
    relay.disconnect_all()
    with pytest.raises(Unavailable, match="do not act") as exc_info:
        second.decide(make_request(1))
    assert PASSWORD not in str(exc_info.value)
    assert (second.status().trust, second.timeline().total) == ("unverified", 9)
    assert bank.request_refund().permitted
    relay.is_down = False
    status = wait_for_status(second, lambda status: status.trust == "verified")
    assert (status.size, status.cannot_write) == (10, None)
    assert second.transport.engine._publisher.generation == 1


def test_node_opened_disconnected_is_unverified_until_reconnect(join_node, relay):
    second = join_node(at=relay.address)
    relay.disconnect_all()
    assert second.verify().state == "unverified"
    (second.transport.engine.directory / "ledger.duckdb").touch()
    with pytest.raises(Unavailable, match="PostgreSQL"):
        second.decide(make_request(1))
    relay.is_down = False
    assert second.decide(make_request(1)).permitted
    assert second.status().trust == "verified"


def test_unresponsive_database_times_out(join_node, relay, monkeypatch):
    second, resume_event = join_node(at=relay.address), threading.Event()
    monkeypatch.setattr("attestory.storage.postgres.READ_TIMEOUT_SECONDS", 0.2)
    relay.get_cutoff, relay.is_down = lambda *_: resume_event.wait() and None, True
    try:
        with pytest.raises(Unavailable):
            second.decide(make_request(1))
    finally:
        resume_event.set()


def drop_next_commit(relay, outward, then=lambda: None):
    """Drop the connection at the next COMMIT if `outward`, otherwise at its reply."""

    def drop_at_commit(data, is_outbound):
        if b"COMMIT\0" not in data or is_outbound != outward:
            return None
        relay.get_cutoff = lambda *_: None
        then()
        return 0

    relay.get_cutoff = drop_at_commit


def test_lost_commit_reply_is_resolved_as_committed(bank, join_node, relay):
    second, drops = join_node(at=relay.address), []
    drop_next_commit(relay, outward=False, then=lambda: drops.append(1))
    assert second.decide(make_request(1)).permitted
    assert drops
    assert bank.request_refund(request_id="1").first_receipt == 9


def test_lost_commit_is_not_permit_despite_identical_write(bank, join_node, relay, monkeypatch):
    from attestory.storage.postgres import PostgresLog

    second, verdicts, is_committed = join_node(at=relay.address), [], PostgresLog._is_committed

    def check_after_retry(*arguments):
        verdicts.append(bank.as_agent().decide(make_request(1)))
        return is_committed(*arguments)

    monkeypatch.setattr(PostgresLog, "_is_committed", check_after_retry)
    drop_next_commit(relay, outward=True)
    with pytest.raises(Unavailable, match="do not act"):
        second.decide(make_request(1))
    assert [(verdict.permitted, verdict.seq) for verdict in verdicts] == [(True, 9)]
    assert second.decide(make_request(1)).first_receipt == 9


def test_commits_are_synchronous_regardless_of_default(address):
    log = nodes.open_shared_log(f"{address}%20-csynchronous_commit%3Doff")
    with log._use_connection() as connection:
        assert connection.execute("SHOW synchronous_commit").fetchall() == [("on",)]
    log.close()


def test_node_needs_no_update_or_delete_on_entries(join_node, address):
    name = address.rpartition("%3D")[2]
    execute_sql(
        address,
        f"""CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA {name} TO {name};
            GRANT SELECT, INSERT ON attestory_entries TO {name};
            GRANT SELECT, INSERT, DELETE ON attestory_checkpoints TO {name};
            GRANT SELECT, UPDATE ON attestory_log TO {name}""",
    )
    second = join_node(at=address.replace("//attestory:", f"//{name}:"))
    assert second.decide(make_request(1)).permitted
    assert second.verify().state == "verified"


def test_database_with_fsync_off_is_rejected(private_cluster):
    address = private_cluster.get_url()
    try:
        execute_sql(address, "ALTER SYSTEM SET fsync = off")
        private_cluster.crash()
        private_cluster.start()
        with pytest.raises(Unavailable, match="fsync"):
            nodes.open_shared_log(address).fetch_status(0)
    finally:
        execute_sql(address, "ALTER SYSTEM RESET fsync")
        private_cluster.crash()
        private_cluster.start()


@pytest.mark.parametrize("seconds", [-45, 45])
def test_clock_skew_blocks_writes(bank, monkeypatch, seconds):
    with monkeypatch.context() as patch:
        patch.setattr(
            nodes, "get_system_time", lambda: get_system_time() + timedelta(seconds=seconds)
        )
        with pytest.raises(Unavailable, match="clock"):
            bank.request_refund()
        status = bank.owner.status()
        assert (status.trust, "clock" in status.cannot_write) == ("verified", True)
    assert bank.request_refund().seq == 9


@pytest.mark.parametrize("new_entry_count", [0, 1, 3])
def test_database_rollback_invalidates(bank, join_node, address, relay, new_entry_count):
    second = join_node(at=relay.address)
    relay.disconnect_all()
    [older] = execute_sql(address, "SELECT * FROM attestory_checkpoints")
    assert bank.request_refund().permitted
    resume_event = threading.Event()
    bank.owner.transport.engine.run_between_commits(resume_event.wait)
    execute_sql(
        address, "DELETE FROM attestory_entries WHERE seq > 8; DELETE FROM attestory_checkpoints"
    )
    execute_sql(address, "INSERT INTO attestory_checkpoints VALUES (%s, %s, %s)", older)
    relay.is_down = False
    for n in range(new_entry_count):
        second.decide(make_request(n))
    resume_event.set()
    with pytest.raises(Invalidated, match="forked" if new_entry_count else "truncated"):
        bank.request_refund()
    assert "PostgreSQL" in bank.owner.verify().completeness.summary
    assert bank.owner.timeline().total == 10


def edit_entry(address, seq, old, new):
    [(line,)] = execute_sql(address, "SELECT line FROM attestory_entries WHERE seq = %s", [seq])
    assert old in line
    change = "UPDATE attestory_entries SET line = %s WHERE seq = %s"
    execute_sql(address, change, [line.replace(old, new), seq])


def test_database_edit_blocks_writes_until_reverted(bank, address):
    edit_entry(address, 8, b"50000", b"90000")
    assert {(fault.seq, fault.through) for fault in bank.owner.verify().faults} == {(8, 8)}
    with pytest.raises(Invalidated):
        bank.request_refund()
    edit_entry(address, 8, b"90000", b"50000")
    assert bank.owner.verify().state == "verified"
    assert bank.request_refund().permitted


@pytest.mark.parametrize("seq", [9, 10])
def test_entry_edited_before_replication_is_rejected(
    bank, join_node, address, paused_replication, seq
):
    second = join_node()
    for name in "ab":
        bank.as_agent().decide(make_request(name))
    edit_entry(address, seq, b'"PERMIT"', b'"DENY"')
    with pytest.raises(Invalidated):
        second.decide(make_request("ab"[seq - 9]))
    assert second.status().size == 9


def test_offline_verify_checks_database(bank, address):
    bank.close()
    assert verify_workspace(bank.directory).state == "verified"
    edit_entry(address, 8, b"50000", b"90000")
    assert verify_workspace(bank.directory).state == "invalidated"


def test_dropped_tables_invalidate(bank, address):
    execute_sql(address, "DROP TABLE attestory_checkpoints")
    with pytest.raises(Invalidated):
        bank.request_refund()


def test_newer_checkpoint_does_not_invalidate_lagging_node(bank, join_node, paused_replication):
    second = join_node()
    bank.request_refund()
    report = second.verify((Evidence("the first node's", bank.owner.checkpoint()),))
    assert (report.state, report.entries, second.status().size) == ("verified", 10, 9)


@pytest.mark.parametrize("scenario", ["copied", "address lost", "mark lost"])
def test_replica_never_writes_without_database(bank, address, tmp_path, scenario):
    bank.close()
    if scenario == "copied":
        bank.directory = shutil.copytree(bank.directory, tmp_path / "copy")
    elif scenario == "address lost":
        next(KeyStore(bank.directory).directory.glob("database.*")).unlink()
    else:
        (bank.directory / "replica").unlink()
    bank.open()
    if scenario == "mark lost":
        assert bank.request_refund().permitted
    else:
        with pytest.raises(Unavailable, match="replica"):
            bank.request_refund()
    with pytest.raises(Conflict):
        bank.owner.adopt()
    assert execute_sql(address, "SELECT count(*) FROM attestory_entries") == [
        (bank.owner.status().size,)
    ]


def test_node_rejects_key_rotation(bank):
    from attestory.admin.recovery import LossAcceptance, recover_ledger

    with pytest.raises(Conflict, match="storage embed"):
        bank.owner.rotate()
    assert bank.request_refund().seq == 9
    bank.close()
    (KeyStore(bank.directory).directory / "pin").unlink()
    with pytest.raises(Conflict, match="storage embed"):
        recover_ledger(
            bank.directory,
            accept_loss=LossAcceptance(bank.get_key("h-root"), "gone"),
            clock=bank.clock,
        )


def test_lost_replica_is_restored_from_export_and_resumes(bank, join_node, tmp_path):
    from attestory.admin.recovery import recover_ledger

    second = join_node()
    bank.request_refund(request_id="once")
    export_ledger(bank.owner, tmp_path / "export")
    bank.close()
    second.decide(make_request("meanwhile"))
    (bank.directory / "ledger.duckdb").write_bytes(b"garbage")
    assert recover_ledger(bank.directory, [str(tmp_path / "export")]).outcome == "refilled"
    bank.open()
    assert bank.request_refund(request_id="meanwhile").first_receipt == 10


def test_new_ledger_at_node_path_is_not_node(bank):
    bank.close()
    shutil.rmtree(bank.directory)
    Workspace.init(bank.directory, "h-root", bank.get_key("h-root").public, clock=bank.clock)
    bank.open()
    bank.add_person("h-sam", "approver")
    assert bank.owner.verify().entries == 2
