import pytest

from attestory.fixtures.scenario import Scenario
from tests.cli.conftest import cli, run  # noqa: F401
from tests.graph.history import write_history


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """The bank scenario after `write_history`, and the named seqs. Read-only."""
    directory = tmp_path_factory.mktemp("history")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(directory / "state"))
        bank = Scenario.bank(directory / "bank", directory / "keys")
        seqs = write_history(bank)
    with bank:
        yield bank, seqs
