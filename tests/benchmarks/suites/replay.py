"""Replay throughput relative to deciding the same requests, and bundle creation time."""

from attestory import Workspace
from attestory.bundles.verification import verify_bundle
from attestory.fixtures.scenario import BANK_DIRECTORY
from tests.benchmarks.harness import (
    LARGE_ENTRY_COUNT,
    Measurement,
    measure_median_seconds,
    measure_seconds,
    run_command,
)
from tests.benchmarks.suites.decisions import (
    BULK_REQUEST_COUNT,
    create_bank_with_cases,
    take_requests,
)


def run_suite(bench):
    directory, token, requests = create_bank_with_cases(bench, "replay")
    batch = take_requests(requests, min(BULK_REQUEST_COUNT, LARGE_ENTRY_COUNT))
    with Workspace.open(directory, token=token) as workspace:
        assert workspace.replay().decisions == 0
        decide_seconds = measure_seconds(lambda: list(workspace.decide_all(batch)))
        report = workspace.replay()
        assert (report.decisions, report.differing) == (len(batch), 0)

        def measure_ratio(label, replay, **goal):
            elapsed = measure_median_seconds(replay, 3)
            return Measurement(
                label, decide_seconds / elapsed, "×", note=f"{len(batch) / elapsed:,.0f}/s", **goal
            )

        yield Measurement("deciding in bulk", len(batch) / decide_seconds, "/s")
        yield measure_ratio("replay, against deciding", workspace.replay, at_least=1)
        yield measure_ratio(
            "  with a draft policy", lambda: workspace.replay(policy=BANK_DIRECTORY / "policy.yaml")
        )
        yield measure_ratio(
            "  through `replay`, start-up included", lambda: run_command("replay", "-w", directory)
        )

        bundle, key = bench.directory / "bundle", workspace.status().log_key
        elapsed = measure_seconds(lambda: workspace.bundle(bundle, "seq:1000..1999"))
        yield Measurement("a bundle of 1,000 verdicts", elapsed, "s")
        reports = []
        elapsed = measure_seconds(lambda: reports.append(verify_bundle(bundle, log_keys=[key])))
        assert reports[0].state == "verified"
        yield Measurement("  verifying it", elapsed, "s")
