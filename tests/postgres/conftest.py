import os
import socket
from contextlib import ExitStack, closing
from importlib.util import find_spec

import pytest

from attestory.fixtures.scenario import REFUND_AGENT, Scenario
from attestory.workspace import Workspace
from tests.conftest import require_dependency
from tests.faults.relay import Relay
from tests.postgres.cluster import Cluster, find_bin_directory


@pytest.fixture(scope="session")
def private_cluster():
    """A cluster that tests may crash."""
    require_dependency(
        find_bin_directory() and find_spec("psycopg"), "PostgreSQL's programs, and psycopg"
    )
    with closing(Cluster.create()) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def cluster(request):
    directory = os.environ.get("TEST_POSTGRES")
    return Cluster(directory) if directory else request.getfixturevalue("private_cluster")


@pytest.fixture
def address(cluster):
    return cluster.create_schema()


@pytest.fixture
def bank(tmp_path, home, address):
    """The bank example, as the first node of a log in PostgreSQL."""
    from attestory.admin.storage_migration import move_to_postgres

    with Scenario.bank(tmp_path / "bank", tmp_path / "keys") as scenario:
        scenario.close()
        move_to_postgres(scenario.directory, address)
        scenario.open()
        yield scenario


@pytest.fixture
def invitation(bank, tmp_path):
    from attestory.admin.node_join import read_invitation, write_invitation

    status = bank.owner.status()
    write_invitation(bank.directory, status.ledger, status.log_key, tmp_path / "invitation")
    return read_invitation(tmp_path / "invitation")


@pytest.fixture
def join_node(bank, invitation, address, tmp_path):
    """Return a function that joins a new node and opens it as the owner and refund agent."""
    from attestory.admin.node_join import join_shared_log

    def create_node(name="second", at=address):
        join_shared_log(tmp_path / name, invitation, at)
        key, token = bank.get_key("h-root"), bank.tokens[REFUND_AGENT]
        workspace = Workspace.open(
            tmp_path / name, key=key, token=token, embed=True, clock=bank.clock
        )
        stack.enter_context(workspace).status()
        return workspace

    with ExitStack() as stack:
        yield create_node


@pytest.fixture
def relay(cluster, address):
    with closing(Relay(lambda: socket.create_connection(("127.0.0.1", cluster.port)))) as relay:
        relay.address = address.replace(f":{cluster.port}/", f":{relay.port}/")
        yield relay
