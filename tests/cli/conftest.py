import io
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from attestory.client.discovery import stop_server
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.paths import LEDGER_FILE
from attestory_console.cli import main


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def get_column(self, name):
        return [record[name] for record in self.objects]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Return a function that runs a command in this process. Teardown stops its servers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def run(*arguments, stdin="", typed=False, code=0):
        content = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
        sys.stdin.isatty = lambda: typed
        with pytest.raises(SystemExit) as exc_info:
            main([str(argument) for argument in arguments])
        result = CommandResult(exc_info.value.code, *capsys.readouterr())
        assert result.code == code, result
        return result

    yield run
    for ledger in tmp_path.rglob(LEDGER_FILE):
        stop_server(ledger.parent)


@pytest.fixture
def cli(run, bank, monkeypatch):
    """`run`, configured with the bank workspace, its owner's key and the refund agent's token."""
    monkeypatch.setenv("ATTESTORY_WORKSPACE", str(bank.directory))
    monkeypatch.setenv("ATTESTORY_KEY", str(bank.get_key("h-root").path))
    monkeypatch.setenv("ATTESTORY_TOKEN", bank.tokens[REFUND_AGENT])
    return run
