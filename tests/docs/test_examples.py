"""Run each page's examples under a scratch home."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from attestory.client.discovery import stop_server
from attestory.paths import LEDGER_FILE
from tests.conftest import require_dependency
from tests.docs.pages import PAGES, ROOT, get_runnable_code, parametrize_pages, read_page
from tests.ports import find_free_port

DEMO = ROOT / "docs" / "demo.md"
PAGES_WITH_EXAMPLES = [
    p for p in PAGES if p != DEMO and (get_runnable_code(p, "sh") or get_runnable_code(p, "python"))
]

# The output that each page documents, in order.
EXPECTED_OUTPUT = {
    "README": ["HOLD", "PERMIT", "DENY", "VERIFIED", "refunding"],
    "approver": ["chat-8077", "approved", "rejected", "alias"],
    "auditor": ["h-alex", "mandate-101", "VERIFIED", "UNVERIFIED", "VERIFIED"],
    "governance": ["h-jo", "LARGE_REFUND", "decision.data_residency"],
    "graph": ["h-alex"],
    "http": ["PERMIT"],
    "on-call": ["VERIFIED", "INVALIDATED", "altered", "INVALIDATED", "VERIFIED", "mandate-207"],
    "python": ["refunded 42000", "refunding", "REPLAYED_REQUEST"],
    "questions": ["h-alex"],
}


def run_script(script, home):
    """Run `script` and return stdout. A failing line needs an `exit N` comment."""
    directory = home / "clone"
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copytree(ROOT / "fixtures", directory / "fixtures", dirs_exist_ok=True)
    bin_directory = os.environ.get("TEST_BIN_DIRECTORY") or Path(sys.executable).parent
    path = f"{bin_directory}{os.pathsep}{os.environ['PATH']}"
    error_trap = """set -o pipefail; trap 'echo "failed: exit $? in $BASH_COMMAND" >&2' ERR"""
    try:
        process = subprocess.run(
            ["bash", "-c", f"{error_trap}\n{script}"],
            cwd=directory,
            env={"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "USER": "alex"},
            capture_output=True,
            encoding="utf-8",
            input="",
            timeout=300,
        )
    finally:
        for ledger in home.rglob(LEDGER_FILE):
            stop_server(ledger.parent)
    failures = re.findall(r"failed: exit (\d+) in (.*)", process.stderr)
    expected_failures = re.findall(r"^(.*?) +#.*exit (\d+)$", script, re.MULTILINE)
    assert [(command, code) for code, command in failures] == expected_failures, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def demo_factory(tmp_path_factory):
    """Build the demo once and restore it to the same path, since pins are keyed by path."""
    home, snapshot = tmp_path_factory.mktemp("demo"), tmp_path_factory.mktemp("kept")
    run_script(get_runnable_code(DEMO, "sh"), home)
    shutil.copytree(home, snapshot, dirs_exist_ok=True)

    def restore_demo():
        shutil.rmtree(home)
        return shutil.copytree(snapshot, home)

    return restore_demo


@parametrize_pages(PAGES_WITH_EXAMPLES)
def test_examples_run(page, home, request):
    script = get_runnable_code(page, "sh").replace(
        "127.0.0.1:8477", f"127.0.0.1:{find_free_port()}"
    )
    if "curl" in script:
        require_dependency(shutil.which("curl"), "curl")
    if program := get_runnable_code(page, "python"):
        script += f"python - <<'PROGRAM'\n{program}PROGRAM\n"
    if "[on the demo](" in read_page(page):
        home = request.getfixturevalue("demo_factory")()
        script = re.search(r"^export .*\n", get_runnable_code(DEMO, "sh"), re.MULTILINE)[0] + script
    stdout = run_script(script, home)
    expected_pattern = ".*?".join(
        rf"\b{re.escape(text)}\b" for text in EXPECTED_OUTPUT.get(page.stem, [])
    )
    assert re.search(expected_pattern, stdout, re.DOTALL), stdout


@pytest.mark.parametrize("script", ["attestory log\n", "attestory --version  # exit 3\n"])
def test_unexpected_exit_code_fails_example(script, home):
    with pytest.raises(AssertionError):
        run_script(script, home)
