from tests.server.conftest import http_server

__all__ = ["http_server"]
