"""How `guard` turns a function's arguments into a request."""

import json
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from ipaddress import ip_address
from pathlib import Path
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, HttpUrl, RootModel, SecretStr

from attestory import Denied, Held
from attestory.client import outcome_delivery
from attestory.client.json_values import convert_to_json
from attestory.errors import BadInput, Unavailable
from attestory.fixtures.scenario import load_example

FIXED_FIELDS = load_example(
    "request",
    request_id=...,
    action=...,
    amount_cents=...,
    agent_id=...,
    tenant=...,
    mandate_id=...,
)


class Speed(Enum):
    FAST = "fast"


class Order(BaseModel, extra="allow"):
    receipt: Path
    internal_note: str = Field("hidden from model_dump", exclude=True)


class Limit(BaseModel):
    ratio: float


class Label(str):
    __slots__ = ()


@dataclass
class RunContext:
    lock: object


def get_last_request(bank):
    engine = bank.owner.transport.engine
    entries = map(json.loads, engine.read_lines(range(engine.snapshot.size)).values())
    return [e["body"]["request"] for e in entries if e["type"] == "decision"][-1]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            Order(receipt="/a/b", speed=Speed.FAST),
            {"receipt": "/a/b", "internal_note": "hidden from model_dump", "speed": "fast"},
        ),
        (RootModel[list[int]]([1]), [1]),
        (HttpUrl("https://shop.example/a"), "https://shop.example/a"),
        ({Path("a"): Decimal("1.10"), 2: b"\0"}, {"a": "1.10", "2": "AA=="}),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (datetime(2027, 1, 2, tzinfo=UTC), "2027-01-02T00:00:00Z"),
        (set("dcba"), ["a", "b", "c", "d"]),
        ((ip_address("192.0.2.1"), Label("x")), ["192.0.2.1", "x"]),
    ],
)
def test_value_is_converted_to_json(value, expected):
    assert convert_to_json(value) == expected


def test_function_gets_model_and_ledger_gets_no_secret(bank):
    order = Order(receipt="/a/b", login=SecretStr("hunter2"))
    refund = bank.as_agent().guard("refund.create", **FIXED_FIELDS)(
        lambda amount_cents, order: order
    )
    assert refund(5, order) is order
    logged = get_last_request(bank)["order"]
    assert logged["receipt"] == "/a/b"
    assert logged["login"]["secret"].keys() == {"hmac_sha256"}


@pytest.mark.parametrize(
    "context",
    [RunContext(threading.Lock()), iter([1]), Limit(ratio="inf"), {1: 1, "1": 2}, "\ud83d", Order],
    ids=range(6),
)
def test_error_names_parameter_and_exclude_removes_it(bank, context):
    def refund(ctx, amount_cents):
        return ctx

    with pytest.raises(BadInput, match=r'`ctx` cannot be written as JSON.*exclude=\["ctx"\]'):
        bank.as_agent().guard("refund.create", **FIXED_FIELDS)(refund)(context, 5)
    guarded = bank.as_agent().guard("refund.create", **FIXED_FIELDS, exclude=["ctx"])(refund)
    assert guarded(context, 5) is context
    assert "ctx" not in get_last_request(bank)


def test_exclude_rejects_unknown_parameter(bank):
    with pytest.raises(TypeError, match="no parameter contxt"):
        bank.as_agent().guard("refund.create", exclude="contxt")(lambda context: None)


@pytest.mark.parametrize(
    "name", ["action", "agent_id", "tenant", "mandate_id", "mandate", "relies_on", "request_id"]
)
def test_argument_named_like_gate_field_is_data_that_approval_binds(bank, name):
    refund = bank.as_agent().guard("refund.create", **FIXED_FIELDS, wait=0)(
        lambda **fields: fields[name]
    )
    with pytest.raises(Held) as held:
        refund(amount_cents=46_000, **{name: "approved"})
    request = get_last_request(bank)
    assert (request["action"], request["arguments"]) == ("refund.create", {name: "approved"})
    bank.as_person("h-sam").approve(held.value.verdict.hold, "expected")
    with pytest.raises(Held):
        refund(amount_cents=46_000, **{name: "other"})
    assert refund(amount_cents=46_000, **{name: "approved"}) == "approved"


def test_gate_fields_can_still_be_set_on_purpose(bank):
    guard = bank.as_agent().guard
    with pytest.raises(Denied, match="UNKNOWN_MANDATE"):
        guard("refund.create", **FIXED_FIELDS, mandate_id="absent")(lambda mandate_id: None)("data")
    with pytest.raises(Denied, match="WRONG_AGENT_OR_TENANT"):
        guard("refund.create", **FIXED_FIELDS, request=lambda t: {"tenant": t})(lambda t: None)(
            "other"
        )
    with pytest.raises(BadInput, match="`currency` twice"):
        guard("refund.create", **FIXED_FIELDS)(lambda currency: None)("EUR")


def test_request_id_argument_can_be_data_only(bank):
    guard = bank.as_agent().guard("refund.create", **FIXED_FIELDS, request_id=None)
    refund = guard(lambda amount_cents, request_id, arguments: request_id)
    assert [refund(5, 7, ["-v"]), refund(5, 7, ["-v"])] == [7, 7]
    assert get_last_request(bank)["arguments"] == {"request_id": 7, "arguments": ["-v"]}


def test_outcome_is_recorded_after_outage(bank, monkeypatch):
    agent, failures, recorded = bank.as_agent(), [Unavailable("down")] * 2, threading.Event()
    record_outcome = agent.outcome

    def fail_then_record(*args):
        if failures:
            raise failures.pop()
        record_outcome(*args)
        recorded.set()

    monkeypatch.setattr(outcome_delivery, "FIRST_RETRY_SECONDS", 0)
    monkeypatch.setattr(agent, "outcome", fail_then_record)
    assert agent.guard("refund.create", **FIXED_FIELDS)(lambda amount_cents: "paid")(5) == "paid"
    assert recorded.wait(30)
    assert bank.owner.timeline("type:outcome").total == 1
