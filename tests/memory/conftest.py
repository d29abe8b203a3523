import pytest

from attestory.authority.agents import GrantAgent
from tests.memory.helpers import SALES


@pytest.fixture
def scout(bank):
    """An agent that may write the sales memory of the default tenant."""
    bank.owner.set_schema(SALES / "schema.yaml")
    agent = bank.add_agent("scout", "default")
    bank.owner.submit(GrantAgent("scout", "memory"))
    agent.propose(
        {"source": "CRM", "date": "2026-01-05", "declare": {"company": [{"name": "Globex"}]}}
    )
    return agent


@pytest.fixture
def other_agent(bank, scout):
    agent = bank.add_agent("rival", "default")
    bank.owner.submit(GrantAgent("rival", "memory"))
    return agent


@pytest.fixture
def sam(bank):
    return bank.as_person("h-sam")
