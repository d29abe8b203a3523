"""Verifying, explaining, the console and a cold start, on the demo scaled up."""

import random
import re
import time
from contextlib import closing
from pathlib import Path

from attestory import Workspace
from attestory.authority.agents import RotateToken, generate_token, hash_token
from attestory.client.discovery import stop_server
from attestory.client.launch import connect_or_start
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.ledger.merkle_tree import MerkleTree, hash_leaves
from attestory.paths import get_workspace_key_path
from attestory.storage.database import Database
from attestory.storage.duckdb_log import LogStore
from tests.benchmarks import console
from tests.benchmarks.harness import (
    LARGE_ENTRY_COUNT,
    Measurement,
    measure_median_seconds,
    measure_seconds,
    run_command,
)


def run_suite(bench):
    large = bench.get_demo(LARGE_ENTRY_COUNT)
    yield from measure_cold_start(large, f"at {LARGE_ENTRY_COUNT:,}")
    yield from measure_verification(bench, large)
    yield from measure_explain(bench, large)
    yield from measure_console_scaling(bench, large)


def get_peak_megabytes(directory):
    """Return the peak resident memory of the workspace's server. Linux only."""
    with connect_or_start(directory):
        for status in Path("/proc").glob("[0-9]*/status"):
            try:
                if (
                    f"attestory.server.main\0{directory}\0"
                    in status.with_name("cmdline").read_text()
                ):
                    return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) / 1024
            except OSError:
                continue
    raise LookupError("the server is not running")


def measure_cold_start(directory, size):
    stop_server(directory)
    start = time.perf_counter()
    with Workspace.open(directory) as workspace:
        assert workspace.timeline(limit=40).rows
        assert workspace.queue(limit=40).holds
        yield Measurement(f"cold server {size}: reads", time.perf_counter() - start, "s", at_most=2)
        workspace.submit(RotateToken(REFUND_AGENT, hash_token(generate_token())))
        yield Measurement("  writes", time.perf_counter() - start, "s", at_most=8)
        status = workspace.status()
        while status.report.views.state == "unverified":
            workspace.await_change(status.version)
            status = workspace.status()
        yield Measurement(
            "  peak memory, its check of the views included",
            get_peak_megabytes(directory),
            "MB",
            at_most=600,
        )


def measure_hashing(directory):
    """Seconds to fetch the entries and hash their tree, with nothing parsed or checked."""
    stop_server(directory)
    with closing(Database(directory)) as database:
        (store := LogStore(database)).open_file(writable=False)

        def build_tree():
            chunks = store.scan_lines(0, store.read_contents().end)
            MerkleTree().extend(
                [b"".join(hash_leaves(line for _, line in chunk)) for chunk in chunks]
            )

        return measure_median_seconds(build_tree, 3)


def measure_verification(bench, directory):
    hashing_seconds = measure_hashing(directory)
    ratio = bench.baseline["verify"] * LARGE_ENTRY_COUNT / hashing_seconds
    yield Measurement(
        "hashing alone, against the baseline", ratio, "×", note=f"{hashing_seconds:.2f} s"
    )
    for options, goal in ((["--no-views"], 25), ([], 15)):
        elapsed = measure_median_seconds(
            lambda options=options: run_command("verify", "-w", directory, *options), 3
        )
        ratio = bench.baseline["verify"] * LARGE_ENTRY_COUNT / elapsed
        label = " ".join(["verify", *options])
        yield Measurement(
            f"`{label}` at {LARGE_ENTRY_COUNT:,}, against the baseline",
            ratio,
            "×",
            at_least=goal,
            note=f"{elapsed:.2f} s",
        )


def measure_baseline_explain(reference):
    keys = reference.Ed25519PrivateKey.generate(), reference.Ed25519PrivateKey.generate()
    dataset = reference.project(reference.decide_all(10_000, *keys))
    list(dataset.query("ASK {}"))
    return measure_seconds(lambda: list(dataset.query(reference.TRAIL % ("<urn:act:0>", ""))))


def measure_explain_seconds(directory):
    rng = random.Random(5)
    with Workspace.open(directory) as workspace:
        workspace.verify()  # so that the server has nothing left to check meanwhile
        total = workspace.timeline("type:decision", limit=0).total
        pages = (
            workspace.timeline("type:decision", offset=rng.randrange(total), limit=1)
            for _ in range(41)
        )
        ids = iter([page.rows[0].request_id for page in pages])
        return measure_median_seconds(lambda: workspace.explain(next(ids)), 41)


def measure_explain(bench, large):
    actual_seconds, baseline_seconds = (
        measure_explain_seconds(bench.get_demo(10_000)),
        measure_baseline_explain(bench.reference),
    )
    note = f"{actual_seconds * 1e3:.1f} ms against {baseline_seconds * 1e3:,.0f} ms"
    yield Measurement(
        "explain at 10,000, against the baseline",
        baseline_seconds / actual_seconds,
        "×",
        at_least=50,
        note=note,
    )
    yield Measurement(
        f"explain at {LARGE_ENTRY_COUNT:,}", measure_explain_seconds(large) * 1e3, "ms", at_most=25
    )


def measure_console_scaling(bench, large):
    small = bench.get_demo(1000)
    run_command("status", "-w", small)
    small_seconds, large_seconds = (
        console.measure_console(directory, get_workspace_key_path(directory))
        for directory in (small, large)
    )
    goals = {"first rows": 1000, "slider step p95": 50, "page p95": 50}
    for name, value in large_seconds.items():
        note = f"{small_seconds[name] * 1e3:.0f} ms at 1,000"
        yield Measurement(
            f"console at {LARGE_ENTRY_COUNT:,}: {name}",
            value * 1e3,
            "ms",
            at_most=goals.get(name),
            note=note,
        )
    growth = large_seconds["first rows"] / small_seconds["first rows"]
    yield Measurement("  first rows, against 1,000 entries", growth, "×", at_most=1.5)
