"""kgg's conformance cases, through an adapter. It compares verdicts, checks and trust, not wording.

Adapted everywhere:
- A dry run records nothing here, so `approve` first applies the file, which opens its holds.
- An approved item is applied immediately, so the next `ingest` reports the approval's action.
- Schemas here coexist, each with its own kinds, so a step first sets the schema that it names.
- kgg's audit line N is the first entry of the Nth applied ingest.
The steps in WAIVED are skipped.
"""

import json
import shutil

import duckdb
import pytest
import yaml

from attestory.authority.agents import GrantAgent
from attestory.errors import BadInput
from attestory.memory.schema import read_schema
from tests.conftest import SHARED

CASES = """approval-partial approvals-bound-to-policy audit-chain audit-chain-structural
    contradiction-ledger gap-join-key graded-verdicts held-for-approval near-duplicate-keys
    provenance read-integrity schema-validation silent-overwrite taxonomy-drift""".split()  # noqa: SIM905
MESSAGE_KEYS = {"message_contains", "halt_reason_contains", "detail_contains", "reason_contains"}
MESSAGE_KEYS |= {"integrity_reason_contains", "errors_contain", "schema_errors_contain"}

# Maps (case name, 1-based step number) to the reason for skipping the step.
SKIPPED_STEPS = {
    ("approvals-bound-to-policy", 3): "a hold has an id, so no approval is ambiguous",
    (
        "approvals-bound-to-policy",
        5,
    ): "the approval applied the item, so no approval remains to carry over",
}
COUNTERS = {"created": "create", "superseded": "supersede", "unmapped": "create_unmapped"}


