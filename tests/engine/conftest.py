from tests.cli.conftest import cli, run  # noqa: F401
from tests.memory.conftest import scout  # noqa: F401
from tests.server.conftest import http_server  # noqa: F401
