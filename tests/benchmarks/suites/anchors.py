"""Anchor, back up and recover the scaled demo, and compare each with verifying it."""

import shutil

from attestory.paths import get_workspace_key_path
from attestory.verification.tampering import tamper_with_log
from tests.benchmarks.harness import LARGE_ENTRY_COUNT, Measurement, measure_seconds, run_command


def run_suite(bench):
    demo, backup = bench.get_demo(LARGE_ENTRY_COUNT), bench.directory / "backup"
    copy, anchor_directory = bench.allocate_workspace("recovered"), bench.directory / "shelf"

    def measure_command(label, *arguments, **options):
        elapsed = measure_seconds(lambda: run_command(*arguments, **options))
        return Measurement(
            f"{label}, {LARGE_ENTRY_COUNT:,} entries",
            elapsed,
            "s",
            note=f"{elapsed / verify_seconds:.1f}× verify",
        )

    run_command("stop", "-w", demo)
    verify_seconds = measure_seconds(lambda: run_command("verify", "--no-views", "-w", demo))
    yield measure_command("backup, with its check", "backup", backup, "-w", demo)
    yield measure_command("restore", "restore", backup, copy, codes=(4,))
    with tamper_with_log(copy) as forgery:
        forgery.delete_lines(LARGE_ENTRY_COUNT // 2)
    yield measure_command(
        "recover one lost entry", "recover", "--from", backup, "-w", copy, codes=(4,)
    )
    workspace_options = "-w", demo, "--key", get_workspace_key_path(demo)
    yield measure_command(
        "first publication with entries",
        "anchor",
        "add",
        anchor_directory,
        "--entries",
        *workspace_options,
    )
    yield measure_command("a later publication", "anchor", "publish", *workspace_options)
    run_command("anchor", "remove", "shelf", *workspace_options)
    for directory in (backup, anchor_directory):
        shutil.rmtree(directory)
