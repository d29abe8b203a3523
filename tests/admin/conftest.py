import pytest

from attestory.admin.recovery import LossAcceptance
from tests.cli.conftest import cli, run  # noqa: F401


@pytest.fixture
def create_backup(bank, tmp_path):
    def export_backup(name="backup"):
        bank.owner.export(tmp_path / name)
        return str(tmp_path / name)

    return export_backup


@pytest.fixture
def acceptance(bank):
    return LossAcceptance(bank.get_key("h-root"), "the disk failed")
