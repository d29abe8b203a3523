"""`make bench`, or `make bench ONLY="decisions reads"`. Run it on a quiet machine."""

import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.harness import Bench

SUITES = sorted(path.stem for path in Path(__file__).with_name("suites").glob("[a-z]*.py"))


def main():
    selected_suites = sys.argv[1:] or SUITES
    if unknown := set(selected_suites) - set(SUITES):
        sys.exit(f"no suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory(prefix="attestory-bench-") as directory:
        os.environ.update(
            XDG_STATE_HOME=f"{directory}/state", XDG_CONFIG_HOME=f"{directory}/config"
        )
        with Bench(Path(directory)) as bench:
            for suite in selected_suites:
                print(f"\n{suite}")
                for measurement in importlib.import_module(
                    f"tests.benchmarks.suites.{suite}"
                ).run_suite(bench):
                    print(measurement, flush=True)


main()
