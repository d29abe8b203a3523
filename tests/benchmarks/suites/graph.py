"""The audit-trail scan against the baseline's, and every SQL question on the large ledger."""

import json
import subprocess
import sys
from functools import partial

from attestory import Workspace
from attestory.client.discovery import stop_server
from attestory.fixtures.scenario import Scenario, load_example
from tests.benchmarks.harness import (
    LARGE_ENTRY_COUNT,
    SHARED,
    Measurement,
    measure_median_seconds,
    measure_seconds,
    run_command,
)

# The baseline's query. A receipt's graph names the issuer on the action, and not on the mandate.
TRAIL_QUERY = """SELECT * { GRAPH ?g {
  ?act gov:requestedBy ?agent ; gov:underMandate ?m ; gov:hasDecision ?d ; gov:onAuthorityOf ?h .
  ?d gov:outcome ?outcome ; gov:reason ?reason ; gov:usedPolicy ?policy ; gov:documentedBy ?proof
} } ORDER BY ?act"""


def run_suite(bench):
    yield from measure_audit_trail(bench)
    yield from measure_questions(bench.get_demo(LARGE_ENTRY_COUNT))


def measure_baseline_seconds():
    argv = [sys.executable, SHARED / "baseline/reference.py", "10000"]
    durations = json.loads(subprocess.check_output(argv))
    return durations["project"] + durations["scan"]


def create_permit_ledger(bench, count):
    directory = bench.allocate_workspace(f"permits-{count}")
    with Scenario.bank(directory, bench.directory / "graph-keys") as bank:
        requests = (
            load_example("request", request_id=f"r{n}", amount_cents=1) for n in range(count)
        )
        assert all(verdict.permitted for verdict in bank.as_agent().decide_all(requests))
    return directory


def measure_scan(directory, count):
    """Return the query's seconds with a cold projection, then with a warm one."""
    stop_server(directory)
    with Workspace.open(directory) as workspace:
        workspace.checkpoint()  # waits for verification, which the baseline's figure leaves out too

        def query_trail():
            assert len(workspace.sparql(TRAIL_QUERY).rows) == count

        return measure_seconds(query_trail), measure_seconds(query_trail)


def measure_audit_trail(bench):
    small, large = create_permit_ledger(bench, 10_000), create_permit_ledger(bench, 100_000)
    cold, warm = sorted(measure_scan(small, 10_000) for _ in range(3))[1]
    baseline_seconds = measure_baseline_seconds()
    note = f"{cold:.2f} s against {baseline_seconds:.0f} s"
    yield Measurement(
        "audit-trail scan of 10,000, with projection", baseline_seconds / cold, "×", 100, note=note
    )
    yield Measurement("  again, already projected", warm, "s")
    run_cli_query = partial(run_command, "sparql", TRAIL_QUERY, "--json", "-w", small)
    yield Measurement("  again, through the CLI", measure_seconds(run_cli_query), "s")
    large_seconds, _ = sorted(measure_scan(large, 100_000) for _ in range(3))[1]
    note = f"{large_seconds:.1f} s; 10 is linear"
    yield Measurement(
        "  of 100,000, over that of 10,000", large_seconds / cold, "×", at_most=13, note=note
    )
    stop_server(large)


def measure_questions(directory):
    with Workspace.open(directory) as workspace:
        last = workspace.timeline("verdict:permit", limit=1).rows[0]
        parameter_values = {"policy": workspace.policy().id, "request": last.request_id}
        workspace.verify()  # so that the server's own checks are over
        for question in workspace.questions():
            if question.language == "sql":
                values = {
                    name: parameter_values[name]
                    for name in question.parameters
                    if name in parameter_values
                }
                elapsed = measure_median_seconds(
                    partial(workspace.question, question.name, values), 3
                )
                yield Measurement(
                    f"{question.name} at {LARGE_ENTRY_COUNT:,}", elapsed * 1000, "ms", at_most=1000
                )
