"""The async client does its I/O on the event loop, with the sync client's semantics."""

import asyncio
import threading

import pytest

from attestory import AsyncWorkspace, Denied, Workspace
from attestory.client import launch
from attestory.client.discovery import stop_server
from attestory.client.pin_store import ServerPinStore
from attestory.errors import Invalidated, Unavailable
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from attestory.integrations.gate_client import GateClient, create_workspace_caller
from attestory.operations import actions
from tests.engine.helpers import get_engine
from tests.server.loopback_server import LoopbackServer, create_certificate

HELD_REQUEST = load_example("request", request_id="large", amount_cents=46_000)


@pytest.mark.parametrize("transport", ["embedded", "socket", "network"])
async def test_500_awaited_holds_add_no_thread(bank, http_server, transport, monkeypatch):
    agent = bank.as_agent()
    if transport != "embedded":
        location = http_server.url if transport == "network" else bank.directory
        agent = http_server.enter_context(Workspace.open(location, token=bank.tokens[REFUND_AGENT]))
    hold, client = agent.decide(HELD_REQUEST).hold, AsyncWorkspace(agent)
    waiters, waiter_arguments = get_engine(bank).waiters, []
    add_waiter = waiters.add_waiter

    def count_waiter(*args, **kwargs):
        waiter_arguments.append(args)
        return add_waiter(*args, **kwargs)

    monkeypatch.setattr(waiters, "add_waiter", count_waiter)
    start_thread, client_threads = threading.Thread.start, []

    def record_thread(thread):
        if threading.current_thread() is threading.main_thread():  # the server is in this process
            client_threads.append(thread)
        start_thread(thread)

    monkeypatch.setattr(threading.Thread, "start", record_thread)
    statuses = asyncio.gather(*(client.await_hold(hold, 60) for _ in range(500)))
    while len(waiter_arguments) < 500 and not statuses.done():
        await asyncio.sleep(0.05)
    assert not statuses.done()
    assert client_threads == []
    await AsyncWorkspace(bank.as_person("h-sam")).approve(hold, "fine")
    assert {status.state for status in await statuses} == {"approved"}


async def test_async_client_starts_and_restarts_server(bank):
    bank.close()
    try:
        async with AsyncWorkspace.open(bank.directory, token=bank.tokens[REFUND_AGENT]) as client:
            hold = (await client.decide(HELD_REQUEST)).hold
            assert stop_server(bank.directory)
            assert (await client.await_hold(hold)).state == "open"
        with pytest.raises(Unavailable, match="closed"):
            await client.decide(HELD_REQUEST)
    finally:
        stop_server(bank.directory)


async def test_async_client_raises_alarm_on_truncated_ledger(bank, http_server):
    client = AsyncWorkspace(http_server.connect_as_agent())
    await client.decide(HELD_REQUEST)
    (client.sync.transport.pins.directory / "seen" / f"999-{'0' * 64}").touch()
    with pytest.raises(Invalidated, match="truncated"):
        await client.decide(HELD_REQUEST)


async def test_async_client_verifies_certificate(bank, tmp_path):
    certificate, key = create_certificate(tmp_path)
    with LoopbackServer(bank, certificate=certificate, key=key) as server:
        async with AsyncWorkspace.open(server.url, token=bank.tokens[REFUND_AGENT]) as client:
            with pytest.raises(Unavailable, match="is not trusted"):
                await client.decide(HELD_REQUEST)
        ServerPinStore.from_url(server.url).ca_file.write_bytes(certificate.read_bytes())
        async with AsyncWorkspace.open(server.url, token=bank.tokens[REFUND_AGENT]) as client:
            assert (await client.decide(HELD_REQUEST)).decision == "HOLD"


def test_guard_and_gate_client_both_deny_expired_hold(bank, monkeypatch):
    monkeypatch.setattr(actions, "get_hold_status", lambda *_: ("expired", ""))
    agent = bank.as_agent()
    with pytest.raises(Denied, match="EXPIRED"):
        agent.guard(**HELD_REQUEST)(lambda: None)()
    gate_client = GateClient(create_workspace_caller(agent), None, "", 30)
    assert "denied this call (EXPIRED)" in gate_client.decide_call(HELD_REQUEST)


async def test_concurrent_calls_open_a_bounded_number_of_connections(bank, monkeypatch):
    sockets, try_connect = [], launch.try_connect

    def record_socket(directory):
        sockets.append(try_connect(directory))
        return sockets[-1]

    requests = [load_example("request", request_id=f"r{index}") for index in range(400)]
    async with AsyncWorkspace.open(bank.directory, token=bank.tokens[REFUND_AGENT]) as client:
        monkeypatch.setattr(launch, "try_connect", record_socket)
        verdicts = await asyncio.gather(*map(client.decide, requests))
    assert [verdict.request_id for verdict in verdicts] == [f"r{index}" for index in range(400)]
    assert 1 < len(sockets) <= 128


@pytest.mark.parametrize("iteration_count", [0, 2])
def test_guard_records_outcome_if_event_loop_ends_first(bank, http_server, iteration_count):
    agent, has_run = http_server.connect_as_agent(), asyncio.Event()

    @agent.guard(**load_example("request", request_id="r"))
    async def run_tool():
        has_run.set()
        for _ in range(iteration_count):  # 2 returns in the event loop's last iteration
            await asyncio.sleep(0)

    async def wait_for_tool():
        task = asyncio.create_task(run_tool())
        await has_run.wait()
        return task

    earlier_threads = {*threading.enumerate()}
    assert asyncio.run(wait_for_tool()).cancelled()
    for thread in {*threading.enumerate()} - earlier_threads:
        if thread.name == "outcome":
            thread.join(10)
    assert bank.owner.explain("r").outcome == "succeeded"
