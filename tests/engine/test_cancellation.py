"""An approval is not spent on a caller that disconnected while its request was queued."""

import asyncio
import json
from concurrent.futures import Future
from contextlib import closing
from http.client import HTTPConnection

import pytest

from attestory.cancellation import is_caller_gone
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from attestory.operations import actions
from attestory.workspace import AsyncWorkspace, Workspace
from tests.engine.helpers import get_engine, pause_writer, wait_until

REQUEST = load_example("request", request_id="large", amount_cents=46000)


@pytest.fixture
def caller_probes(bank, monkeypatch):
    """Approve REQUEST, and collect the `is_caller_gone` function of each later call."""
    bank.as_person("h-sam").approve(bank.as_agent().decide(REQUEST).hold, "checked")
    probes, build_job = [], actions.build_decision_job

    def record_probe(*arguments):
        probes.append(is_caller_gone.get())
        return build_job(*arguments)

    monkeypatch.setattr(actions, "build_decision_job", record_probe)
    return probes


def assert_approval_is_unspent(bank):
    verdict = bank.as_agent().decide(REQUEST)
    assert (verdict.decision, verdict.seq) == ("PERMIT", 11)


def test_http_disconnect_does_not_spend_approval(bank, http_server, caller_probes):
    headers = {"authorization": f"Bearer {bank.tokens[REFUND_AGENT]}"}
    with pause_writer(bank) as count_jobs:
        with closing(HTTPConnection(http_server.address)) as connection:
            connection.request("POST", "/v1/actions", json.dumps(REQUEST), headers)
            wait_until(count_jobs)
        wait_until(caller_probes[0])
    assert_approval_is_unspent(bank)


@pytest.mark.parametrize("transport", ["embedded", "socket", "network"])
def test_async_cancellation_does_not_spend_approval(bank, http_server, caller_probes, transport):
    if transport == "socket":
        agent = http_server.enter_context(
            Workspace.open(bank.directory, token=bank.tokens[REFUND_AGENT])
        )
    else:
        agent = http_server.connect_as_agent() if transport == "network" else bank.as_agent()

    async def cancel_when_queued(count_jobs):
        task = asyncio.create_task(AsyncWorkspace(agent).decide(REQUEST))
        await asyncio.to_thread(wait_until, count_jobs)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with pause_writer(bank) as count_jobs:
        asyncio.run(cancel_when_queued(count_jobs))
        wait_until(caller_probes[0])
    assert_approval_is_unspent(bank)
    assert agent.decide(REQUEST).reason == "REPLAYED_REQUEST"


def test_keyboard_interrupt_does_not_spend_approval(bank, caller_probes, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    with pause_writer(bank), monkeypatch.context() as patch:
        patch.setattr(Future, "result", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            bank.as_agent().decide(REQUEST)
    assert_approval_is_unspent(bank)


def test_outcome_of_cancelled_caller_is_recorded(bank, http_server):
    request_id = bank.request_refund().request_id

    async def cancel_when_queued(count_jobs):
        task = asyncio.create_task(
            AsyncWorkspace(http_server.connect_as_agent()).outcome(request_id, "failed")
        )
        await asyncio.to_thread(wait_until, count_jobs)
        task.cancel()

    with pause_writer(bank) as count_jobs:
        asyncio.run(cancel_when_queued(count_jobs))
    get_engine(bank).run_between_commits(lambda: None).result()
    assert bank.owner.timeline("type:outcome").total == 1
