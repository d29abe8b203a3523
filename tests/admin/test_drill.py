from attestory.client import drill
from attestory.fixtures.scenario import load_example
from attestory.workspace import Workspace


def test_drill_detects_all_tampering_without_modifying_workspace(cli, bank):
    requests = (load_example("request", request_id=f"r{n}", amount_cents=1) for n in range(2100))
    assert all(verdict.permitted for verdict in bank.as_agent().decide_all(requests))
    before = bank.owner.checkpoint()
    assert cli("drill", "--json").get_column("result") == ["caught"] * 13
    assert bank.owner.checkpoint() == before and bank.owner.verify().state == "verified"


def test_drill_fails_when_check_is_disabled(cli, bank, monkeypatch):
    bank.request_refund()
    monkeypatch.setattr(drill, "check_receipt", lambda *_: None)
    assert "Caught 11 of 12" in cli("drill", code=1).out


def test_drill_skips_inapplicable_trials_on_new_ledger(bank, tmp_path):
    directory = Workspace.init(tmp_path / "new", "h-root", bank.get_key("h-root").public)
    with Workspace.open(directory, embed=True) as workspace:
        assert {trial.result for trial in workspace.drill()} == {"caught", "skipped"}
