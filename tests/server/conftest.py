import pytest

from tests.server.loopback_server import LoopbackServer


@pytest.fixture
def http_server(bank):
    with LoopbackServer(bank) as http_server:
        yield http_server
