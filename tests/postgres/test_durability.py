"""Atomic writes, retries and cancelled replication, with the log in PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib.util import find_spec

import pytest

from attestory.engine.writer_loop import WriterLoop
from attestory.errors import Unavailable
from tests.conftest import require_dependency
from tests.engine.helpers import wait_until
from tests.postgres.cluster import Cluster, execute_sql, find_bin_directory

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def cluster():
    """A separate one, since these tests change its replication settings."""
    require_dependency(
        find_bin_directory() and find_spec("psycopg"), "PostgreSQL's programs, and psycopg"
    )
    with closing(Cluster.create()) as cluster:
        execute_sql(cluster.get_url(), "ALTER ROLE attestory SET client_min_messages = error")
        yield cluster


@contextmanager
def require_absent_standby(cluster):
    def set_standby_names(names):
        execute_sql(cluster.get_url(), f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        execute_sql(cluster.get_url(), "SELECT pg_reload_conf()")
        is_loaded = f"SELECT current_setting('synchronous_standby_names') = '{names}'"
        wait_until(lambda: execute_sql(cluster.get_url(), is_loaded) == [(True,)])
        execute_sql(cluster.get_url(), "CHECKPOINT")  # the checkpointer applies the setting

    set_standby_names("absent")
    try:
        yield
    finally:
        set_standby_names("")


def assert_unknown_after_cancelled_wait(cluster, write):
    with ThreadPoolExecutor(1) as pool, require_absent_standby(cluster):
        future = pool.submit(write)
        wait_until(lambda: future.done() or execute_sql(cluster.get_url(), f"SELECT pid {WAITING}"))
        execute_sql(cluster.get_url(), f"SELECT pg_cancel_backend(pid) {WAITING}")
        with pytest.raises(Unavailable, match=r"unknown, so do not act.*synchronous replication"):
            future.result(60)


def test_cancelled_replication_wait_is_not_permit(bank, cluster):
    assert_unknown_after_cancelled_wait(cluster, lambda: bank.request_refund(request_id="once"))
    retried = bank.request_refund(request_id="once")
    assert (retried.reason, retried.first_receipt) == ("REPLAYED_REQUEST", 9)
    assert bank.owner.verify().state == "verified"


def test_retry_is_not_acknowledged_before_replication(bank, cluster):
    request_id = bank.request_refund().request_id
    for _ in range(2):
        assert_unknown_after_cancelled_wait(
            cluster, lambda: bank.as_agent().outcome(request_id, "failed")
        )
    assert bank.as_agent().outcome(request_id, "failed").seq == 10


def test_outcome_repeated_on_another_node_is_recorded_once(bank, join_node, monkeypatch):
    second_node = join_node()
    monkeypatch.setattr(WriterLoop, "_is_poll_due", False)  # so that it follows only under the lock
    request_id = bank.request_refund().request_id
    first = bank.as_agent().outcome(request_id, "succeeded")
    assert second_node.outcome(request_id, "succeeded") == first
