"""Under injected faults, every returned verdict keeps its receipt and the ledger verifies."""

import json
import random
import resource
import shutil
import socket
import subprocess
import threading
from collections import Counter
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from attestory.client import launch
from attestory.client.discovery import stop_server
from attestory.client.export import export_ledger
from attestory.fixtures.scenario import load_example
from tests.conftest import require_dependency
from tests.faults.harness import SEED, get_round_range, make_request
from tests.faults.relay import Relay


def test_sigkill_under_load_loses_no_verdict(trial):
    sleeper = threading.Event()
    with trial.generate_load():
        for _ in get_round_range(4, 200):
            trial.wait_for_responses(trial.random.randint(4, 12))
            if trial.random.random() < 0.3:
                trial.open_client().timeline(limit=1)  # so that the views are being written too
            sleeper.wait(trial.random.random() * 0.01)
            trial.kill_server()
    trial.audit_ledger()


def test_sigkill_during_recovery_or_shutdown_loses_no_verdict(trial):
    client, sleeper = trial.open_client(), threading.Event()
    for round_index in get_round_range(2, 40):
        assert trial.send_requests(client, [make_request(f"{round_index}-{n}") for n in range(500)])
        if round_index % 2:
            trial.kill_server()
            launch.connect_or_start(trial.directory).close()
        else:
            trial.get_server().terminate()
        sleeper.wait(trial.random.random() * (0.6 if round_index % 2 else 0.2))
        trial.kill_server()
    trial.audit_ledger()


def test_full_disk_loses_no_verdict(trial):
    unlimited = resource.RLIM_INFINITY
    with trial.generate_load():
        for _ in get_round_range(2, 30):
            trial.wait_for_responses(5)
            server = trial.get_server()
            sizes = [file.stat().st_size for file in trial.directory.glob("ledger.duckdb*")]
            size_limit = trial.random.choice(sizes) + trial.random.randrange(100_000)
            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (size_limit, unlimited))
            trial.wait_for_responses(6, verdicts=False)
            assert trial.open_client().timeline(limit=1).rows
            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        trial.wait_for_responses(5)
    assert server.poll() is None
    trial.audit_ledger()


@pytest.fixture(scope="session")
def fault_library(tmp_path_factory):
    require_dependency(shutil.which("cc"), "a C compiler")
    library, source = tmp_path_factory.mktemp("failing") / "failing.so", "failing.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name(source)], check=True
    )
    return library


@pytest.mark.parametrize("fault_type", ["write", "torn", "fsync"])
def test_write_and_fsync_failures_lose_no_verdict(trial, fault_library, fault_type):
    switch, failures = trial.root / "switch", trial.root / "failures"
    trial.environment = {
        "LD_PRELOAD": str(fault_library),
        "FAULT_FOLDER": str(trial.root),
        "FAULT_SWITCH": str(switch),
        "FAULT_LOG": str(failures),
        "FAULT_SEED": str(SEED),
    }
    with trial.generate_load():
        for round_index in get_round_range(2, 40):
            trial.wait_for_responses(5)
            switch.symlink_to(f"{fault_type}:{trial.random.choice((1, 2, 3, 7))}")
            trial.wait_for_responses(trial.random.randint(3, 9), verdicts=False)
            if round_index % 2:  # stopping flushes the WAL and the views
                stop_server(trial.directory)
            switch.unlink()
        trial.wait_for_responses(5)
    print(Counter(Path(path).name for path in failures.read_text().splitlines()))
    assert "ledger.duckdb" in failures.read_text()
    trial.audit_ledger()


def test_dropped_connections_lose_no_verdict(trial, monkeypatch):
    connect, drop_counts = launch.connect_or_start, Counter()

    def choose_cutoff(data, is_outbound):
        if trial.random.random() > 0.1:
            return None
        drop_counts[is_outbound] += 1
        return trial.random.randint(0, len(data))

    with closing(Relay(lambda: connect(trial.directory))) as relay, monkeypatch.context() as patch:
        relay.get_cutoff, relay_address = choose_cutoff, ("127.0.0.1", relay.port)
        patch.setattr(launch, "connect_or_start", lambda _: socket.create_connection(relay_address))
        with trial.generate_load():
            trial.wait_for_responses(len(get_round_range(100, 3000)))
    assert drop_counts[True] and drop_counts[False]
    trial.audit_ledger()


def test_clock_steps_preserve_expiry_and_log_order(bank, tmp_path):
    """An expired mandate stays expired, and the log's time never decreases."""
    rng, latest, reasons = random.Random(SEED), bank.now, Counter()
    expiry = bank.now + timedelta(minutes=10)
    mandate = load_example("mandate", id="brief", expires_at=expiry.isoformat())
    bank.as_person("h-alex").issue_mandate(mandate)
    for step in get_round_range(120, 3000):
        bank.now = latest + timedelta(seconds=rng.choice((-3600, -61, -59, -1, 30, 45)))
        latest = max(latest, bank.now)
        reason = bank.request_refund(mandate_id="brief", amount_cents=1).reason
        if latest - bank.now > timedelta(minutes=1):
            assert reason == "CLOCK_BEHIND"
        else:
            assert (reason == "MANDATE_OUTSIDE_VALIDITY") == (latest >= expiry)
        reasons[reason] += 1
        if step % 50 == 49:
            bank.close()
            bank.open()
    assert len(reasons) == 3
    export_ledger(bank.owner, tmp_path / "export")
    lines = (tmp_path / "export/entries.jsonl").read_bytes().splitlines()
    times = [json.loads(line)["at"] for line in lines]
    assert times == sorted(times)
    assert bank.owner.verify().state == "verified"
