"""Every entry type is registered with every aspect, and one registration is enough."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import duckdb
import msgspec
import pytest

import attestory
from attestory.authority.free_text import FREE_TEXT_FIELDS
from attestory.authority.people import RemovePerson
from attestory.authority.statement import Act
from attestory.ledger.entry import Body
from attestory.queries.views import VIEWS
from attestory.state.fold import decode_entry
from attestory.state.registry import (
    ENTRY_TYPES,
    REFERENCE_COLUMNS,
    EntryType,
    get_references,
    register_entry_type,
)

PACKAGE = Path(attestory.__file__).parent
STORED_EXPORTS = sorted(Path(__file__).parents[1].glob("format/*/export/entries.jsonl"))
ASPECTS = {"columns": {}, "rdf": None, "erasable": (), "is_ledger_wide": True}


def iter_classes_with_type():
    """Yield each class that assigns `TYPE`, even in a module that nothing imports."""
    for path in PACKAGE.rglob("*.py"):
        if "TYPE" not in (source := path.read_text("utf-8")):
            continue
        module_name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for node in ast.parse(source).body:
            if isinstance(node, ast.ClassDef):
                cls = getattr(importlib.import_module(module_name), node.name)
                if issubclass(cls, Body | Act) and "TYPE" in vars(cls):
                    yield cls


def get_field_types(struct_type):
    return {field.name: field.type for field in msgspec.structs.fields(struct_type)}


def test_every_body_and_act_class_is_registered():
    registered = {entry_type.body_type for entry_type in ENTRY_TYPES.values()}
    assert set(iter_classes_with_type()) == registered


@pytest.mark.parametrize("entry_type", ENTRY_TYPES.values(), ids=ENTRY_TYPES)
def test_registration_has_every_aspect(entry_type):
    body_type = entry_type.body_type
    assert body_type.format_summary not in (Body.format_summary, Act.format_summary)
    assert body_type.apply_to_state is not Act.apply_to_state
    for path in (*entry_type.columns.values(), *entry_type.erasable):
        field_type = body_type
        for name in path.split("."):
            field_type = get_field_types(field_type)[name]
    assert set(entry_type.bundled_types) <= ENTRY_TYPES.keys()
    fields = get_field_types(body_type).keys()
    assert fields & {"agent_id", "mandate_id", "hold", "permit", "cause"} <= set(
        entry_type.columns.values()
    )
    if issubclass(body_type, Act):
        assert body_type.ROLES
        assert fields & set(FREE_TEXT_FIELDS) <= set(entry_type.erasable)


@pytest.mark.parametrize("path", STORED_EXPORTS, ids=lambda path: path.parts[-3])
def test_stored_entries_match_their_registration(path):
    lines = path.read_text("utf-8").removesuffix("\n").split("\n")
    view = VIEWS["timeline"].replace("{entries}", "(SELECT unnest($1) seq, unnest($2) line)")
    with duckdb.connect() as connection:
        sql = f"SELECT {', '.join(REFERENCE_COLUMNS)} FROM ({view}) ORDER BY seq"
        rows = connection.execute(sql, [list(range(len(lines))), lines]).fetchall()
    entries = [decode_entry(line.encode()) for line in lines]
    assert rows == [tuple(get_references(entry).values()) for entry in entries]
    assert {entry.tenant for entry in entries if ENTRY_TYPES[entry.type].is_ledger_wide} == {None}


@pytest.mark.parametrize("aspect", ASPECTS)
def test_registration_without_aspect_raises(aspect):
    with pytest.raises(TypeError, match=aspect):
        EntryType(RemovePerson, **{name: ASPECTS[name] for name in ASPECTS.keys() - {aspect}})


def test_unknown_column_raises():
    with pytest.raises(TypeError, match="person"):
        EntryType(RemovePerson, **ASPECTS | {"columns": {"person": "name"}})


def test_duplicate_registration_raises():
    with pytest.raises(TypeError, match="registered twice"):
        register_entry_type(EntryType(RemovePerson, **ASPECTS))


def test_toy_entry_type_needs_one_module_and_one_registration(tmp_path):
    script = Path(__file__).with_name("toy_entry_type.py")
    result = subprocess.run(
        [sys.executable, script, tmp_path], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
