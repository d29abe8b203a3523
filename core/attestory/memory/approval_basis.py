"""Compute the content digest and the basis to which the approval of a held item is bound."""

import hashlib

from attestory.memory.batch import encode_sorted_json
from attestory.memory.planned_item import PlannedItem
from attestory.memory.state import MemoryState, Node


def compute_basis(state: MemoryState, node: Node) -> str:
    """Return the basis for `node`: the schema fingerprint and the revision to be replaced."""
    active_schema, latest = state.find_schema(node.kind), state.revisions.get(node)
    schema = f"{active_schema.fingerprint}@{active_schema.seq}" if active_schema else None
    return f"schema {schema} revision {latest.number if latest else 0}"


def compute_content_digest(planned: PlannedItem) -> str:
    """Return the digest that identifies the hold for `planned`.

    It omits `source`, so the same item from the same writer and scope joins its open hold.
    """
    header = planned.run.header
    header_values = [header.get(name) for name in ("source_class", "valid_from", "valid_until")]
    digest_input = [
        "memory",
        planned.node,
        planned.run.writer,
        planned.scope,
        planned.item,
        header_values,
    ]
    return hashlib.sha256(encode_sorted_json(digest_input)).hexdigest()
