"""`guard` records the correct outcome for unusual callables and exceptions."""

import asyncio

import pytest

from attestory.fixtures.scenario import load_example

FIELDS = load_example("request", request_id="r")


class FalsyError(Exception):
    def __len__(self):
        return 0


class AsyncTool:
    async def __call__(self):
        raise ValueError


def test_guard_awaits_async_callable_object(bank):
    tool = bank.as_agent().guard(**FIELDS)(AsyncTool())
    with pytest.raises(ValueError):
        asyncio.run(tool())
    assert bank.owner.explain("r").outcome == "failed"


def test_guard_records_falsy_exception_as_failure(bank):
    @bank.as_agent().guard(**FIELDS)
    def tool():
        raise FalsyError

    with pytest.raises(FalsyError):
        tool()
    assert bank.owner.explain("r").outcome == "failed"
