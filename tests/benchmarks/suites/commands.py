"""Process latency of each common command, on the demo and on a large one with 100,000 beliefs.

The server is running. Each measurement is a first run, so no earlier result is cached.
"""

import json
import os
import shutil

from attestory import Workspace
from attestory.fixtures.demo.bank import CHAT_AGENT, build_refund_request
from attestory.paths import get_workspace_key_path
from tests.benchmarks import console
from tests.benchmarks.harness import (
    LARGE_ENTRY_COUNT,
    Measurement,
    measure_median_seconds,
    measure_seconds,
    run_command,
)
from tests.benchmarks.suites import memory, reads
from tests.memory.helpers import SALES

READ_COMMANDS = [
    ["status"],
    ["whoami"],
    ["queue"],
    ["log", "-n", "50"],
    ["log", "verdict:deny", "since:30m"],
    ["log", "agent:fraud", "--as-of", "12:03", "-n", "50"],
    ["log", "amount:400..", "currency:USD", "not:verdict:permit", "--counts"],
    ["log", "customer_id:cust-9"],
    ["log", "mortgage fee"],
    ["explain", "req-001"],
    ["explain", "note:acme_signer"],
    ["person", "list"],
    ["agent", "list"],
    ["mandate", "list"],
    ["policy", "show"],
    ["records", "list", "payee"],
    ["recall", "treasury"],
    ["recall", "--kind", "company", "--valid-at", "2026-08-01"],
    ["contradictions"],
    ["gaps"],
    ["alias", "list"],
    ["ask", "What do we know of Globex?"],
    ["questions", "denials-by-reason"],
    ["sparql", "SELECT (COUNT(*) AS ?n) { ?s ?p ?o }", "--filter", "mandate:mandate-420"],
    ["checkpoint"],
    ["prove", "700"],
    ["anchor", "list"],
]


def create_belief_workspace(bench):
    """Return a copy of the large demo with beliefs added, leaving the shared one unchanged."""
    directory, source = bench.allocate_workspace("everywhere"), bench.get_demo(LARGE_ENTRY_COUNT)
    if directory.exists():
        return directory
    run_command("stop", "-w", source)
    shutil.copytree(source, directory)
    key, generator = get_workspace_key_path(source), memory.BatchGenerator()
    with Workspace.open(directory, key=key) as workspace:
        workspace.adopt()
        for _ in range(LARGE_ENTRY_COUNT // 10 // memory.BATCH_SIZE):
            generator.propose_batch(workspace)
    shutil.copy(key, get_workspace_key_path(directory))
    return directory


def measure_commands(directory):
    """Return (arguments, seconds) for each command."""
    with Workspace.open(directory) as workspace:
        agent_env = os.environ | {"ATTESTORY_TOKEN": workspace.rotate_token(CHAT_AGENT)}
        hold = next(row.id for row in workspace.queue().holds if not row.stale)
        workspace.verify()
    request = json.dumps(build_refund_request("timed", "case-95", "cust-208", 1200)).encode()
    runs = [(arguments, {}) for arguments in READ_COMMANDS] + [
        (["decide", "-"], {"env": agent_env, "input": request}),
        (["outcome", "timed", "--status", "succeeded"], {"env": agent_env}),
        (["approve", hold, "--reason", "checked"], {}),
        (["ingest", SALES / "notes.yaml", "--apply"], {"codes": (0, 6)}),
        (["questions", "permits-without-outcome"], {}),  # prints most of the ledger
        (["bundle", "mandate:mandate-420", "-o", f"{directory}-bundle"], {}),
    ]
    return [
        (arguments, measure_seconds(lambda: run_command(*arguments, "-w", directory, **options)))  # noqa: B023
        for arguments, options in runs
    ]


def run_suite(bench):
    yield Measurement(
        "`--help`",
        measure_median_seconds(lambda: run_command("--help"), 9) * 1e3,
        "ms",
        at_most=150,
    )
    large = create_belief_workspace(bench)
    for (arguments, small_seconds), (_, large_seconds) in zip(
        measure_commands(bench.get_demo(1200)), measure_commands(large), strict=True
    ):
        name = " ".join(
            argument for argument in arguments if isinstance(argument, str) and "/" not in argument
        )
        goal = 1000 if arguments in READ_COMMANDS else None
        yield Measurement(
            f"`{name[:54]}`",
            large_seconds * 1e3,
            "ms",
            at_most=goal,
            note=f"{small_seconds * 1e3:.0f} ms small",
        )
    for name, value in console.measure_console(large, get_workspace_key_path(large)).items():
        yield Measurement(f"console: {name}", value * 1e3, "ms")
    yield from reads.measure_cold_start(large, "with the beliefs")
