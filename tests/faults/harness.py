"""Generate load on real servers during fault injection, then audit the ledger.

`FAULT_TRIALS=full` runs the long version, and `FAULT_SEED` seeds the fault timing.
"""

import json
import os
import random
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count

from attestory.client.discovery import stop_server
from attestory.client.export import export_ledger
from attestory.errors import Unavailable
from attestory.fixtures.demo.bank import build_case_record
from attestory.fixtures.scenario import REFUND_AGENT, Scenario, load_example
from attestory.policy.record_files import build_record_acts
from attestory.workspace import Workspace, verify_workspace

SEED = int(os.environ.get("FAULT_SEED", 1))
TIMEOUT_SECONDS = 120


def get_round_range(quick_count, full_count):
    return range(full_count if os.environ.get("FAULT_TRIALS") == "full" else quick_count)


def make_request(name, mandate="always", cents=1, **changes):
    fields = {"mandate_id": mandate, "amount_cents": cents, "case_id": "ample"}
    return load_example("request", request_id=name, **fields | changes)


class FaultHarness:
    """A bank workspace whose servers are subprocesses that restart on the next call."""

    def __init__(self, root, monkeypatch):
        self.root, self.directory, self.random = root, root / "bank", random.Random(SEED)
        self.received_verdicts, self.refusals = [], []
        self.servers, self.environment = {}, {}
        self._response_condition, self._clients = threading.Condition(), []
        self._response_counts, self._load_futures = Counter(), []
        with Scenario.bank(self.directory, root / "keys", datetime(2020, 1, 1, tzinfo=UTC)) as bank:
            for act in build_record_acts([("case", "ample", build_case_record("cust-9", 10**12))]):
                bank.owner.submit(act)
            bank.as_person("h-alex").issue_mandate(
                load_example("mandate", id="always", not_before=...)
            )
        self.bank, popen = bank, subprocess.Popen

        def record_server(command, **options):
            if "attestory.server.main" not in command:
                return popen(command, **options)
            process = popen(command, **options | {"env": options["env"] | self.environment})
            self.servers[command[command.index("attestory.server.main") + 1]] = process
            return process

        monkeypatch.setattr(subprocess, "Popen", record_server)

    def open_client(self, directory=None, person="h-root"):
        key, token = self.bank.get_key(person), self.bank.tokens[REFUND_AGENT]
        self._clients.append(Workspace.open(directory or self.directory, key=key, token=token))
        return self._clients[-1]

    def get_server(self, directory=None):
        return self.servers[str(directory or self.directory)]

    def kill_server(self, directory=None):
        (server := self.get_server(directory)).kill()
        server.wait()

    def send_requests(self, client, requests, directory=None):
        """Return the verdicts received. An `Unavailable` error is added to `refusals`."""
        verdicts = []
        try:
            verdicts += client.decide_all(requests)
        except Unavailable as error:
            self.refusals.append(str(error))
        with self._response_condition:
            self.received_verdicts += verdicts
            self._response_counts[directory or self.directory, bool(verdicts)] += 1
            self._response_condition.notify_all()
        return verdicts

    @contextmanager
    def generate_load(self, directories=None, requests=None):
        """Agents draw ids from one narrow, moving range, so that many are sent more than once."""
        stop_event, numbers = threading.Event(), count()

        def run_agent(directory, seed):
            client, rng = self.open_client(directory), random.Random(seed)
            try:
                while not stop_event.is_set():
                    size = rng.choice((1, 1, 1, 5, 40))
                    names = [f"r{next(numbers) // 2 + rng.randrange(9)}" for _ in range(size)]
                    batch = [
                        (requests or (lambda n, _: make_request(n)))(name, rng) for name in names
                    ]
                    if not self.send_requests(client, batch, directory):
                        stop_event.wait(0.02)
            finally:
                with self._response_condition:
                    self._response_condition.notify_all()

        agent_directories = directories or [self.directory] * 3
        with ThreadPoolExecutor(len(agent_directories)) as pool:
            self._load_futures = [
                pool.submit(run_agent, location, self.random.random())
                for location in agent_directories
            ]
            try:
                yield
            finally:
                stop_event.set()
                for future in self._load_futures:
                    future.result()

    def wait_for_responses(self, call_count, directory=None, *, verdicts=True):
        """Wait for `call_count` more calls that get verdicts (or none, if `verdicts` is false)."""
        key = directory or self.directory, verdicts
        with self._response_condition:
            target_count = self._response_counts[key] + call_count
            assert self._response_condition.wait_for(
                lambda: (
                    self._response_counts[key] >= target_count
                    or any(load.done() for load in self._load_futures)
                ),
                TIMEOUT_SECONDS,
            ), self.refusals[-3:]
        for load in self._load_futures:
            assert not load.done(), load.result()

    def audit_ledger(self, directory=None):
        """Assert that the ledger verifies and has each returned verdict. Return permits by seq."""
        directory, client = directory or self.directory, self.open_client(directory)
        assert client.decide(make_request(f"afterwards-{len(self._clients)}")).permitted
        report = client.verify()
        assert report.state == "verified", report
        export_ledger(client, exported := self.root / f"export-{len(self._clients)}")
        stop_server(directory)
        assert verify_workspace(directory).state == "verified"
        lines = (exported / "entries.jsonl").read_bytes().splitlines()
        bodies = [json.loads(line)["body"] for line in lines]
        assert self.received_verdicts
        for verdict in self.received_verdicts:
            receipt = bodies[verdict.seq]
            assert (receipt["request_id"], receipt["reason"]) == (
                verdict.request_id,
                verdict.reason,
            )
        assert len({verdict.seq for verdict in self.received_verdicts}) == len(
            self.received_verdicts
        )
        permits = {seq: body for seq, body in enumerate(bodies) if body.get("decision") == "PERMIT"}
        assert len({permit["request_id"] for permit in permits.values()}) == len(permits)
        verdict_count = len(self.received_verdicts)
        print(f"{len(lines)} entries, {verdict_count} verdicts, {len(self.refusals)} refusals")
        return permits

    def close(self):
        for client in self._clients:
            client.close()
        for server in self.servers.values():
            server.kill()
            server.wait()
