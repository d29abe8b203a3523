"""Fixtures and skip helpers for every test package."""

import os
from pathlib import Path

import pytest

from attestory.fixtures.scenario import Scenario

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Point HOME and the XDG directories at `tmp_path`, isolating the user's keys, pins and
    settings.
    """
    directory = tmp_path / "home"
    directory.mkdir()
    monkeypatch.setenv("HOME", str(directory))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(directory / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(directory / "state"))
    for name in [*os.environ]:
        if name.startswith("ATTESTORY_") or name in ("SSH_AUTH_SOCK", "NO_COLOR"):
            monkeypatch.delenv(name)
    return directory


@pytest.fixture
def bank(tmp_path, home):
    """The bank scenario, served in-process, with a clock that the test controls."""
    with Scenario.bank(tmp_path / "bank", tmp_path / "keys") as scenario:
        yield scenario


def require_dependency(is_available, description):
    """Skip the test unless `is_available`, naming `description`. In CI, fail instead."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {description}")


@pytest.fixture
def shared_data():
    require_dependency((SHARED / "data").is_dir(), "the outside test data in ../shared/data")
    return SHARED / "data"