class Adapter:
    """Run conformance steps. A step's name in the case file is the name of the method."""

    def __init__(self, bank, directory, files):
        self.bank, self.directory, self.ingest_seqs, self.approved_actions = bank, directory, [], {}
        shutil.copytree(SHARED / "data/kgg/gtm", directory / "gtm")
        for name, text in files.items():
            (directory / f"{name}.yaml").write_text(text)
        bank.add_agent("writer", "default")
        bank.owner.submit(GrantAgent("writer", "memory"))

    def load_schema(self, name):
        schema_path = self.directory / f"{name}.yaml"
        if not schema_path.exists():
            return read_schema(self.directory / "gtm/schema.yaml")
        schema_path.write_text(schema_path.read_text().replace("name: other", "name: gtm"))
        return read_schema(schema_path)

    def validate_schema(self, schema):
        try:
            return {"valid": bool(self.load_schema(schema))}
        except BadInput:
            return {"valid": False}

    def ingest(self, file, schema=None, apply=False, approve_all=False, owner=None):
        if not self.validate_schema(schema)["valid"]:
            return {"schema_invalid": True}
        self.bank.owner.set_schema(self.load_schema(schema))
        try:
            plan = self.bank.as_agent("writer").ingest(self.directory / f"{file}.yaml", apply=apply)
        except BadInput:
            return {"halted": True}
        self.ingest_seqs += [plan.seq] * apply
        if approve_all:
            self.approve_items(plan, [item.id for item in plan.items])
        items = {item.id: item.action for item in plan.items} | self.approved_actions
        self.approved_actions = {} if apply else self.approved_actions
        item_actions = [*items.values()]
        names = (*COUNTERS, "unchanged", "held", "blocked")
        return {
            "items": items,
            "checks_fired": {check for item in plan.items for check in item.checks},
            "applied": {name: item_actions.count(COUNTERS.get(name, name)) for name in names},
            "gap_slugs": self.gaps()["slugs"],
        }

    def approve_items(self, plan, ids):
        holds = {item.id: item.hold for item in plan.items if item.action == "held"}
        granted = [name for name in ids if name in holds]
        self.approved_actions |= {
            name: self.bank.owner.approve(holds[name], "ok").action for name in granted
        }
        return {"granted": granted, "unmatched": [name for name in ids if name not in holds]}

    def approve(self, file, items, schema=None):
        self.bank.owner.set_schema(self.load_schema(schema))
        return self.approve_items(
            self.bank.as_agent("writer").propose(self.directory / f"{file}.yaml"), items
        )

    def tamper(self, how, line=1):
        self.bank.close()
        seq = self.ingest_seqs[line - 1]
        with duckdb.connect(self.bank.directory / "ledger.duckdb") as ledger:
            if how == "append_forged":
                [(seq, text)] = ledger.sql(
                    "SELECT seq, line FROM entries ORDER BY seq DESC LIMIT 1"
                ).fetchall()
                forged = json.dumps(json.loads(text) | {"seq": seq + 1}, separators=(",", ":"))
                ledger.execute("INSERT INTO entries (seq, line) VALUES (?, ?)", [seq + 1, forged])
            elif how == "drop":
                ledger.execute("DELETE FROM entries WHERE seq = ?", [seq])
            else:
                ledger.execute(
                    "UPDATE entries SET line = replace(line, 'writer', 'wrider') WHERE seq = ?",
                    [seq],
                )
        self.bank.open()
        return {}

    def verify_audit(self):
        report = self.bank.owner.verify(views=False)
        broken_line = self.ingest_seqs.index(report.faults[0].seq) + 1 if report.faults else None
        return {"ok": report.state == "verified", "broken_at": broken_line}

    def explain(self, id):
        explanation = self.bank.owner.belief(id)
        return {
            "exists": explanation.exists,
            "integrity": explanation.integrity,
            "revision": explanation.revision,
            "versions": len(explanation.history) - 1,
            "prior_claims": [belief.claim for belief in explanation.history[:-1]],
            "audit_entry_found": explanation.exists
            and bool(self.bank.owner.explain(f"@{explanation.belief.seq}")),
            "contradictions_active": sum(
                row.state == "active" for row in explanation.contradictions
            ),
            "contradicts_with": [
                n for row in explanation.contradictions for n in row.nodes if n != id
            ],
            "gap_slug": explanation.belief and explanation.belief.gap,
        }

    def contradictions(self, state="active"):
        rows = self.bank.owner.contradictions(state).rows
        return {
            "count": len(rows),
            "detectors": [row.detector for row in rows],
            "pairs": [list(row.nodes) for row in rows],
            "snapshots_retained": all(side.claim for row in rows for side in row.sides),
        }

    def gaps(self):
        scopes = {row.slug: row.scopes for row in self.bank.owner.gaps().rows if row.observations}
        return {"slugs": list(scopes), "independent_scopes": scopes}


@pytest.mark.parametrize("name", CASES)
def test_conformance_case_passes(bank, shared_data, tmp_path, name):
    directory = shared_data / "kgg/conformance"
    assert sorted(path.stem for path in directory.glob("*.yaml")) == sorted(CASES)
    case = yaml.safe_load((directory / f"{name}.yaml").read_text())
    adapter = Adapter(bank, tmp_path / "case", case["files"])
    for step_number, step in enumerate(case["steps"], 1):
        if (name, step_number) in SKIPPED_STEPS:
            continue
        expected = step.pop("expect", None) or {}
        [(method_name, arguments)] = step.items()
        actual = getattr(adapter, method_name)(**arguments or {})
        for key in expected.keys() - MESSAGE_KEYS:
            if isinstance(expected[key], dict):
                assert expected[key].items() <= actual[key].items(), (step_number, key)
            elif key == "checks_fired":
                assert set(expected[key]) <= actual[key], step_number
            else:
                assert actual[key] == expected[key], (step_number, key)


def test_sample_ingest_counts_match_kgg(bank, shared_data):
    bank.owner.set_schema(shared_data / "kgg/gtm/schema.yaml")
    sample = shared_data / "kgg/gtm/sample.yaml"
    assert bank.owner.propose(sample).counts == {"create": 7, "held": 1}
    assert bank.owner.propose(sample).counts == {"unchanged": 7, "held": 1}
    assert (bank.owner.contradictions().total, bank.owner.gaps().rows[0].observations) == (0, 0)
