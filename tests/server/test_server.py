"""The background server, as separate processes use it."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.client import HTTPConnection

import pytest

from attestory.client import launch
from attestory.client.discovery import stop_server
from attestory.client.transport import UnixSocketTransport
from attestory.errors import Unavailable
from attestory.fixtures.scenario import REFUND_AGENT, Scenario, load_example
from attestory.storage.workspace_lock import WorkspaceLock
from attestory.workspace import Workspace, verify_workspace

APPEND = """
import sys
from attestory import Workspace
with Workspace.open(sys.argv[1]) as workspace:
    for n in range(50):
        print(workspace.decide({"request_id": f"{sys.argv[2]}-{n}", "action": "a"}).seq)
"""


@pytest.fixture
def stopped_bank(tmp_path, home):
    """The bank with no server, at a path too long for a socket's. Its mandate starts long ago."""
    directory = tmp_path / ("long it's é " * 12) / "bank"
    with Scenario.bank(directory, tmp_path / "keys", datetime(2020, 1, 1, tzinfo=UTC)) as bank:
        bank.as_person("h-alex").issue_mandate(load_example("mandate", id="always", not_before=...))
    yield bank
    stop_server(directory)


@pytest.fixture
def client(stopped_bank):
    with Workspace.open(
        stopped_bank.directory, token=stopped_bank.tokens[REFUND_AGENT]
    ) as workspace:
        yield workspace


def make_request(name):
    return load_example("request", request_id=str(name), mandate_id="always", amount_cents=1)


def test_concurrent_processes_append_to_one_chain(stopped_bank):
    env = os.environ | {"ATTESTORY_TOKEN": stopped_bank.tokens[REFUND_AGENT]}
    commands = ([sys.executable, "-c", APPEND, stopped_bank.directory, name] for name in "abcd")
    processes = [subprocess.Popen(c, env=env, stdout=subprocess.PIPE) for c in commands]
    seqs = [int(seq) for process in processes for seq in process.communicate()[0].split()]
    assert sorted(seqs) == list(range(10, 210))
    report = verify_workspace(stopped_bank.directory)
    assert (report.state, report.entries) == ("verified", 210)


def test_server_kill_loses_no_acknowledged_verdict(stopped_bank, client, monkeypatch):
    servers, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: servers.append(popen(*a, **k)) or servers[-1]
    )
    answered, stop_event = threading.Semaphore(0), threading.Event()

    def send_requests(name):
        verdicts = []
        try:
            while not stop_event.is_set():
                verdicts.append(client.decide(make_request(f"{name}-{len(verdicts)}")))
                answered.release()
        finally:
            answered.release(1000)
        return verdicts

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(send_requests, name) for name in "abc"]
        for _ in range(2):
            for _ in range(40):
                answered.acquire()
            servers[-1].kill()
            servers[-1].wait()
            while answered.acquire(blocking=False):
                pass
        stop_event.set()
        verdicts = [verdict for future in futures for verdict in future.result()]
    permits = {
        row.request_id: row.seq for row in client.timeline("verdict:PERMIT", limit=1000).rows
    }
    assert permits == {v.request_id: v.seq if v.permitted else v.first_receipt for v in verdicts}
    assert len(servers) == 3
    assert client.verify().state == "verified"


def test_stop_releases_files_and_next_call_restarts_server(stopped_bank, client):
    assert client.decide(make_request(1)).permitted
    with Workspace.open(stopped_bank.directory, embed=True) as workspace:
        assert isinstance(workspace.transport, UnixSocketTransport)
    assert stop_server(stopped_bank.directory)
    WorkspaceLock.try_acquire(stopped_bank.directory).close()
    assert not (stopped_bank.directory / "ledger.duckdb.wal").exists()
    assert not stop_server(stopped_bank.directory)
    assert verify_workspace(stopped_bank.directory).views.state == "verified"
    assert launch.try_connect(stopped_bank.directory) is None
    assert client.decide(make_request(1)).reason == "REPLAYED_REQUEST"


def test_embedding_client_continues_after_stop(stopped_bank):
    with Workspace.open(
        stopped_bank.directory, token=stopped_bank.tokens[REFUND_AGENT], embed=True
    ) as workspace:
        assert workspace.decide(make_request(1)).permitted
        assert stop_server(stopped_bank.directory)
        assert workspace.decide(make_request(2)).permitted
    with pytest.raises(Unavailable):
        workspace.status()


def run_in_fork(target):
    child = multiprocessing.get_context("fork").Process(target=target)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")
def test_forked_worker_and_parent_get_own_verdicts(client):
    def send_and_exit():
        HTTPConnection.getresponse = lambda _: os._exit(0)
        client.decide(make_request("child"))

    assert client.decide(make_request("before")).permitted
    run_in_fork(send_and_exit)
    verdict = client.decide(make_request("parent") | {"amount_cents": 60_000})
    assert (verdict.request_id, verdict.decision) == ("parent", "DENY")


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")
def test_fork_of_embedding_process_becomes_client(stopped_bank):
    with Workspace.open(
        stopped_bank.directory, token=stopped_bank.tokens[REFUND_AGENT], embed=True
    ) as workspace:
        workspace.checked_status()
        run_in_fork(lambda: workspace.decide(make_request(1)))
        assert workspace.decide(make_request(1)).reason == "REPLAYED_REQUEST"
