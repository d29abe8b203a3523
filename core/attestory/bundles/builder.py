"""Build a bundle from the entries that match a filter, their dependencies and their follow-ups."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import islice
from typing import Any

from attestory.authority.statement import SignedStatement
from attestory.bundles.model import (
    BUNDLE_FORMAT,
    MAX_BYTES,
    MAX_MATCHES,
    Bundle,
    Inclusion,
    Manifest,
)
from attestory.errors import BadInput, NotFound
from attestory.gate.decision import Decision
from attestory.ledger.entry import Body, Entry
from attestory.queries.context import ReadContext
from attestory.queries.timeline import Selection
from attestory.state.fold import State, decode_entry
from attestory.state.registry import ENTRY_TYPES, get_references
from attestory.verification.verifier import build_key_history

_BATCH_SIZE = 2048
_TOO_LARGE_HINT = "narrow the filter, or export the whole ledger with `attestory export`"


def build_bundle(context: ReadContext, text: str, extends: Sequence[int] = ()) -> Bundle:
    selection, head = Selection(context, text), context.head
    if len(selection) > MAX_MATCHES:
        raise BadInput(
            f"{len(selection):,} entries match, and the limit is {MAX_MATCHES:,}; {_TOO_LARGE_HINT}"
        )
    matching = list(selection.get_slice(0, len(selection)))
    key_changes = [seq for seq, _ in build_key_history(head.state).activations if seq < head.size]
    lines = _collect_related_lines(context, {*matching, *key_changes})
    matches = [seq for seq in matching if seq in lines]
    if not matches:
        raise NotFound("no entry matches, so there is nothing to bundle")
    tree, size, seqs = head.tree, head.size, sorted(lines)
    consistency_proofs = {
        old_size: tree.prove_consistency(old_size, size)
        for old_size in extends
        if 0 < old_size < size
    }
    return Bundle(
        Manifest(
            BUNDLE_FORMAT,
            version("attestory"),
            text,
            context.moment.seq,
            matches,
            consistency_proofs,
            True,
        ),
        head.note,
        str(head.state.config.log_key),
        [lines[seq] for seq in seqs],
        [Inclusion(seq, tree.prove_inclusion(seq, size)) for seq in seqs],
    )


def _collect_related_lines(context: ReadContext, pending: set[int]) -> dict[int, bytes]:
    lines, visited, total_bytes = dict[int, bytes](), set[int](), 0
    while pending:
        visited |= pending
        linked, holds, permits, types = set[int | None](), set[int](), set[int](), set[str]()
        for seq, line in _iter_stored_lines(context, sorted(pending)):
            entry = decode_entry(line)
            if not context.reader.can_access(entry.tenant):
                continue
            lines[seq], total_bytes = line, total_bytes + len(line)
            if total_bytes > MAX_BYTES:
                raise BadInput(
                    f"the selected entries exceed {MAX_BYTES // 2**20} MiB; {_TOO_LARGE_HINT}"
                )
            references = get_references(entry)
            linked.update(_iter_dependency_seqs(context.state, entry, references))
            types.update(ENTRY_TYPES[entry.type].bundled_types)
            if references["hold"] is not None:
                holds.add(references["hold"])
            if isinstance(entry.body, Decision) and entry.body.decision == "PERMIT":
                permits.add(seq)
        linked.update(_find_follow_up_seqs(context, holds, permits, types))
        pending = {seq for seq in linked if seq is not None and seq < context.size} - visited
    return lines


def _iter_stored_lines(context: ReadContext, seqs: list[int]) -> Iterator[tuple[int, bytes]]:
    remaining = iter(seqs)
    while batch := list(islice(remaining, _BATCH_SIZE)):
        yield from context.engine.read_lines(batch).items()


def _iter_dependency_seqs(
    state: State, entry: Entry[Body], references: dict[str, Any]
) -> Iterator[int | None]:
    if isinstance(entry.body, SignedStatement):
        yield from state.people.iter_change_seqs(entry.body.parsed.signer)
    yield from (references[column] for column in ("hold", "permit", "cause"))
    yield from state.agents.iter_change_seqs(references["agent"] or "")
    yield from ENTRY_TYPES[entry.type].dependencies(state, entry)


def _find_follow_up_seqs(
    context: ReadContext, holds: set[int], permits: set[int], types: set[str]
) -> list[int]:
    """Find the votes on `holds`, the outcomes and releases of `permits`, and all of `types`."""
    if not (holds or permits or types):
        return []
    in_list = "IN (SELECT unnest(?::BIGINT[]))"
    sql = f"""SELECT seq FROM timeline WHERE type <> 'decision'
              AND (hold {in_list} OR permit {in_list} OR list_contains(?::VARCHAR[], type))"""
    return [seq for (seq,) in context.query_views(sql, [str([*holds]), str([*permits]), [*types]])]
