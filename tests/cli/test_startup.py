import json
import os
import re
import subprocess
import sys

import pytest

from attestory.client import launch
from attestory_console.cli.registry import COMMANDS

NAMES = [name for section in COMMANDS.values() for name in section]


@pytest.mark.parametrize("name", NAMES)
def test_every_command_has_help(run, name):
    assert f"Usage: attestory {name}" in run(name, "--help").out


def test_help_imports_neither_core_nor_tui():
    command = [sys.executable, "-X", "importtime", "-m", "attestory_console.cli", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "approve" in process.stdout and "typer" in process.stderr
    assert not re.search(r"\| +(rich|textual|msgspec|duckdb)$", process.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("prefix", "expected"), [("ver", "verify"), ("mandate rev", "revoke"), ("log --as", "--as-of")]
)
def test_shell_completes_commands_and_options(run, monkeypatch, prefix, expected):
    monkeypatch.setenv("_ATTESTORY_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"attestory {prefix}")
    monkeypatch.setenv("COMP_CWORD", str(len(prefix.split())))
    assert run().out.split() == [expected]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lgo"], "Did you mean 'log'?"),
        (["-w", "elsewhere", "log"], "options go after the command"),
        (["log"], "attestory init --name NAME"),
        (["log", "-w", ""], "--workspace is empty"),
        (["init", "--name", "a", "--key", ""], "--key is empty"),
        (["policy", "check", "absent.yaml"], "absent.yaml: No such file"),
        (["init", "--name", "a", "-w", "w", "--key", "w/key"], "keep keys elsewhere"),
        ([], "needs a terminal"),
    ],
)
def test_usage_error_names_cause(run, arguments, message):
    assert message in run(*arguments, code=2).err


def test_os_error_has_traceback_only_on_request(run, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert run("key", "new", "file/key", code=1).err == "error: file: File exists\n"
    monkeypatch.setenv("ATTESTORY_TRACEBACK", "1")
    with pytest.raises(FileExistsError):
        run("key", "new", "file/key")


def test_demo_ignores_token_of_other_workspace(cli):
    assert "Built the demo" in cli("demo", "example", "--no-console", "--entries", 100).out


def test_nonexistent_path_is_bad_input(run):
    assert "~ names no user's home" in run("log", "-w", "~no-such-user/x", code=2).err
    assert "no such file or directory" in run("verify", "missing", code=2).err


def test_demo_replaces_only_default_directory(run):
    [first] = run("demo", "--json").objects
    workspace_options = ["-w", first["workspace"]]
    assert "approver" in run("whoami", *workspace_options).out
    ledger = run("status", *workspace_options, "--json").get_column("ledger")
    assert "already holds a workspace" in run("demo", first["workspace"], code=2).err
    run("demo", "--no-console")
    assert run("status", *workspace_options, "--json").get_column("ledger") != ledger


def test_serve_replaces_only_background_server(run, tmp_path):
    run("init", "--name", "alex", "-w", ".attestory")
    assert "already holds" in run("init", "--name", "alex", code=2).err
    run("status")
    with subprocess.Popen(["attestory", "serve", "--json"], stdout=subprocess.PIPE) as server:
        try:
            address = json.loads(server.stdout.readline())["socket"]
            run("agent", "add", "bot")
            assert "another program serves" in run("serve", code=1).err
        finally:
            server.terminate()
    assert server.returncode == 0 and not os.path.lexists(address)
    assert run("agent", "list", "--json").get_column("id") == ["bot"]
    assert run("stop", "--json").get_column("stopped") == [True]
    assert launch.try_connect(tmp_path / ".attestory") is None
