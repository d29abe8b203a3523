"""Render the CSV table of bundle format 1. Verification compares its bytes: never reword it."""

import csv
import io
from collections.abc import Mapping

from attestory.bundles.escaping import escape_cell
from attestory.bundles.model import Manifest
from attestory.bundles.summaries import summarize_entry
from attestory.gate.decision import Decision
from attestory.ledger.entry import Body, Entry
from attestory.timestamps import format_timestamp

_RECEIPT_COLUMNS = (
    *("decision", "reason", "request_id", "agent_id", "action", "currency"),
    *("human_id", "mandate_id", "policy_id"),
)
_EMPTY_RECEIPT = Decision()


def render_table(manifest: Manifest, entries: Mapping[int, Entry[Body]]) -> str:
    buffer, matches = io.StringIO(), set(manifest.matches)
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    writer.writerow(
        ("seq", "at", "why", "type", "tenant", "summary", *_RECEIPT_COLUMNS, "amount_cents")
    )
    for seq, entry in entries.items():
        receipt = entry.body if isinstance(entry.body, Decision) else _EMPTY_RECEIPT
        untrusted_cells = (
            entry.tenant,
            summarize_entry(entry, manifest),
            *(getattr(receipt, name) for name in _RECEIPT_COLUMNS),
        )
        inclusion_reason = "matches" if seq in matches else "supports"
        trusted_cells = (seq, format_timestamp(entry.time), inclusion_reason, entry.type)
        writer.writerow((*trusted_cells, *map(escape_cell, untrusted_cells), receipt.amount_cents))
    return buffer.getvalue()
