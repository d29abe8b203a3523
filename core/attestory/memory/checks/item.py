"""Check one item in isolation and build the content of its revision."""

from datetime import datetime
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import msgspec

from attestory.masking.names import is_secret_name
from attestory.masking.spans import PLAIN_MASK
from attestory.memory.batch import is_empty, to_text
from attestory.memory.checks.terms import check_terms
from attestory.memory.dates import parse_date
from attestory.memory.findings import Verdict
from attestory.memory.planned_item import MAX_KEY_LENGTH, PlannedItem
from attestory.memory.schema import Schema
from attestory.memory.state import SOURCE_CLASSES, Content, MemoryState, SourceClass, to_list
from attestory.parsing.input_files import MAX_DEPTH, format_suggestion

MAX_ITEM_BYTES = 256 * 2**10
_MAX_COMPARED_FIELDS = 20
DIRECTIVES = frozenset(
    {"supersede", "supersedes", "retract", "protected", "contradicts", "same_as", "source_class"}
    | {"unmapped_gap", "unmapped_reason", "valid_from", "valid_until"}
)
"""Fields that control the write gate. They are not stored in `Content.fields`."""


def check_item(state: MemoryState, planned: PlannedItem, max_source_class: SourceClass) -> None:
    """Either block `planned` or set its `content`."""
    if planned.active_schema is None:
        kind, kind_names = planned.item.kind, state.list_kind_names()
        default_hint = (
            f"; use one of {', '.join(kind_names)}"
            if kind_names
            else "; an owner runs `schema set FILE`"
        )
        remediation = format_suggestion(kind, kind_names) or default_hint
        planned.block_item("unknown_kind", f"no schema has the kind {kind[:60]!r}{remediation}")
    elif not planned.node.key.strip() or len(planned.node.key) > MAX_KEY_LENGTH:
        message = f"{planned.kind.key} is required, as text of 1 to {MAX_KEY_LENGTH} characters"
        planned.block_item("key_present", message)
    elif PLAIN_MASK in planned.node.key:  # once masked, different keys would name one node
        planned.block_item("key_present", f"{planned.kind.key} contains a secret; use another key")
    elif problem := _find_shape_problem(state, planned):
        planned.block_item("item_shape", problem)
    else:
        planned.content = _build_content(
            state, planned, planned.active_schema.schema, max_source_class
        )
        _report_misspelled_fields(planned)
        if PLAIN_MASK.encode() in msgspec.json.encode(planned.item.fields):
            planned.add_finding(
                "secret_masked", Verdict.ALLOW, f"a secret is stored as {PLAIN_MASK}"
            )


def _report_misspelled_fields(planned: PlannedItem) -> None:
    """Add an advisory finding for each field that resembles a declared one.

    Undeclared fields are allowed.
    """
    provided_fields, declared_fields = planned.item.fields.keys(), planned.kind.fields
    for name in sorted(provided_fields - declared_fields - DIRECTIVES)[:_MAX_COMPARED_FIELDS]:
        if closest_field := _find_closest_field(
            name[:60], frozenset((declared_fields | DIRECTIVES) - provided_fields)
        ):
            message = f"no check reads {name[:60]}; did you mean {closest_field}?"
            planned.add_finding("field_name", Verdict.ALLOW, message)


@lru_cache(1024)
def _find_closest_field(name: str, choices: frozenset[str]) -> str | None:
    return next(iter(get_close_matches(name.lower(), choices, n=1, cutoff=0.85)), None)


