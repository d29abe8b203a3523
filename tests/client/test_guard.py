"""`guard`, and the async client."""

import asyncio
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, wraps
from itertools import count
from types import MappingProxyType, SimpleNamespace
from typing import NamedTuple

import pytest

from attestory import AsyncWorkspace, Denied, Held
from attestory.authority.agents import GrantAgent
from attestory.errors import BadInput, Unavailable
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from tests.memory.helpers import SALES

FIXED_FIELDS = load_example("request", request_id=..., action=..., amount_cents=...)


def make_guarded_refund(agent, paid, **options):
    @agent.guard("refund.create", **FIXED_FIELDS, **options)
    def refund(amount_cents, notes=()):
        paid.append(amount_cents)
        return 100 // (amount_cents - 1)

    return refund


def get_outcomes(bank):
    return [row.summary.partition(": ")[2] for row in bank.owner.timeline("type:outcome").rows]


def wait_for_hold(bank):
    while True:
        version = bank.owner.status().version
        if holds := bank.owner.queue().holds:
            return holds[0]
        bank.owner.await_change(version)


def test_guard_runs_only_with_permit_and_records_outcome(bank, http_server):
    paid, agent = [], http_server.connect_as_agent()
    refund = make_guarded_refund(agent, paid, wait=0)
    assert refund(11) == 10
    with pytest.raises(ZeroDivisionError):
        refund(1)
    with pytest.raises(Denied, match="AMOUNT_OUT_OF_SCOPE"):
        refund(60_000)
    with pytest.raises(Held) as exc_info:
        refund(46_000)
    bank.as_person("h-sam").approve(exc_info.value.verdict.hold, "fine")
    refund(46_000)
    agent.close()
    with pytest.raises(Unavailable):
        refund(2)
    assert paid == [11, 1, 46_000]
    assert get_outcomes(bank) == ["succeeded", "failed: ZeroDivisionError", "succeeded"]


def test_rejection_ends_wait_and_changed_argument_voids_approval(bank):
    paid, notes = [], []
    refund = make_guarded_refund(bank.as_agent(), paid)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(refund, 46_000)
        bank.as_person("h-sam").reject(wait_for_hold(bank), "too much")
        with pytest.raises(Denied, match="too much"):
            future.result()
        future = pool.submit(refund, 47_000, notes)
        hold = wait_for_hold(bank)
        notes.append("unseen")
        bank.as_person("h-sam").approve(hold, "fine")
        with pytest.raises(BadInput, match="changed"):
            future.result()
    assert paid == []


def test_generator_is_refused(bank):
    with pytest.raises(TypeError, match="generator"):
        bank.as_agent().guard("refund.create")(lambda: (yield))


def test_approval_binds_partial_arguments_and_cls(bank):
    def pay(cls, amount_cents):
        return cls

    guard = bank.as_agent().guard("refund.create", **FIXED_FIELDS, wait=0)
    for approved, other in (
        (guard(partial(pay, "first")), guard(partial(pay, "second"))),
        (partial(guard(pay), "third"), partial(guard(pay), "fourth")),
    ):
        with pytest.raises(Held) as exc_info:
            approved(46_000)
        bank.as_person("h-sam").approve(exc_info.value.verdict.hold, "fine")
        with pytest.raises(Held):
            other(46_000)


def test_guard_supports_methods_and_optional_request_id(bank):
    guard = bank.as_agent().guard("refund.create", **FIXED_FIELDS)

    class PaymentService:
        @guard
        def pay(self, amount_cents, request_id=None):
            return amount_cents

        @classmethod
        @guard
        def pay_any(cls, amount_cents):
            return amount_cents

    assert [
        PaymentService().pay(1),
        PaymentService().pay(2),
        PaymentService().pay(3, "once"),
        PaymentService.pay_any(4),
    ] == [1, 2, 3, 4]
    with pytest.raises(Denied, match="REPLAYED_REQUEST"):
        PaymentService().pay(3, "once")
    assert bank.as_agent().decide(MappingProxyType(load_example("request"))).permitted


def test_guard_keeps_named_tuple_fields_and_rejects_infinity(bank, tmp_path):
    class Login(NamedTuple):
        user: str
        password: str

    @dataclass
    class Note:
        about: object

    paid = []
    refund = make_guarded_refund(bank.as_agent(), paid)
    refund(2, [Note(Login("ann", "hunter2"))])
    with pytest.raises(BadInput, match="inf"):
        refund(3, {"limit": Note(float("inf"))})
    assert paid == [2]
    bank.owner.export(tmp_path / "export")
    logged = (tmp_path / "export/entries.jsonl").read_text()
    assert "hunter2" not in logged
    assert '"user":"ann"' in logged


@pytest.mark.parametrize("cents", [46_000, 49_000])
def test_guard_rejects_argument_changed_during_hold(bank, cents):
    order, ticks = SimpleNamespace(cents=46_000), count()

    def describe_order(order):
        return {"amount_cents": order.cents, "tick": next(ticks)}

    refund = bank.as_agent().guard("refund.create", **FIXED_FIELDS, request=describe_order)(
        lambda o: o.cents
    )
    with ThreadPoolExecutor() as pool:
        future = pool.submit(refund, order)
        hold = wait_for_hold(bank)
        order.cents = cents
        bank.as_person("h-sam").approve(hold, "fine")
        if cents == 46_000:
            assert future.result() == cents
        else:
            with pytest.raises(BadInput, match="`amount_cents` changed"):
                future.result()


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_guard_detects_wrapped_coroutine_and_generator(bank):
    def wrap_function(function):
        return wraps(function)(lambda *args: function(*args))

    guard, paid = bank.as_agent().guard("refund.create", **FIXED_FIELDS), []

    @guard
    @wrap_function
    async def refund(amount_cents, notes):
        paid.append(amount_cents)
        raise KeyError

    with pytest.raises(KeyError):
        await refund(1, [])
    assert get_outcomes(bank) == ["failed: KeyError"]
    coroutine = refund(2, notes := [])
    notes.append("unseen")
    with pytest.raises(BadInput, match="changed"):
        await coroutine
    with pytest.raises(TypeError, match="generator"):
        guard(wrap_function(lambda: (yield)))
    assert paid == [1]


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_forked_worker_can_use_async_client(bank):
    def call_whoami():
        asyncio.run(AsyncWorkspace(bank.as_agent()).whoami())

    call_whoami()
    child = multiprocessing.get_context("fork").Process(target=call_whoami)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


async def test_async_client_waits_without_blocking_and_writes_memory(bank, http_server):
    bank.owner.set_schema(SALES / "schema.yaml")
    bank.owner.submit(GrantAgent(REFUND_AGENT, "memory"))
    async with AsyncWorkspace.open(http_server.url, token=bank.tokens[REFUND_AGENT]) as agent:

        @agent.guard(
            "refund.create", **FIXED_FIELDS, request=lambda euros: {"amount_cents": euros * 100}
        )
        async def refund(euros):
            return euros

        future = asyncio.create_task(refund(460))
        bank.as_person("h-sam").approve(await asyncio.to_thread(wait_for_hold, bank), "fine")
        assert await future == 460
        assert get_outcomes(bank) == ["succeeded"]
        await agent.propose(SALES / "notes.yaml")
        assert (await agent.recall("treasury")).total == 1
        assert await agent.belief("note:acme_budget") == bank.as_agent().belief("note:acme_budget")
        assert await agent.known_gaps() == bank.as_agent().known_gaps()
