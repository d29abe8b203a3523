"""Insert a term into a vocabulary file's text, preserving its comments and formatting."""

import json
import re
from datetime import date
from typing import Any

import yaml

from attestory.errors import BadInput
from attestory.memory.vocabulary import Term, Vocabulary, parse_vocabulary

TextEdit = tuple[int, int, str]
"""A start index, an end index and the replacement text."""


def insert_term(
    text: str, vocabulary: Vocabulary, name: str, term: Term, category: str | None, today: date
) -> str:
    text = text if text.endswith("\n") else f"{text}\n"
    root = yaml.compose(text, Loader=yaml.SafeLoader)
    top_level = _get_mapping_members(root)
    spec = {field: getattr(term, field) for field in ("definition", "since", "promoted_from_gap")}
    addition: dict[str, Any] = {name: {k: value for k, value in spec.items() if value is not None}}
    parent = top_level.get("terms", root)
    if "categories" in top_level:
        groups = _get_mapping_members(top_level["categories"])
        if category is None:
            raise BadInput(f"a category is required: {', '.join(groups)}, or a new one")
        parent = groups.get(category, top_level["categories"])
        addition = addition if category in groups else {category: addition}
    edits = [_build_insert_edit(text, parent, addition)]
    if "version" not in top_level:
        edits.append(_build_prepend_edit(root, f"version: {_format_json(term.since)}"))
    for field, value in (("version", term.since), ("updated", today.isoformat())):
        if node := top_level.get(field):
            edits.append((node.start_mark.index, node.end_mark.index, _format_json(value)))
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    if parse_vocabulary(text, "the new vocabulary").terms != vocabulary.terms | {name: term}:
        raise BadInput(
            "cannot insert a term into this file's layout; edit it by hand, then run `schema set`"
        )
    return text


def _get_mapping_members(node: Any) -> dict[str, Any]:
    return {k.value: value for k, value in node.value} if isinstance(node, yaml.MappingNode) else {}


def _format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _format_block_mapping(mapping: dict[str, Any], indent: int) -> str:
    lines = ""
    for key, value in mapping.items():
        lines += " " * indent + (key if re.fullmatch(r"\w[\w. &-]*\w", key) else _format_json(key))
        lines += (
            f":\n{_format_block_mapping(value, indent + 2)}"
            if isinstance(value, dict)
            else f": {_format_json(value)}\n"
        )
    return lines


def _build_prepend_edit(root: Any, line: str) -> TextEdit:
    start = root.start_mark
    if root.flow_style:
        return start.index + 1, start.index + 1, '"' + line.replace(":", '":', 1) + ", "
    return start.index, start.index, f"{line}\n{' ' * start.column}"


def _build_insert_edit(text: str, parent: Any, addition: dict[str, Any]) -> TextEdit:
    if not isinstance(parent, yaml.MappingNode):  # a key with an empty value
        return parent.start_mark.index, parent.end_mark.index, f" {_format_json(addition)}"
    if parent.flow_style:
        insert_index = text.index("{", parent.start_mark.index) + 1
        return insert_index, insert_index, _format_json(addition)[1:-1] + ", " * bool(parent.value)
    # After the last line that is indented as far as the members, their comments included.
    indent, last_key_mark = parent.value[0][0].start_mark.column, parent.value[-1][0].start_mark
    insert_index = position = last_key_mark.index - last_key_mark.column
    for line in text[insert_index:].splitlines(keepends=True):
        if line.strip() and len(line) - len(line.lstrip(" ")) < indent and line.lstrip()[0] != "#":
            break
        position += len(line)
        if line.strip() and line.startswith(" " * indent):
            insert_index = position
    return insert_index, insert_index, _format_block_mapping(addition, indent)
