"""Schemas, changes to them, and their check packs."""

import hashlib
import shutil

import pytest

from attestory.errors import BadInput, Conflict
from attestory.memory.schema import read_schema
from tests.memory.helpers import SALES, get_item_actions, make_batch, make_note, propose_notes


@pytest.fixture
def schema_editor(tmp_path):
    """A function that edits a copy of the sales schema and returns its path."""
    directory = shutil.copytree(SALES, tmp_path / "sales")

    def replace_text(old="", new="", file="schema.yaml"):
        text = (directory / file).read_text()
        assert old in text
        (directory / file).write_text(text.replace(old, new, 1))
        return directory / "schema.yaml"

    return replace_text


def test_misspelled_option_error_includes_line_number(schema_editor):
    with pytest.raises(BadInput, match=r"did you mean near_duplicate_check.*line 12"):
        read_schema(schema_editor("near_duplicate_check", "near_duplicate_chek"))


def test_scoped_schema_isolates_scopes(bank, schema_editor):
    bank.owner.set_schema(schema_editor("name: sales", "name: sales\nidentity: scoped"))
    for team in ("Harbour", "Summit"):
        assert (
            propose_notes(bank.owner, make_note("n", team), companies=["Globex"], team=team).action
            == "create"
        )
    assert propose_notes(bank.owner, make_note("m"), team="Valley").checks == ["refs_exist"]
    assert bank.owner.belief("note:n", scope="Summit").belief.claim == "Summit"
    with pytest.raises(BadInput, match="give --tenant or --scope"):
        bank.owner.belief("note:n")


def test_schema_change_previews_breakages_and_ignores_comments(bank, scout, sam, schema_editor):
    propose_notes(scout, make_note("n"), companies=["Globex Corp"])
    bank.owner.set_schema(schema_editor("name: sales", "# A comment.\nname: sales"))
    assert not sam.queue().holds[0].stale
    stricter = read_schema(schema_editor("[statement]", "[statement, confidence]"))
    assert [(b.id, b.problem) for b in sam.breakages(stricter)] == [
        ("note:n", "it lacks the required confidence")
    ]
    bank.owner.set_schema(stricter)
    assert sam.queue().holds[0].stale
    with pytest.raises(Conflict, match="belongs to the schema sales"):
        bank.owner.set_schema(schema_editor("name: sales", "name: other"))


PACK = """
from attestory.memory import Finding, Verdict

def confident(context):
    return [
        Finding("confident", context.iid_of(kind, item), Verdict.{verdict}, "give a confidence")
        for _, kind, item in context.sections()
        if kind == "note" and "confidence" not in item
    ]

REGISTRY = [("confident", confident)]
"""


@pytest.fixture
def pack_installer(bank, scout, schema_editor):
    path = schema_editor("name: sales", "name: sales\nchecks: [pack.py:REGISTRY]")

    def install_pack(code):
        path.with_name("pack.py").write_text(code)
        bank.owner.set_schema(path)
        return path.with_name("pack.py")

    return install_pack


def test_check_pack_evaluates_items_and_affects_fingerprint(scout, sam, pack_installer):
    pack_installer(PACK.format(verdict="REQUIRE_APPROVAL"))
    plan = scout.propose(make_batch(make_note("sure", confidence=5), make_note("unsure")))
    assert get_item_actions(plan) == {"note:sure": "create", "note:unsure": "held"}
    pack_installer(PACK.format(verdict="BLOCK"))
    [row] = sam.queue().holds
    assert row.stale
    assert "give a confidence" in sam.approve(row, "fine").detail


@pytest.mark.parametrize(
    "code",
    [
        "1 / 0",
        "raise SystemExit",
        "REGISTRY = [('collision', list)]",
        "REGISTRY = [('x', lambda c: 5)]",
    ],
)
def test_failing_check_pack_blocks_item(scout, pack_installer, code):
    pack_installer(code)
    assert propose_notes(scout, make_note("n")).checks == ["check_pack"]


def test_only_signed_check_pack_runs_and_only_for_writes(
    bank, scout, pack_installer, tmp_path, home
):
    marker_file = tmp_path / "ran"
    code = f"open({str(marker_file)!r}, 'w').close(); REGISTRY = []"
    path = pack_installer(code)
    bank.close()
    bank.open()
    assert (bank.owner.verify().state, bank.owner.recall().total) == ("verified", 1)
    path.write_text(code + " # edited")
    assert propose_notes(bank.as_agent("scout"), make_note("n")).checks == ["check_pack"]
    assert not marker_file.exists()
    cached_pack = (
        home / "config/attestory/packs" / f"{hashlib.sha256(code.encode()).hexdigest()}.py"
    )
    cached_pack.parent.mkdir(parents=True)
    cached_pack.write_text(code)
    assert propose_notes(bank.as_agent("scout"), make_note("n")).action == "create"
    assert marker_file.exists()


@pytest.fixture
def kinds_setter(bank, tmp_path):
    """A function that sets a schema with the `node_kinds` in `text`."""

    def set_schema(text, identity="global"):
        path = tmp_path / "site.yaml"
        path.write_text(f"identity: {identity}\nnode_kinds: {{{text}}}")
        bank.owner.set_schema(path)

    return set_schema


def make_node_batch(**items):
    return {"source": "s", "date": "2026-07-03", "scope": "north", "nodes": items}


def test_restored_kind_reference_blocks_target_retraction(bank, kinds_setter):
    kinds_setter("room: {}, desk: {}")
    bank.owner.propose(make_node_batch(room=[{"key": "r"}], desk=[{"key": "d", "room": "r"}]))
    kinds_setter("room: {}")
    kinds_setter("room: {}, desk: {refs: {room: room}}")
    [item] = bank.owner.propose(make_node_batch(room=[{"key": "r", "retract": True}])).items
    assert item.checks == ["refs_exist"]


def test_identity_mode_is_fixed_for_kind_with_beliefs(bank, kinds_setter):
    kinds_setter("room: {}")
    bank.owner.propose(make_node_batch(room=[{"key": "r"}]))
    kinds_setter("desk: {}", "scoped")
    with pytest.raises(Conflict, match="room has beliefs"):
        kinds_setter("desk: {}, room: {}", "scoped")


def test_schema_rejects_vocabularies_sharing_one_file(schema_editor):
    with pytest.raises(BadInput, match=r"give vocabulary\.yaml one name"):
        read_schema(
            schema_editor("vocabularies:\n", "vocabularies:\n  themes: ./vocabulary.yaml\n")
        )


def test_gap_is_removed_with_its_vocabulary(bank, scout, sam, schema_editor):
    sam.approve(
        propose_notes(scout, make_note("n", topic=..., unmapped_gap="data-residency")).hold, "real"
    )
    as_of = f"@{bank.owner.status().size - 1}"
    schema_editor("topics: vocabulary", "themes: vocabulary")
    bank.owner.set_schema(schema_editor("topic: topics", "topic: themes"))
    assert (scout.known_gaps().total, scout.known_gaps(as_of).total) == (0, 1)
