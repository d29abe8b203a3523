"""Shared benchmark code: measurements, timing, the baseline and workspace setup."""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from attestory.client.discovery import stop_server
from attestory.fixtures.demo import build_demo

SHARED = Path(__file__).resolve().parents[3] / "shared"
ATTESTORY = str(Path(sys.executable).with_name("attestory"))
LARGE_ENTRY_COUNT = int(os.environ.get("BENCH_ENTRIES", 1_000_000))


class Measurement(NamedTuple):
    label: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    def __str__(self):
        goal = ""
        if self.at_least is not None:
            goal = f"{'met' if self.value >= self.at_least else 'MISSED'} ≥ {self.at_least:,}"
        elif self.at_most is not None:
            goal = f"{'met' if self.value <= self.at_most else 'MISSED'} ≤ {self.at_most:,}"
        digits = 0 if self.value >= 100 else 1 if self.value >= 10 else 2
        return f"  {self.label:<58}{self.value:>9,.{digits}f} {self.unit:<4} {goal:<16}{self.note}"


def measure_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_median_seconds(function, repeat_count):
    return statistics.median(measure_seconds(function) for _ in range(repeat_count))


def compute_percentile(samples, fraction):
    return sorted(samples)[int(len(samples) * fraction)]


def run_command(*arguments, codes=(0,), **options):
    process = subprocess.run([ATTESTORY, *map(str, arguments)], capture_output=True, **options)
    assert process.returncode in codes, process.stderr.decode()
    return process.stdout


class Bench(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory

    def allocate_workspace(self, name):
        """Return a workspace path, and stop its server when the benchmark exits."""
        self.callback(stop_server, self.directory / name)
        return self.directory / name

    def get_demo(self, entries):
        """Return the cached demo with `entries` entries.

        A large one is built in a subprocess to limit this process's memory.
        """
        directory = self.directory / f"demo-{entries}"
        if not directory.exists():
            if entries < 50_000:
                build_demo(self.allocate_workspace(directory.name), entries=entries)
            else:
                run_command(
                    "demo",
                    self.allocate_workspace(directory.name),
                    "--entries",
                    entries,
                    "--no-console",
                )
        return directory

    @cached_property
    def reference(self):
        spec = importlib.util.spec_from_file_location("reference", SHARED / "baseline/reference.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    @cached_property
    def baseline(self):
        """The reference design's seconds per entry for `decide` and `verify`, best of three."""
        run = [sys.executable, SHARED / "baseline/reference.py", "10000", "--no-graph"]
        runs = [json.loads(subprocess.check_output(run)) for _ in range(3)]
        return {
            operation: min(run[operation] for run in runs) / 10_000
            for operation in ("decide", "verify")
        }
