"""Hook process latency, and the MCP wrapper's overhead per call."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

from mcp import Client, StdioServerParameters

from tests.benchmarks.harness import Measurement, measure_median_seconds, run_command
from tests.benchmarks.suites.http import run_server
from tests.server.loopback_server import create_certificate

SERVER = [sys.executable, str(Path(__file__).parents[2] / "integrations" / "notes_server.py")]
SOURCE = Path(json.decoder.__file__).read_text()
LARGE_TEXT = (SOURCE * 100)[:500_000]
CALLS = {
    "a read": ("Read", {"file_path": "README.md"}),
    "a shell command": ("Bash", {"command": "git status && pytest -q tests 2>&1 | tail -20"}),
    "a 500 kB write": ("Write", {"file_path": "a.py", "content": LARGE_TEXT}),
}


def run_suite(bench):
    home, workspace_directory = bench.directory / "agents-home", bench.allocate_workspace("agents")
    env = os.environ | {"HOME": str(home), "CLAUDE_CONFIG_DIR": str(home)}
    options = {"env": env, "cwd": bench.directory, "stdin": subprocess.DEVNULL}
    run_command("hook", "install", "-w", workspace_directory, **options)
    hooks = json.loads((home / "settings.json").read_text())["hooks"]
    yield from _measure_hook(hooks, workspace_directory)
    output = run_command(
        "mcp", "install", "-w", workspace_directory, "--name", "notes", "--", *SERVER, **options
    )
    wrapped = StdioServerParameters(**json.loads(output)["mcpServers"]["notes"])
    direct = StdioServerParameters(command=SERVER[0], args=SERVER[1:])
    for size, text, repeat_count, goal in (
        ("a call", "hello", 300, 10),
        ("500 kB", LARGE_TEXT, 20, None),
    ):
        direct_time, wrapped_time = asyncio.run(
            _measure_call_seconds([direct, wrapped], text, repeat_count)
        )
        note = f"{wrapped_time / direct_time:.1f}× the bare server's {direct_time * 1000:.1f} ms"
        yield Measurement(
            f"MCP wrapper adds, {size}", (wrapped_time - direct_time) * 1000, "ms", None, goal, note
        )


def _measure_hook(hooks, workspace_directory):
    startup_seconds = measure_median_seconds(lambda: subprocess.run([sys.executable, "-c", ""]), 20)

    def measure_event(label, event, tool, arguments, target=workspace_directory):
        ids, line = count(), hooks[event][0]["hooks"][0]["command"]
        assert f" {workspace_directory} " in line, line
        line = line.replace(f" {workspace_directory} ", f" {target} ")
        payload = {"hook_event_name": event, "tool_name": tool, "tool_input": arguments}

        def run_hook():
            text = json.dumps(payload | {"tool_use_id": f"{tool}-{next(ids)}"}).encode()
            subprocess.run(line, shell=True, input=text, cwd=workspace_directory.parent, check=True)

        elapsed = measure_median_seconds(run_hook, 20)
        note = f"{elapsed / startup_seconds:.1f}× an empty Python process"
        return Measurement(
            f"hook, whole process, {label}", elapsed * 1000, "ms", at_most=100, note=note
        )

    for label, call in CALLS.items():
        yield measure_event(label, "PreToolUse", *call)
    yield measure_event("an outcome", "PostToolUse", *CALLS["a read"])
    cert, private_key = create_certificate(workspace_directory.parent)
    with run_server(workspace_directory, "--tls-cert", cert, "--tls-key", private_key) as url:
        run_command("connect", url, "--ca", cert)
        yield measure_event("over HTTPS", "PreToolUse", "Glob", {"pattern": "*.py"}, url)


async def _measure_call_seconds(servers, text, repeat_count):
    """Return each server's median call time. Calls alternate so that load affects both equally."""
    async with Client(servers[0]) as first_client, Client(servers[1]) as second_client:
        samples = [], []
        for _ in range(repeat_count):
            for client, durations in zip((first_client, second_client), samples, strict=True):
                start = time.perf_counter()
                result = await client.call_tool("measure", {"text": text})
                durations.append(time.perf_counter() - start)
                assert not result.is_error, result
    return [statistics.median(durations) for durations in samples]
