import pytest

from attestory.errors import BadInput
from attestory.publish.neo4j import Neo4jTarget
from attestory.publish.target import TargetAddress


@pytest.mark.parametrize("scheme", ["bolt", "neo4j"])
def test_unencrypted_remote_bolt_is_rejected_before_connecting(scheme, monkeypatch):
    monkeypatch.setattr("neo4j.GraphDatabase.driver", lambda *_, **__: pytest.fail("connected"))
    with pytest.raises(BadInput, match=rf"use {scheme}\+s://"):
        Neo4jTarget(TargetAddress("neo4j", f"{scheme}://graph.example:7687"), "ledger", None)
