"""The operations that a workspace serves. Importing this package registers them in `OPERATIONS`."""

from attestory.operations import (
    actions,
    anchors,
    evidence,
    graph,
    integration_settings,
    issuers,
    knowledge_graph,
    ledger,
    ledger_keys,
    memory,
    permits,
    queries,
    statements,
    votes,
)
from attestory.operations.registry import OPERATIONS

__all__ = [
    "OPERATIONS",
    "actions",
    "anchors",
    "evidence",
    "graph",
    "integration_settings",
    "issuers",
    "knowledge_graph",
    "ledger",
    "ledger_keys",
    "memory",
    "permits",
    "queries",
    "statements",
    "votes",
]
