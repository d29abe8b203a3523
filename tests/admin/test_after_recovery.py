"""Replay, bundles, the graph, the questions and publishing, across changes of key and losses."""

import io
import shutil

import duckdb
import pytest

from attestory import Workspace
from attestory.admin.recovery import restore_ledger
from attestory.bundles.verification import verify_bundle
from attestory.errors import Invalidated
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.ledger.trust import Evidence
from attestory.publish.publisher import Publisher
from attestory.publish.target import TargetAddress
from attestory.verification.verifier import read_evidence
from tests.format.generate_history import lose_entries, reissue_authority, write_full_history

QUESTION_PARAMETERS = {
    "person": "h-alex",
    "agent": REFUND_AGENT,
    "request": "last",
    "belief": "note:a",
}
QUESTION_PARAMETERS |= {"policy": "REFUND-POLICY-1.0", "mandate": "anew"}


def get_latest_evidence(workspace):
    return [Evidence("the latest", workspace.checkpoint())]


def read_query_results(workspace, as_of):
    graph = io.BytesIO()
    workspace.export_graph(graph, "nquads", as_of=as_of)
    answers = {}
    for question in workspace.questions():
        provided = {
            name: value
            for name, value in QUESTION_PARAMETERS.items()
            if name in question.parameters
        }
        answers[question.name] = workspace.question(question.name, provided, as_of).rows
    return graph.getvalue(), answers, workspace.replay(as_of=as_of)


def test_ledger_export_and_restored_copy_give_equal_results(tmp_path):
    with write_full_history(tmp_path) as bank:
        evidence, as_of = get_latest_evidence(bank.owner), f"@{bank.owner.status().size - 1}"
        _, answers, replayed = live = read_query_results(bank.owner, as_of)
        assert replayed.decisions and not replayed.differences
        assert [row[1].rpartition(":")[2] for row in answers["reach-of-person"]] == ["anew"]
        assert bank.owner.validate().violations == []
        rotated = 'ASK { [] gov:changeType "person.rotate" ; gov:changes human:h-alex }'
        assert bank.owner.sparql(rotated).rows == [["true"]]
        bank.owner.export(tmp_path / "export")
    shutil.rmtree(bank.directory)
    assert restore_ledger(str(tmp_path / "export"), bank.directory).state == "verified"
    for directory in (tmp_path / "export", bank.directory):
        with Workspace.open(
            directory, key=bank.get_key("h-root"), embed=True, evidence=evidence
        ) as copy:
            assert read_query_results(copy, as_of) == live
            bundled = copy.bundle(tmp_path / f"from-{directory.name}")
            assert verify_bundle(bundled.folder, evidence).state == "verified"


def test_bundle_is_unverified_under_rotated_key(bank, tmp_path):
    bank.request_refund()
    directory, old_key = bank.owner.bundle(tmp_path / "bundle").folder, bank.owner.status().log_key
    bank.owner.rotate()
    assert verify_bundle(directory, log_keys=[old_key]).state == "verified"
    assert verify_bundle(directory, log_keys=[bank.owner.status().log_key]).state == "unverified"
    assert verify_bundle(directory, get_latest_evidence(bank.owner)).state == "unverified"


def test_anchor_verifies_bundle_across_rotation(bank, tmp_path):
    bank.owner.add_anchor(str(tmp_path / "share"))
    for step in (bank.request_refund, bank.owner.rotate, bank.request_refund):
        step()
        bank.owner.publish_anchors()
    anchor = [read_evidence(tmp_path / "share")]
    extended_bundle = bank.owner.bundle(tmp_path / "joined", extends=anchor).folder
    assert verify_bundle(extended_bundle, anchor).state == "verified"


def test_fork_appended_to_anchor_is_not_verified(bank, tmp_path, monkeypatch):
    bank.close()
    shutil.copytree(bank.directory, tmp_path / "fork")
    bank.open()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    original_checkpoint = bank.owner.checkpoint()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    key, clock = bank.get_key("h-root"), bank.clock
    with Workspace.open(tmp_path / "fork", key=key, embed=True, clock=clock) as fork:
        fork.adopt()
        fork.grant("h-kim", "approver")
        anchor = [Evidence.from_notes("the anchor", [original_checkpoint, fork.checkpoint()])]
        standalone_bundle = fork.bundle(tmp_path / "alone").folder
        extended_bundle = fork.bundle(tmp_path / "joined", extends=anchor).folder
    assert verify_bundle(standalone_bundle, anchor).state == "unverified"
    assert verify_bundle(extended_bundle, anchor).state == "invalidated"


def test_bundle_reports_loss_and_lost_checkpoint_does_not_verify(bank, tmp_path):
    bank.request_refund()
    lost = lose_entries(bank, tmp_path)
    reissue_authority(bank)
    bank.request_refund()
    combined_evidence = [Evidence.from_notes("the anchor", [lost, bank.owner.checkpoint()])]
    directory = bank.owner.bundle(
        tmp_path / "bundle", "type:decision", extends=combined_evidence
    ).folder
    assert verify_bundle(directory, get_latest_evidence(bank.owner)).state == "verified"
    for provided in (combined_evidence, [Evidence("the lost", lost)]):
        origin = verify_bundle(directory, provided).origin
        assert origin.state == "unverified" and "given up" in origin.summary
    page = (directory / "report.html").read_text()
    for heading in ("Afterwards", "Revoked before"):
        assert f"{heading}</dt><dd><div>h-root carried on under a new origin" in page


def test_publish_resumes_after_loss_unless_target_has_lost_entries(bank, tmp_path):
    behind, ahead = (TargetAddress("parquet", str(tmp_path / name)) for name in ("behind", "ahead"))
    bank.owner.rotate()
    Publisher(bank.owner).save_target(behind)
    Publisher(bank.owner).publish_entries(behind)
    lose_entries(bank, tmp_path, lambda: Publisher(bank.owner).publish_entries(ahead))
    publisher = Publisher(bank.owner)
    assert publisher.list_targets() == [behind]
    assert publisher.publish_entries(behind).behind == 0
    sql = "SELECT type FROM read_parquet(?) WHERE seq >= 9 ORDER BY seq"
    types = duckdb.execute(sql, [f"{behind.place}/entries/*/*.parquet"]).fetchall()
    assert types == [("ledger.rotate",), ("ledger.recover",)]
    with pytest.raises(Invalidated, match="does not extend"):
        publisher.publish_entries(ahead)
