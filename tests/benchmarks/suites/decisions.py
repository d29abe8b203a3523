"""Durable decisions on the bank example, through a server that is already running."""

import json
import os
import random
import statistics
from collections import Counter
from itertools import count

import duckdb

from attestory import Workspace
from attestory.fixtures.demo.bank import build_case_record
from attestory.fixtures.scenario import REFUND_AGENT, Scenario, load_example
from attestory.policy.record_files import build_record_acts
from tests.benchmarks.harness import (
    Measurement,
    measure_median_seconds,
    measure_seconds,
    run_command,
)

BULK_REQUEST_COUNT = 100_000
CASE_COUNT = 20_000


def create_bank_with_cases(bench, name):
    """Return the workspace directory, the agent's token and an infinite request iterator."""
    directory = bench.allocate_workspace(name)
    with Scenario.bank(directory, bench.directory / "keys") as bank:
        rows = [
            ("case", f"case-{n}", build_case_record(f"cust-{n}", 2_000_000))
            for n in range(CASE_COUNT)
        ]
        for act in build_record_acts(rows):
            bank.owner.submit(act)
    return directory, bank.tokens[REFUND_AGENT], generate_requests()


def generate_requests():
    """About 89% are permitted, 2% held, and the rest denied at four different checks."""
    rng, request = random.Random(1), load_example("request")
    faults = [{"currency": "EUR"}, {"customer_id": "x"}, {"amount_cents": 60_000}, {"purpose": "x"}]
    for n in count():
        number, sample = rng.randrange(CASE_COUNT), rng.random()
        yield request | {
            "request_id": f"{rng.getrandbits(96):024x}-{n}",
            "case_id": f"case-{number}",
            "customer_id": f"cust-{number}",
            "amount_cents": rng.randint(100, 46_000),
            **(rng.choice(faults) if sample < 0.09 else {}),
        }


def take_requests(requests, request_count):
    return [next(requests) for _ in range(request_count)]


def measure_raw_commit(directory):
    with duckdb.connect(directory / "bare.duckdb") as database:
        database.execute("CREATE OR REPLACE TABLE entries (seq BIGINT, line VARCHAR)")
        insert = "INSERT INTO entries VALUES (?, ?)"
        return measure_median_seconds(lambda: database.execute(insert, [1, "x" * 1000]), 400)


def run_suite(bench):
    directory, token, requests = create_bank_with_cases(bench, "decisions")
    baseline = bench.baseline["decide"]
    yield Measurement("baseline, in memory", 1 / baseline, "/s")

    def make_ratio(label, elapsed, **goal):
        return Measurement(
            label,
            baseline * BULK_REQUEST_COUNT / elapsed,
            "×",
            note=f"{BULK_REQUEST_COUNT / elapsed:,.0f}/s",
            **goal,
        )

    with Workspace.open(directory, token=token) as workspace:
        assert workspace.decide(next(requests)).seq
        # Alternate the two, so that disk and machine load affect both equally.
        rounds = [
            (
                measure_median_seconds(lambda: workspace.decide(next(requests)), 400),
                measure_raw_commit(bench.directory),
            )
            for _ in range(7)
        ]
        single_seconds, raw_commit_seconds = map(statistics.median, zip(*rounds, strict=True))
        note = f"{single_seconds * 1e3:.2f} ms against {raw_commit_seconds * 1e3:.2f} ms"
        yield Measurement(
            "one at a time, against a bare commit",
            single_seconds / raw_commit_seconds,
            "×",
            at_most=4,
            note=note,
        )

        decide_seconds, with_views_seconds, verdicts = [], [], Counter()
        for _ in range(3):
            batch = take_requests(requests, BULK_REQUEST_COUNT)
            decisions = (verdict.decision for verdict in workspace.decide_all(batch))
            decide_seconds.append(measure_seconds(lambda: verdicts.update(decisions)))  # noqa: B023
            with_views_seconds.append(
                decide_seconds[-1] + measure_seconds(lambda: workspace.timeline("verdict:hold"))
            )
        assert verdicts["PERMIT"] > 2.4 * BULK_REQUEST_COUNT, verdicts
        assert verdicts["HOLD"] and verdicts["DENY"], verdicts
        yield make_ratio("in bulk, through the API", statistics.median(decide_seconds), at_least=2)
        yield make_ratio("  with the views caught up", statistics.median(with_views_seconds))

    file = bench.directory / "requests.jsonl"
    file.write_text(
        "".join(
            f"{json.dumps(request)}\n" for request in take_requests(requests, BULK_REQUEST_COUNT)
        )
    )
    outputs, agent_env = [], os.environ | {"ATTESTORY_TOKEN": token}
    decide = ("decide", file, "--json", "-w", directory)
    elapsed = measure_seconds(
        lambda: outputs.append(run_command(*decide, codes=(3,), env=agent_env))
    )
    assert outputs[0].count(b'"PERMIT"') > 0.8 * BULK_REQUEST_COUNT
    yield make_ratio("in bulk, through `decide`, start-up included", elapsed, at_least=2)
