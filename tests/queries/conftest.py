from tests.cli.conftest import cli, run

__all__ = ["cli", "run"]
