import os
from pathlib import Path

import pytest

from tests.cli.conftest import run  # noqa: F401
from tests.extract.mock_model_server import MockModelServer, make_reply


@pytest.fixture(autouse=True)
def no_hosted_model(monkeypatch, tmp_path):
    for name in [*os.environ]:
        if name.startswith(("ANTHROPIC_", "OPENAI_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    with MockModelServer() as mock_server:
        yield mock_server


@pytest.fixture
def owner(bank, monkeypatch):
    bank.owner.set_general_schema()
    monkeypatch.setenv("ATTESTORY_WORKSPACE", str(bank.directory))
    monkeypatch.setenv("ATTESTORY_KEY", str(bank.get_key("h-root").path))
    return bank.owner


@pytest.fixture
def extractor(owner, server):
    """A function that writes the facts' quotes to a document and extracts it.

    It returns each item's result by label.
    """

    def extract_facts(name, *facts, text=None, options=None, **types):
        Path(name).write_text(text or "\n\n".join(fact[0] for fact in facts))
        server.respond = lambda prompt: make_reply(*facts, **types)
        [result] = owner.extract(name, server.make_model(), **{"apply": True} | (options or {}))
        return dict(result.items)

    return extract_facts
