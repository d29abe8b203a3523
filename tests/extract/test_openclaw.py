import unicodedata
from pathlib import Path

ADA = """\
---
pageType: entity
entityType: person
id: entity.ada
title: Adá Quill
aliases: [aq]
protected: true
personCard: {emails: [ada@example.com]}
relationships:
  - targetId: entity.initech
    kind: works-at
  - {targetTitle: Bo Reed, kind: plays-chess-with}
claims:
  - id: claim.tea
    text: >-
      Adá prefers
      tea.
    status: supported
  - {text: Adá keeps bees., status: refuted}
---
Notes.
"""
INITECH = "---\nentityType: team\nid: entity.initech\npageType: entity\n---\n# Initech\n"
FILES = {
    "MEMORY.md": "Long-term.",
    "memory/2026-01-02.md": "Daily.",
    "SOUL.md": "Instructions.",
    "skills/x/SKILL.md": "More instructions.",
    "wiki/entities/ada.md": ADA,
    "wiki/entities/initech.md": INITECH,
}


def write_openclaw_files(files):
    for name, text in files.items():
        Path("claw", name).parent.mkdir(parents=True, exist_ok=True)
        Path("claw", name).write_text(text)


def test_only_memory_files_are_sent_to_model(owner, server):
    write_openclaw_files(FILES)
    owner.extract("claw", server.make_model())
    assert {r["messages"][-1]["content"] for r in server.requests} == {"Long-term.", "Daily."}


def test_wiki_pages_import_without_model(owner):
    write_openclaw_files(FILES)
    results = owner.extract("claw", apply=True)
    assert [result.state for result in results].count("needs_model") == 2
    items = dict(pair for result in results for pair in result.items)
    assert {label for label, item in items.items() if item.action != "create"} == {
        "entity:aq",
        "relation:Adá Quill | plays-chess-with | Bo Reed",
        "claim:Adá Quill | Adá keeps bees.",
    }
    assert items["entity:aq"].similar_to == ["entity:Adá Quill"]
    claim, employment = owner.subgraph("Ada Quill").edges
    assert (claim.statement, employment.object) == ("Adá prefers tea.", "Initech")
    assert employment.quotes[0].quote == "targetId: entity.initech\n    kind: works-at"
    assert owner.belief("entity:Initech").belief.fields["type"] == "organization"
    assert owner.belief("entity:Adá Quill").belief.protected_by is None
    assert owner.recall("example.com").total == 0


def test_malformed_page_is_reported_and_others_are_read(owner):
    write_openclaw_files({"a.md": "---\npageType: entity\nclaims: [\n---\n", "b.md": ADA})
    malformed, valid = owner.extract("claw")
    assert (malformed.state, valid.state) == ("unreadable", "read")
    assert "a.md" in malformed.problems[0]


def test_no_break_space_in_front_matter_parses_as_space(owner):
    claims = (
        "  - text:\xa0Ada likes tea.\n"
        "  - {text:\xa0Ada keeps bees., status:\xa0refuted}\n"
        "\xa0\xa0-\xa0text: Le prix\xa0:\xa05 euros.\n"
        "    status: contested\xa0\n"
    )
    write_openclaw_files({"a.md": f"---\npageType: entity\ntitle:\xa0Ada\nclaims:\n{claims}---\n"})
    [result] = owner.extract("claw")
    assert {label: item.action for label, item in result.items} == {
        "entity:Ada": "create",
        "claim:Ada | Ada likes tea.": "create",
        "claim:Ada | Ada keeps bees.": "held",
        "claim:Ada | Le prix : 5 euros.": "held",
    }


def test_page_in_other_unicode_form_yields_same_items(owner):
    write_openclaw_files({"a.md": ADA, "b.md": unicodedata.normalize("NFD", ADA)})
    composed, decomposed = owner.extract("claw", apply=True)
    assert "claim:Adá Quill | Adá prefers tea." in dict(composed.items)
    assert "evidence for claim:Adá Quill | Adá prefers tea." in dict(decomposed.items)
    assert owner.recall("tea", "claim").total == 1
