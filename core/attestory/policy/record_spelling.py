"""Reject record type and field names that nearly match the policy's.

They differ only by case, separators or a plural suffix. With `Cases` for `case`, a forbid would
be skipped.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from attestory.errors import BadInput
from attestory.policy.document import ParsedPolicy

RecordShape = tuple[str, tuple[str, ...]]
"""A record's type, and the names of its fields."""


def check_spelling(policy: ParsedPolicy, records: Iterable[RecordShape]) -> None:
    shapes = defaultdict[str, set[tuple[str, ...]]](set)
    for record_type, names in records:
        shapes[record_type].add(names)
    _check_near_matches("the type", {*shapes}, policy.record_types, suffixes=("", "s"))
    for record_type in sorted(policy.record_types & shapes.keys()):
        expected_names = {*(policy.rules.get_types(record_type).get_read_fields("record") or ())}
        for names in sorted(shapes[record_type]):
            _check_near_matches(f"the {record_type} field", {*names}, expected_names)


def _check_near_matches(
    label: str, actual_names: set[str], expected_names: set[str], suffixes: tuple[str, ...] = ("",)
) -> None:
    missing_names = {
        _normalize_name(name) + suffix: name
        for name in expected_names - actual_names
        for suffix in suffixes
    }
    for name in sorted(actual_names - expected_names):
        if expected := missing_names.get(_normalize_name(name)):
            raise BadInput(
                f"the policy reads {label} {expected}, but records have {name}; rename one of them"
            )


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())
