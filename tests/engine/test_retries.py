"""A write that is sent again after a lost reply is applied once."""

import shutil

import pytest

from attestory.authority.integration_settings import SetWebhook
from attestory.errors import BadInput
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.gate.outcomes import STATUSES, check_status
from attestory.operations import actions, integration_settings, ledger_keys, statements
from attestory.operations.access import CallContext, Credential
from attestory.operations.webhook import Webhook, WebhookStore
from attestory.policy.records import SetRecords
from attestory.workspace import Workspace
from tests.engine.helpers import get_engine, pause_writer, restart_server
from tests.memory.helpers import make_batch, make_note


def test_repeated_outcome_is_recorded_once_across_restart(bank):
    request_id = bank.request_refund().request_id
    first = bank.as_agent().outcome(request_id, "succeeded", "rf-1")
    assert bank.as_agent().outcome(request_id, "succeeded", "rf-1") == first
    restart_server(bank)
    assert bank.as_agent().outcome(request_id, "succeeded", "rf-1") == first
    assert bank.owner.status().size == first.seq + 1


def test_repeated_outcome_in_one_commit_is_recorded_once(bank):
    arguments = actions.record_outcome.input_type(bank.request_refund().request_id, "failed")
    call = CallContext(get_engine(bank), Credential(bank.tokens[REFUND_AGENT]))
    with pause_writer(bank):
        futures = [actions.record_outcome.run_handler(call, arguments) for _ in range(2)]
    assert [future.result().seq for future in futures] == [10, 10]


def test_repeated_outcome_with_secret_is_masked_and_recorded_once(bank):
    report = (
        bank.request_refund().request_id,
        "failed",
        "https://deploy:Xk29fLq07v@git.example/r.git",
    )
    first = bank.as_agent().outcome(*report)
    assert "git.example" in first.summary and "Xk29" not in first.summary
    assert bank.as_agent().outcome(*report) == first


def test_changed_outcome_is_recorded(bank):
    request_id = bank.request_refund().request_id
    reports = [("failed", "a"), ("failed", "b"), ("succeeded", None), ("failed", "b")]
    assert [bank.as_agent().outcome(request_id, *report).seq for report in reports] == [
        10,
        11,
        12,
        13,
    ]


def test_repeated_webhook_statement_is_recorded_once_and_stores_settings(bank):
    webhook = Webhook.from_url("http://127.0.0.1:9/events")
    envelope = bank.owner.sign(webhook.to_act())
    first = bank.owner.call(integration_settings.set_webhook, envelope, webhook)
    settings = WebhookStore(get_engine(bank).key_store.directory)
    settings.save_webhook(None, 0)  # as after a crash between the commit and the settings
    restart_server(bank)
    assert bank.owner.call(integration_settings.set_webhook, envelope, webhook) == first
    assert (settings.load_webhook(), bank.owner.status().size) == (webhook, first.seq + 1)


def test_superseded_webhook_statement_does_not_change_settings(bank):
    removal = bank.owner.sign(SetWebhook())
    first = bank.owner.call(integration_settings.set_webhook, removal)
    bank.owner.set_webhook("http://127.0.0.1:9/events")
    assert bank.owner.call(integration_settings.set_webhook, removal) == first
    assert bank.owner.webhook().host == "127.0.0.1"


def test_repeated_rotation_is_recorded_once(bank):
    envelope = bank.owner.sign(bank.owner.call(ledger_keys.prepare_rotation))
    first = bank.owner.call(ledger_keys.rotate_ledger_key, envelope)
    restart_server(bank)
    assert bank.owner.call(ledger_keys.rotate_ledger_key, envelope) == first


def test_repeated_adoption_is_recorded_once(bank, tmp_path):
    bank.close()
    shutil.copytree(bank.directory, tmp_path / "copy")
    with Workspace.open(tmp_path / "copy", key=bank.get_key("h-root"), embed=True) as copy:
        envelope = copy.sign(copy.call(ledger_keys.prepare_adoption))
        assert [copy.call(ledger_keys.adopt_ledger, envelope).seq for _ in range(2)] == [9, 9]


def test_repeated_statement_batch_is_recorded_once(bank):
    acts = [SetRecords("default", "order", {key: {"n": 1}}) for key in "ab"]
    envelopes = bank.owner._sign_all(acts)
    first = bank.owner.call(statements.submit_statements, envelopes)
    assert bank.owner.call(statements.submit_statements, envelopes) == first
    assert bank.owner.status().size == 11


def test_repeated_agent_ingest_is_recorded_once(bank, scout):
    held = make_note("held", "They work nights.", topic=..., unmapped_gap="night-shifts")
    items = make_batch(make_note("new"), held, make_note("blocked", topic="no.such.topic"))
    first = scout.propose(items)
    assert [item.action for item in first.items][1:] == ["held", "blocked"]
    size = bank.owner.status().size
    restart_server(bank)
    repeated = bank.as_agent("scout").propose(items)
    assert (repeated.seq, repeated.items[1].hold) == (first.seq, first.items[1].hold)
    assert bank.owner.status().size == size
    bank.advance_clock(hours=1)
    assert bank.as_agent("scout").propose(items).seq == size


def test_repeated_agent_ingest_that_changes_memory_is_recorded(bank, scout):
    original = make_batch(make_note("a", "They like tea."))
    first = scout.propose(original)
    [held] = scout.propose(make_batch(make_note("a", "They like green tea."))).items
    bank.as_person("h-sam").approve(held.hold, "checked")
    assert scout.propose(original).seq > first.seq


@pytest.mark.parametrize(
    ("expected", "statuses"),
    [
        ("succeeded", "sucess success Succeeded succeded SUCCESS ok done completed succesful"),
        ("failed", "faild fialed FAILED failure error fail"),
        ("cancelled", "canceled cancled aborted"),
        ("not_run", "not-run notRun"),
        ("mismatched", "mismatch"),
    ],
)
def test_misspelt_status_is_refused_with_suggestion(expected, statuses):
    for status in statuses.split():
        with pytest.raises(BadInput, match=f"did you mean '{expected}'"):
            check_status(status)


def test_known_and_custom_statuses_are_recorded(bank):
    request_id = bank.request_refund().request_id
    custom = "refunded settled partial mailed matched exceeded restarted failover timeout 完了"
    for status in (*STATUSES, *custom.split()):
        assert bank.as_agent().outcome(request_id, status).summary.endswith(status)


def test_outcome_command_refuses_misspelt_status(bank, cli):
    result = cli("outcome", bank.request_refund().request_id, "--status", "sucess", code=2)
    assert "succeeded" in result.err
    assert bank.owner.status().size == 10
