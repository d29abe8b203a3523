"""Content that OpenClaw marks as private is neither sent to a model nor logged."""

from pathlib import Path

import pytest

from tests.extract.test_openclaw import write_openclaw_files

PAGE = "---\npageType: entity\nid: entity.ada\ntitle: Ada\n{}\n---\n"
EVIDENCE = """\
claims:
  - evidence:
      - kind: chat
        privacyTier: {}
        note: CONFIDENTIAL
    text: Ada prefers tea.
  - {{text: Ada keeps bees., evidence: [{{privacyTier: public}}]}}"""


def export_ledger(owner):
    owner.export("export")
    return Path("export/entries.jsonl").read_text()


@pytest.mark.parametrize("tier", ["private", "local-private", "'Sensitive'", "[secret]"])
def test_claim_with_private_evidence_is_held_without_its_note(owner, server, tier):
    write_openclaw_files({"ada.md": PAGE.format(EVIDENCE.format(tier))})
    [result] = owner.extract("claw", server.make_model(), apply=True)
    actions = {label: item.action for label, item in result.items}
    assert actions["claim:Ada | Ada prefers tea."] == "held"
    assert actions["claim:Ada | Ada keeps bees."] == "create"
    assert "CONFIDENTIAL" not in export_ledger(owner)
    server.respond = lambda prompt: {"sentences": []}
    owner.ask("What about Ada?", server.make_model())
    [request] = server.requests
    assert "bees" in str(request)
    assert "prefers tea" not in str(request)


def test_private_pages_and_items_are_not_imported(owner):
    items = """\
claims: [{text: CONFIDENTIAL, privacyTier: sensitive}]
relationships:
  - {targetTitle: CONFIDENTIAL, privacyTier: confirm-before-use}
  - {targetId: entity.hidden, kind: works-at}
  - {targetTitle: Initech, kind: works-at, privacyTier: local-private, note: CONFIDENTIAL}"""
    hidden = "---\npageType: entity\nid: entity.hidden\nprivacyTier: sensitive\n---\n# CONFIDENTIAL"
    card = "---\npersonCard: {lane: CONFIDENTIAL, privacyTier: sensitive}\npageType: entity\n---\n"
    write_openclaw_files({"ada.md": PAGE.format(items), "hidden.md": hidden, "untitled.md": card})
    skipped, ada, untitled = owner.extract("claw", apply=True)
    assert (skipped.state, ada.state, untitled.state) == ("skipped", "read", "read")
    assert ada.problems == ["items marked as private and not imported: 3"]
    assert dict(ada.items)["entity:Initech"].action == "held"
    assert "CONFIDENTIAL" not in export_ledger(owner)


@pytest.mark.parametrize(
    "front_matter",
    [
        "---\nprivacyTier: sensitive\n---",
        "---\npageType: source\nprivacyTier: local-private\n---",
        "---\npageType: synthesis\nevidence:\n  - privacyTier: private\n---",
        '---\n{"personCard": {"privacyTier": "public-after-review"}}\n---',
        "---\r\npageType: source\r\nprivacyTier:\xa0private\r\n",
        "---\npageType: source\nprovenanceMode: unsafe-local\n---",
        "---\npageType: report\n---",
    ],
)
def test_file_with_privacy_marker_is_not_sent_even_if_named(owner, server, front_matter):
    write_openclaw_files(
        {"a.md": f"{front_matter}\nCONFIDENTIAL", "b.md": "---\nprivacyTier: public\n---\nOpen."}
    )
    results = owner.extract(["claw/a.md", "claw/b.md"], server.make_model())
    assert [result.state for result in results] == ["skipped", "read"]
    assert "CONFIDENTIAL" not in str(server.requests)
