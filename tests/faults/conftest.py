from contextlib import closing

import pytest

from tests.faults.harness import FaultHarness


@pytest.fixture
def trial(tmp_path, home, monkeypatch):
    with closing(FaultHarness(tmp_path, monkeypatch)) as trial:
        yield trial
