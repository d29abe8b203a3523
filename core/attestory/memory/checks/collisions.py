"""Check an item against stored memory: its existing node, similar keys and recent rejections."""

import unicodedata
from datetime import datetime, timedelta
from typing import Any

from attestory.memory.approval_basis import compute_basis, compute_content_digest
from attestory.memory.batch import encode_sorted_json, to_text
from attestory.memory.duplicates import Match
from attestory.memory.findings import Verdict
from attestory.memory.indexes import KeyIndex, MemoryIndexes
from attestory.memory.planned_item import PlannedItem
from attestory.memory.schema import Kind
from attestory.memory.state import SOURCE_CLASSES, Content, MemoryState, Revision, to_list

REJECTION_TTL = timedelta(days=30)
MAX_SIMILAR_KEYS = 5


def _build_comparison_key(kind: Kind, content: Content) -> list[Any]:
    """Return a value that is equal for two contents with the same meaning.

    It includes terms and references. It ignores order, surrounding whitespace, Unicode form and
    quotes around a number.
    """
    fields = content.fields
    texts = [fields.get(name) for name in (*kind.content_fields, *kind.vocab_fields)]
    refs = [sorted(set(map(to_text, to_list(fields.get(name))))) for name in kind.refs]
    normalized = [unicodedata.normalize("NFC", to_text(text).strip()) or text for text in texts]
    return [encode_sorted_json(normalized), refs, content.valid_from, content.valid_until]


def check_against_memory(state: MemoryState, planned: PlannedItem, new: Content) -> None:
    if alias := state.aliases.get(planned.node):
        planned.is_unchanged = True
        planned.add_finding(
            "alias", Verdict.ALLOW, f"it is an alias of {alias.target.id}; write to that"
        )
    elif planned.current_belief:
        _check_revision(planned, planned.current_belief, new)
    elif not new.retracted:
        _check_creation(planned)
    elif planned.latest_revision:
        planned.is_unchanged = True
    else:
        planned.block_item("collision", "there is no such node to retract")


def _check_creation(planned: PlannedItem) -> None:
    if planned.latest_revision:
        planned.require_approval("collision", "it was retracted; this would restore it")
    elif base_revision := planned.item.fields.get("supersedes"):
        planned.require_approval(
            "collision",
            f"it was written against revision {base_revision} of a node that does not exist",
        )
    if not planned.kind.implicit_create and planned.item.section != "declare":
        message = f"{planned.node.kind} is closed; put a new one under `declare`"
        planned.block_item("implicit_create_guard", message)


def _check_revision(planned: PlannedItem, current: Revision, new: Content) -> None:
    old, base_revision = current.content, planned.item.fields.get("supersedes")
    is_explicit = bool(planned.get_flag("supersede")) or base_revision is not None or new.retracted
    has_new_content = new.retracted or _build_comparison_key(
        planned.kind, old
    ) != _build_comparison_key(planned.kind, new)
    adds_contradiction = not set(new.contradicts) <= set(old.contradicts)
    changes_protection, is_other_writer = (
        new.protected_by != old.protected_by,
        new.writer != old.writer,
    )
    changed_fields = _find_changed_fields(old, new)
    if not (
        has_new_content
        or adds_contradiction
        or changes_protection
        or (is_explicit and changed_fields)
    ):
        return _mark_unchanged(planned, changed_fields)
    if old.protected_by and old.protected_by != new.writer:
        return planned.block_item(
            "protected_guard", f"{old.protected_by.name} protects {planned.node.id}"
        )
    if has_new_content and not planned.kind.supersedable and not new.retracted:
        message = f"it exists with different content, and a {planned.node.kind} is never superseded"
        return planned.block_item("collision", message)
    if base_revision not in (None, current.number):
        message = (
            f"it was written against revision {base_revision}, and memory is at {current.number}"
        )
        planned.require_approval("collision", message)
    elif is_other_writer and (new.retracted or changes_protection):
        verb = "retract" if new.retracted else "protect"
        planned.require_approval("collision", f"it would {verb} what {old.writer.name} wrote")
    elif not is_explicit and (has_new_content or is_other_writer):
        planned.require_approval(
            "collision", f"it exists with different content, at revision {current.number}"
        )
    if _has_higher_source_class(old, new):
        planned.require_approval(
            "source_class", f"{new.source_class} would replace {old.source_class}"
        )
    return None


def _has_higher_source_class(a: Content, b: Content) -> bool:
    return SOURCE_CLASSES.index(a.source_class) > SOURCE_CLASSES.index(b.source_class)


def _find_changed_fields(old: Content, new: Content) -> set[str]:
    """Return the fields that `new` would store differently, even if the meaning is the same."""
    changed = {
        name
        for name in old.fields | new.fields
        if encode_sorted_json(new.fields.get(name)) != encode_sorted_json(old.fields.get(name))
    }
    if _has_higher_source_class(new, old):
        changed.add("source_class")
    if new.unmapped and new.gap != old.gap:
        changed.add("unmapped_gap")
    return changed


def _mark_unchanged(planned: PlannedItem, changed_fields: set[str]) -> None:
    planned.is_unchanged = True
    provided_fields = changed_fields & {*planned.item.fields, "source_class"}
    if ignored_fields := provided_fields - {
        *planned.kind.content_fields,
        *planned.kind.refs,
        *planned.kind.vocab_fields,
    }:
        names = ", ".join(sorted(ignored_fields))[:200]
        message = f"{names}: not content; add `supersede: true` to store it"
        planned.add_finding("collision", Verdict.ALLOW, message)


def check_similar_keys(state: MemoryState, planned: PlannedItem, earlier_keys: KeyIndex) -> None:
    node = planned.node
    same_as_keys = map(to_text, to_list(planned.item.fields.get("same_as")))
    declared_matches = [
        Match(key, 1, "the writer listed it in `same_as`")
        for key in same_as_keys
        if key != node.key
    ]
    matches = [
        *MemoryIndexes.get_or_create(state).find_similar(node),
        *earlier_keys.find_similar(node.key),
        *declared_matches,
    ]
    earlier_keys.add(node.key)
    best_matches = {match.key: match for match in sorted(matches, key=lambda match: match.score)}
    ranked = sorted(best_matches.values(), key=lambda match: (-match.score, match.key))[
        :MAX_SIMILAR_KEYS
    ]
    if ranked:
        planned.similar_to = [f"{node.kind}:{match.key}" for match in ranked]
        message = f"similar to existing {node.kind} {ranked[0].key!r}: {ranked[0].reason}"
        planned.require_approval("near_duplicate_key", message)


def check_not_rejected(state: MemoryState, planned: PlannedItem, now: datetime) -> None:
    hold = state.find_hold_by_content(compute_content_digest(planned))
    rejection = (
        hold.rejection if hold and hold.basis == compute_basis(state, planned.node) else None
    )
    if rejection and now < rejection.at + REJECTION_TTL:
        planned.block_item("rejected", f"{rejection.person} rejected this: {rejection.reason}")
