"""Publishing the demo to Parquet, which needs no server."""

from tests.benchmarks.harness import LARGE_ENTRY_COUNT, Measurement, measure_seconds, run_command


def run_suite(bench):
    directory, output_directory = bench.get_demo(LARGE_ENTRY_COUNT), bench.directory / "lake"
    run_command("verify", "--no-views", "-w", directory)
    for label in ("to Parquet", "again, with nothing new"):
        elapsed = measure_seconds(
            lambda: run_command("publish", "parquet", output_directory, "-w", directory)
        )
        yield Measurement(f"`publish` {LARGE_ENTRY_COUNT:,} entries {label}", elapsed, "s")