def _build_content(
    state: MemoryState, planned: PlannedItem, schema: Schema, max_source_class: SourceClass
) -> Content | None:
    item, kind, header = planned.item, planned.kind, planned.run.header
    if schema.identity == "scoped" and not planned.scope:
        planned.block_item("required_fields", f"the schema {schema.name} needs a top-level scope")
    fields = {name: value for name, value in item.fields.items() if name not in DIRECTIVES}
    fields[kind.key] = planned.node.key
    is_retraction = bool(planned.get_flag("retract"))
    gap, is_unmapped = (
        (None, False) if is_retraction else check_terms(state, planned, schema, fields)
    )
    required = [name for name in kind.required if not (gap and name in kind.vocab_fields)]
    if not is_retraction and (missing := [name for name in required if is_empty(fields.get(name))]):
        planned.block_item("required_fields", f"missing required fields: {', '.join(missing)}")
    date = _parse_date_field(planned, "date", header["date"])
    valid_from, valid_until = (
        _parse_date_field(planned, name, item.fields.get(name, header.get(name)))
        for name in ("valid_from", "valid_until")
    )
    if valid_from and valid_until and valid_until <= valid_from:
        planned.block_item("date_format", "valid_until must be later than valid_from")
    source_class = _resolve_source_class(planned, max_source_class)
    if planned.is_blocked or date is None:
        return None
    is_protected, current = planned.get_flag("protected"), planned.current_belief
    inherited_protector = current.content.protected_by if current and is_protected is None else None
    return Content(
        fields=fields,
        writer=planned.run.writer,
        source=to_text(header["source"]),
        date=date,
        scope=planned.scope,
        source_class=source_class,
        valid_from=valid_from,
        valid_until=valid_until,
        protected_by=planned.run.writer if is_protected else inherited_protector,
        unmapped=is_unmapped,
        gap=gap,
        gap_reason=to_text(item.fields.get("unmapped_reason")).strip() or None,
        contradicts=tuple(map(to_text, to_list(item.fields.get("contradicts")))),
        retracted=is_retraction,
    )


def _find_shape_problem(state: MemoryState, planned: PlannedItem) -> str | None:
    fields, kind = planned.item.fields, planned.kind
    for name in ("supersede", "retract", "protected"):
        if fields.get(name) is not None and planned.get_flag(name) is None:
            return f"{name} must be true or false"
    if type(fields.get("supersedes", 0)) is not int:
        return "supersedes must be the number of the revision that this replaces"
    for name in (*kind.refs, "contradicts", "same_as"):
        if not all(map(to_text, to_list(fields.get(name)))):
            return f"{name} must be a key, or a list of keys"
    if not all(":" in to_text(name) for name in to_list(fields.get("contradicts"))):
        return "write contradicts as kind:key"
    policy = state.config.policy
    secrets = policy.document.secrets if policy else ()
    declared = kind.fields
    pending = [(value, 1, name) for name, value in (*fields.items(), *planned.run.header.items())]
    while pending:
        value, depth, name = pending.pop()
        if depth > MAX_DEPTH:
            return f"the item is nested deeper than {MAX_DEPTH} levels"
        if name not in declared and is_secret_name(name, secrets):
            return f"{name[:60]} is named like a secret and would be stored permanently; remove it"
        if isinstance(value, dict):
            pending += [(inner, depth + 1, key) for key, inner in value.items()]
        elif isinstance(value, list):
            pending += [(inner, depth + 1, "") for inner in value]
    if len(msgspec.json.encode(fields)) > MAX_ITEM_BYTES:
        return f"an item may have at most {MAX_ITEM_BYTES // 2**10} KiB"
    return None


def _parse_date_field(planned: PlannedItem, name: str, value: Any) -> datetime | None:
    try:
        return None if value is None else parse_date(to_text(value))
    except ValueError as error:
        planned.block_item("date_format", f"{name}: {error}")
        return None


def _resolve_source_class(planned: PlannedItem, max_source_class: SourceClass) -> SourceClass:
    provided = planned.item.fields.get("source_class") or planned.run.header.get("source_class")
    requested = to_text(provided or "PROPOSED").upper()
    allowed = SOURCE_CLASSES[: SOURCE_CLASSES.index(max_source_class) + 1]
    for source_class in allowed:
        if source_class == requested:
            return source_class
    writer = planned.run.writer.name
    planned.block_item(
        "source_class", f"{writer} may write {' or '.join(allowed)}, not {requested[:40]}"
    )
    return "PROPOSED"
