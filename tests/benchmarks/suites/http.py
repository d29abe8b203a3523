"""64 HTTP clients, each with one request in flight, while a console scrubs; and HTTPS consoles.

The peer is Microsoft's Agent Governance Toolkit, in process. It logs with an HMAC and no fsync,
which is less work than a signed, durable commit. Clients, console and server share the machine.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import httptools
import uvloop

from attestory import Workspace
from attestory.paths import get_workspace_key_path
from tests.benchmarks import console
from tests.benchmarks.harness import (
    ATTESTORY,
    LARGE_ENTRY_COUNT,
    SHARED,
    Measurement,
    compute_percentile,
    measure_median_seconds,
    run_command,
)
from tests.benchmarks.suites.decisions import create_bank_with_cases, take_requests
from tests.server.loopback_server import create_certificate

CLIENT_COUNT, REQUEST_COUNT = 64, 30_000
KEYS_PER_SECOND = 10


def measure_toolkit_rate():
    """Return the toolkit's decisions per second, best of three.

    It is installed once, in a separate virtual environment.
    """
    directory = Path(
        os.environ.get("BENCH_TOOLKIT")
        or f"{tempfile.gettempdir()}/attestory-toolkit-{os.getuid()}"
    )
    if not (directory / "bin/python").exists():
        subprocess.check_call([sys.executable, "-m", "venv", directory])
    install = [directory / "bin/pip", "install", "agent-governance-toolkit-core"]
    subprocess.run(install, check=True, capture_output=True)
    argv = [directory / "bin/python", "-W", "ignore", SHARED / "baseline/toolkit.py", "5000"]
    return max(5000 / json.loads(subprocess.check_output(argv))["decide"] for _ in range(3))


@contextmanager
def run_server(directory, *options):
    argv = [ATTESTORY, "serve", "-w", directory, "--listen", "127.0.0.1:0", "--json", *options]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


class Client(asyncio.Protocol):
    """A minimal HTTP client, so that server time dominates the measurement."""

    def __init__(self, messages, latencies, statuses):
        self.messages, self.latencies, self.statuses = messages, latencies, statuses
        self.parser, self.done = httptools.HttpResponseParser(self), asyncio.Future()

    def connection_made(self, transport):
        self.transport = transport
        self.send_next_request()

    def send_next_request(self):
        self.start = time.perf_counter()
        if message := next(self.messages, None):
            self.transport.write(message)
        else:
            self.transport.close()

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_message_complete(self):
        self.latencies.append(time.perf_counter() - self.start)
        self.statuses[self.parser.get_status_code()] += 1
        self.send_next_request()

    def connection_lost(self, error):
        self.done.set_result(None)


def run_load_test(url, token, requests):
    """Return decisions per second and the 99th percentile latency."""
    head = f"POST /v1/actions HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n"
    bodies = map(json.dumps, take_requests(requests, REQUEST_COUNT))
    messages = iter([f"{head}content-length: {len(b)}\r\n\r\n{b}".encode() for b in bodies])
    latencies, statuses, port = [], Counter(), int(url.rpartition(":")[2])

    async def run_client():
        connect = asyncio.get_running_loop().create_connection
        _, protocol = await connect(
            lambda: Client(messages, latencies, statuses), "127.0.0.1", port
        )
        await protocol.done

    async def run_all_clients():
        await asyncio.gather(*(run_client() for _ in range(CLIENT_COUNT)))

    start = time.perf_counter()
    uvloop.run(run_all_clients())
    elapsed = time.perf_counter() - start
    assert len(latencies) == REQUEST_COUNT and set(statuses) == {200, 403, 409}, statuses
    assert statuses[200] > 0.8 * REQUEST_COUNT, statuses
    return REQUEST_COUNT / elapsed, compute_percentile(latencies, 0.99)


@contextmanager
def scrub_console(url, key):
    terminal, done = console.Terminal("-w", url, "--key", key), threading.Event()

    def send_keys():
        for character in cycle("h" * 50 + "l" * 40):
            if done.wait(1 / KEYS_PER_SECOND):
                return
            os.write(terminal._master_fd, character.encode())
            while terminal._read_output(0):
                pass

    thread = threading.Thread(target=send_keys)
    try:
        terminal.wait_for("▸ ")
        terminal.time_keypress("2", r"▸ +\d+ ")
        thread.start()
        yield
    finally:
        done.set()
        if thread.is_alive():
            thread.join()
        terminal.close()


def measure_decisions(bench):
    toolkit_rate = measure_toolkit_rate()
    yield Measurement("the toolkit, in process, with no fsync", toolkit_rate, "/s")
    directory, token, requests = create_bank_with_cases(bench, "http")
    with run_server(directory) as url:
        with Workspace.open(url, token=token) as agent:
            single_seconds = measure_median_seconds(lambda: agent.decide(next(requests)), 200)
        yield Measurement(
            "one at a time, from Python, its proof checked", single_seconds * 1e3, "ms"
        )
        without_console = run_load_test(url, token, requests)
        with scrub_console(url, bench.directory / "keys/h-root"):
            with_console = run_load_test(url, token, requests)
    for name, (rate, p99) in {"": without_console, " while a console scrubs": with_console}.items():
        yield Measurement(
            f"{CLIENT_COUNT} clients{name}",
            rate / toolkit_rate,
            "×",
            at_least=1,
            note=f"{rate:,.0f}/s",
        )
        yield Measurement("  p99", p99 * 1e3, "ms", at_most=50)


def measure_https_console(bench):
    directory, (cert, private_key) = (
        bench.get_demo(LARGE_ENTRY_COUNT),
        create_certificate(bench.directory),
    )
    key = get_workspace_key_path(directory)
    with run_server(directory, "--tls-cert", cert, "--tls-key", private_key) as url:
        run_command("connect", url, "--ca", cert, "--key", key)
        local, remote = console.measure_console(directory, key), console.measure_console(url, key)
    for name, value in remote.items():
        note = f"{local[name] * 1e3:.0f} ms on the socket"
        yield Measurement(
            f"console over HTTPS at {LARGE_ENTRY_COUNT:,}: {name}", value * 1e3, "ms", note=note
        )


def run_suite(bench):
    yield from measure_decisions(bench)
    yield from measure_https_console(bench)
