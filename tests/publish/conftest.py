"""Real servers, on loopback. TEST_STORES names a virtual environment that holds them."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.conftest import needs
from tests.ports import free_port

STORES = Path(os.environ.get("TEST_STORES", "/nonexistent"))
BOLT_AUTH = ("root", "fictional-password")


@contextmanager
def running(command, ready, folder):
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
    try:
        deadline = time.monotonic() + 120
        while ready not in Path(log.name).read_text():
            assert server.poll() is None and time.monotonic() < deadline, Path(log.name).read_text()
            time.sleep(0.05)
        yield
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def oxigraph(tmp_path):
    needs(STORES.is_dir(), "Oxigraph: see .ci/services/stores.sh")
    port = free_port()
    with running(
        [STORES / "bin/oxigraph", "serve", "--bind", f"127.0.0.1:{port}"], "Listening", tmp_path
    ):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def bolt(tmp_path, monkeypatch):
    needs(STORES.is_dir(), "ArcadeDB: see .ci/services/stores.sh")
    package = STORES / "arcadedb/arcadedb"
    port = free_port()
    settings = {
        "server.rootPath": tmp_path,
        "server.rootPassword": BOLT_AUTH[1],
        "server.name": "test",
        "server.httpIncomingHost": "127.0.0.1",
        "server.httpIncomingPort": free_port(),
        "server.defaultDatabases": "memory[root]",
        "server.plugins": "Bolt:com.arcadedb.bolt.BoltProtocolPlugin",
        "bolt.host": "127.0.0.1",
        "bolt.port": port,
    }
    options = [f"-Darcadedb.{name}={value}" for name, value in settings.items()]
    java = [
        package / "jre/bin/java",
        "-Xmx512m",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        f"{package}/jars/*",
    ]
    monkeypatch.setenv("ATTESTORY_PUBLISH_AUTH", ":".join(BOLT_AUTH))
    with running(
        [*java, *options, "com.arcadedb.server.ArcadeDBServer"], "Server started", tmp_path
    ):
        yield f"bolt://127.0.0.1:{port}"
