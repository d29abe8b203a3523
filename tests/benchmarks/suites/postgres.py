"""The log in PostgreSQL, on loopback, against the embedded one."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from attestory import Workspace
from attestory.fixtures.scenario import load_example
from tests.benchmarks.harness import (
    LARGE_ENTRY_COUNT,
    Measurement,
    measure_median_seconds,
    measure_seconds,
    run_command,
)
from tests.benchmarks.suites.decisions import create_bank_with_cases, take_requests
from tests.postgres.cluster import Cluster, execute_sql, find_bin_directory

BULK_REQUEST_COUNT = 50_000


def join_node(bench, first, address, name):
    invitation, directory = bench.directory / f"{name}.invitation", bench.allocate_workspace(name)
    run_command("storage", "invite", invitation, "-w", first)
    return directory, measure_seconds(
        lambda: run_command("storage", "join", invitation, address, "-w", directory)
    )


def measure_bulk_seconds(nodes, requests):
    batches = [take_requests(requests, BULK_REQUEST_COUNT // len(nodes)) for _ in nodes]

    def decide_batch(node, batch):
        assert sum(verdict.permitted for verdict in node.decide_all(batch)) > 0.8 * len(batch)

    with ThreadPoolExecutor(len(nodes)) as pool:
        return measure_seconds(lambda: list(pool.map(decide_batch, nodes, batches)))


def measure_replication_lag(writer, idle, request):
    time.sleep(random.random() / 10)  # random phase of the idle node's polling interval
    seq, start = writer.decide(request).seq, time.perf_counter()
    while (status := idle.status()).size <= seq:
        idle.await_change(status.version, 5)
    return time.perf_counter() - start


def measure_decisions(bench, address):
    embedded_directory, embedded_token, embedded_requests = create_bank_with_cases(
        bench, "embedded"
    )
    directory, token, requests = create_bank_with_cases(bench, "node")
    run_command("storage", "move", address, "-w", directory)
    embedded = bench.enter_context(Workspace.open(embedded_directory, token=embedded_token))
    node = bench.enter_context(Workspace.open(directory, token=token))
    assert embedded.decide(next(embedded_requests)).seq and node.decide(next(requests)).seq

    embedded_seconds = measure_median_seconds(lambda: embedded.decide(next(embedded_requests)), 500)
    postgres_seconds = measure_median_seconds(lambda: node.decide(next(requests)), 500)
    note = f"{postgres_seconds * 1e3:.2f} ms against {embedded_seconds * 1e3:.2f} ms"
    yield Measurement(
        "one at a time, against embedded", postgres_seconds / embedded_seconds, "×", note=note
    )

    def measure_rate(label, nodes, **goal):
        pairs = [
            (
                measure_bulk_seconds([embedded], embedded_requests),
                measure_bulk_seconds(nodes, requests),
            )
            for _ in range(3)
        ]
        embedded_seconds, postgres_seconds = map(statistics.median, zip(*pairs, strict=True))
        note = f"{BULK_REQUEST_COUNT / postgres_seconds:,.0f}/s"
        note += f" against {BULK_REQUEST_COUNT / embedded_seconds:,.0f}/s"
        return Measurement(label, embedded_seconds / postgres_seconds, "×", note=note, **goal)

    yield measure_rate("in bulk, against embedded", [node], at_least=0.5)
    others = [join_node(bench, directory, address, name)[0] for name in ("node-2", "node-3")]
    nodes = [
        node,
        *(
            bench.enter_context(Workspace.open(node_directory, token=token))
            for node_directory in others
        ),
    ]
    assert all(other.decide(next(requests)).seq for other in nodes)
    yield measure_rate("  through three nodes at once, on this one machine", nodes)
    max_lag = max(measure_replication_lag(node, nodes[1], next(requests)) for _ in range(30))
    yield Measurement(
        "an idle node shows another's entry, at worst", max_lag * 1e3, "ms", at_most=500
    )


def measure_catch_up(bench, address):
    first = bench.allocate_workspace("large")
    run_command("demo", first, "--entries", LARGE_ENTRY_COUNT, "--no-console")
    elapsed = measure_seconds(lambda: run_command("storage", "move", address, "-w", first))
    yield Measurement(f"move {LARGE_ENTRY_COUNT:,} entries", elapsed, "s")
    [(size,)] = execute_sql(address, "SELECT pg_total_relation_size('attestory_entries')")
    yield Measurement("  stored in PostgreSQL, for each entry", size / LARGE_ENTRY_COUNT, "B")
    directory, join_seconds = join_node(bench, first, address, "new")
    with Workspace.open(directory, token="nobody's") as node:
        first_verdict_seconds = measure_seconds(lambda: node.decide(load_example("request")))
        status = node.status()
    assert status.trust == "verified" and status.size > LARGE_ENTRY_COUNT
    note = f"join {join_seconds:.1f} s, first verdict {first_verdict_seconds:.1f} s"
    yield Measurement(
        "a new node catches up", join_seconds + first_verdict_seconds, "s", at_most=60, note=note
    )


def run_suite(bench):
    if not find_bin_directory():
        print("  skipped: PostgreSQL is not installed")
        return
    with closing(Cluster.create()) as cluster:
        yield from measure_decisions(bench, cluster.create_schema())
        yield from measure_catch_up(bench, cluster.create_schema())
