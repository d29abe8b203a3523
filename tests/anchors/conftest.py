import os
import secrets
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from attestory.anchors.witness import Witness
from attestory.ledger.checkpoint import LogKey
from attestory.paths import get_key_store_directory
from attestory.server.witness import create_witness_server
from tests.cli.conftest import cli, run  # noqa: F401
from tests.conftest import require_dependency


@pytest.fixture
def serve_witness():
    """A function that serves a witness on loopback and returns its URL."""
    with ExitStack() as stack:

        def start_server(witness):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = create_witness_server(witness)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start_server


@pytest.fixture
def witness_anchor(bank, tmp_path, serve_witness):
    log_keys = [LogKey.parse(bank.owner.status().log_key)]
    witness = Witness(tmp_path / "witness", log_keys, "witness.example")
    settings = {"address": serve_witness(witness), "witness_key": str(witness.key)}
    return SimpleNamespace(witness=witness, log_keys=log_keys, settings=settings)


@pytest.fixture
def s3(monkeypatch):
    """A client of the test S3 server, and `create_bucket`, which returns a name and an address."""
    endpoint = os.environ.get("TEST_S3", "")
    require_dependency(
        endpoint.startswith("http://127.0.0.1:"), "an S3 server: see .ci/services/s3.sh"
    )
    import boto3

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "attestory-test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "attestory-test")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    client = boto3.Session().client("s3", "us-east-1", endpoint_url=endpoint)

    def create_bucket(locked=True):
        name = f"anchor-{secrets.token_hex(6)}"
        client.create_bucket(Bucket=name, ObjectLockEnabledForBucket=locked)
        return name, f"s3://{name}/bank?endpoint={endpoint}&region=us-east-1"

    return SimpleNamespace(client=client, create_bucket=create_bucket)


@pytest.fixture
def git_remote(tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "remote.git"], check=True)
    return tmp_path / "remote.git"


@pytest.fixture
def settings(request, tmp_path):
    """Keyword arguments of `add_anchor` for the anchor type in `request.param`."""
    get_fixture = request.getfixturevalue
    return {
        "directory": lambda: {"address": str(tmp_path / "share"), "off_machine": True},
        "git": lambda: {"address": str(get_fixture("git_remote")), "off_machine": True},
        "s3": lambda: {"address": get_fixture("s3").create_bucket()[1]},
        "witness": lambda: get_fixture("witness_anchor").settings,
    }[request.param]()


@pytest.fixture
def snapshot(bank, tmp_path):
    """A function that copies the workspace and its key store, including the pin.

    It returns a function that restores the copy and leaves the workspace closed.
    """

    def take_snapshot():
        bank.close()
        backup_paths = {
            bank.directory: tmp_path / "saved",
            get_key_store_directory(bank.directory): tmp_path / "state",
        }
        for live_path, backup_path in backup_paths.items():
            shutil.copytree(live_path, backup_path)
        bank.open()

        def roll_back():
            bank.close()
            for live_path, backup_path in backup_paths.items():
                shutil.rmtree(live_path)
                shutil.copytree(backup_path, live_path)

        return roll_back

    return take_snapshot
