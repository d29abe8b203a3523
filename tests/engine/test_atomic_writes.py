"""A write of several entries is applied completely or not at all."""

import asyncio

import msgspec
import pytest

from attestory.authority.agents import AddAgent
from attestory.authority.people import GrantRole
from attestory.client import authority
from attestory.engine.writer import Writer
from attestory.errors import BadInput, NotFound, Unavailable
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from attestory.gate.outcomes import Outcome
from attestory.operations import actions, statements
from attestory.operations.access import CallContext, Credential
from attestory.policy.records import RemoveRecords, SetRecords
from attestory.server.request_batcher import RequestBatcher
from attestory.storage.duckdb_log import LogStore
from tests.engine.helpers import get_engine, pause_writer, run_until_killed, write_records
from tests.memory.helpers import make_batch, make_note


def make_decision_job(bank, request_id):
    call = CallContext(get_engine(bank), Credential(bank.tokens[REFUND_AGENT]))
    request = load_example("request", request_id=request_id, amount_cents=1)
    return actions.build_decision_job(call, [msgspec.json.encode(request).decode()])


def make_failing_job(bank, error):
    def add_then_raise(writer):
        make_decision_job(bank, "rolled-back")(writer)
        raise error

    return add_then_raise


def assert_only_neighbours_were_written(bank, verdicts):
    assert [(verdict.permitted, verdict.seq) for [verdict] in verdicts] == [(True, 9), (True, 10)]
    assert bank.request_refund(request_id="rolled-back").permitted
    report = bank.owner.verify()
    assert (report.state, report.entries) == ("verified", 12)


@pytest.mark.parametrize("error", [BadInput("refused"), KeyError("s3cr3t")])
def test_failed_job_is_rolled_back_and_its_group_commits(bank, error, caplog):
    engine = get_engine(bank)
    with pause_writer(bank):
        before = engine.submit_write(make_decision_job(bank, "before"))
        failed = engine.submit_write(make_failing_job(bank, error))
        after = engine.submit_write(make_decision_job(bank, "after"))
    assert isinstance(failed.exception(), BadInput if type(error) is BadInput else Unavailable)
    assert "s3cr3t" not in f"{failed.exception()} {caplog.text}"
    assert_only_neighbours_were_written(bank, [before.result(), after.result()])


def test_failed_request_does_not_fail_its_http_batch(bank):
    async def submit_batch():
        batcher = RequestBatcher(get_engine(bank))
        jobs = [
            make_decision_job(bank, "before"),
            make_failing_job(bank, KeyError()),
            make_decision_job(bank, "after"),
        ]
        return await asyncio.gather(*map(batcher.submit_work, jobs), return_exceptions=True)

    before, failed, after = asyncio.run(submit_batch())
    assert isinstance(failed, Unavailable)
    assert_only_neighbours_were_written(bank, [before, after])


def test_entry_that_fails_while_folded_is_rolled_back(bank, monkeypatch):
    monkeypatch.setattr(Outcome, "apply_to_state", lambda *_: 1 / 0)
    engine = get_engine(bank)
    with pause_writer(bank):
        before = engine.submit_write(make_decision_job(bank, "before"))
        failed = engine.submit_write(
            lambda writer: writer.add_entry(None, Outcome(9, "r", "a", "failed"))
        )
        after = engine.submit_write(make_decision_job(bank, "after"))
    assert isinstance(failed.exception(), Unavailable)
    assert_only_neighbours_were_written(bank, [before.result(), after.result()])


def test_oversized_record_after_valid_ones_writes_nothing(bank, cli, tmp_path):
    file = write_records(tmp_path / "records.json", 600, huge={"notes": "n" * 5_000_000})
    assert "4 MiB" in cli("records", "set", file, code=2).err
    assert bank.owner.status().size == 9


def test_records_file_over_commit_limit_writes_nothing(bank, tmp_path, monkeypatch):
    monkeypatch.setattr(authority, "MAX_BODY_BYTES", 100_000)
    with pytest.raises(BadInput, match="split the file"):
        bank.owner.set_records(write_records(tmp_path / "records.json", 600))
    assert bank.owner.status().size == 9


def test_records_file_is_one_commit_over_http(bank, http_server, tmp_path, monkeypatch):
    commit_sizes, append = [], LogStore.append

    def record_commit(store, commit):
        commit_sizes.append(len(commit.lines))
        append(store, commit)

    monkeypatch.setattr(LogStore, "append", record_commit)
    recorded = http_server.connect_as_person("h-root").set_records(
        write_records(tmp_path / "records.json", 600)
    )
    assert ([entry.seq for entry in recorded], commit_sizes) == ([9, 10, 11], [3])
    assert len(bank.owner.records("customer")) == 600
    assert bank.owner.verify().state == "verified"


@pytest.mark.parametrize(
    ("target", "call_number", "expected_count"),
    [
        ("attestory.engine.writer:Writer.add_entry", 3, 0),
        ("attestory.storage.duckdb_log:LogStore.append", 1, 0),
        ("attestory.storage.key_store:KeyStore.write_pin", 1, 600),
    ],
)
def test_sigkill_leaves_all_records_or_none(bank, tmp_path, target, call_number, expected_count):
    bank.close()
    code = """
from attestory import Workspace
Workspace.open(sys.argv[1], key=sys.argv[2], embed=True).set_records(sys.argv[3])
"""
    file = write_records(tmp_path / "records.json", 600)
    run_until_killed(target, call_number, code, bank.directory, bank.get_key("h-root").path, file)
    bank.open()
    assert len(bank.owner.records("customer")) == expected_count
    assert bank.owner.verify().state == "verified"


def test_submit_all_rolls_back_when_later_act_is_refused(bank):
    acts = [
        AddAgent("new", "bank-a", "0" * 64),
        GrantRole("h-kim", "approver"),
        RemoveRecords("bank-a", "case", ("case-77", "absent")),
    ]
    with pytest.raises(NotFound, match="absent"):
        bank.owner.submit_all(acts)
    assert [agent.id for agent in bank.owner.agents()] == [REFUND_AGENT]
    assert [entry.seq for entry in bank.owner.submit_all(acts[:2])] == [9, 10]
    assert bank.owner.verify().state == "verified"


def test_submit_all_signs_again_after_race_without_reloading(bank, monkeypatch):
    acts = [SetRecords("default", kind, {"k": {"n": 1}}) for kind in ("order", "customer")]
    call, competing = bank.owner.call, [SetRecords("default", "customer", {"other": {"n": 2}})]

    def call_after_competitor(operation, *arguments):
        if operation is statements.submit_statements and competing:
            bank.owner.submit(competing.pop())
        return call(operation, *arguments)

    monkeypatch.setattr(bank.owner, "call", call_after_competitor)
    opening = get_engine(bank)._publisher.generation
    assert [entry.seq for entry in bank.owner.submit_all(acts)] == [10, 11]
    assert get_engine(bank)._publisher.generation == opening


def test_ingest_that_fails_midway_writes_nothing(bank, scout, monkeypatch):
    size, add = bank.owner.status().size, Writer.add_entry

    def fail_third_entry(writer, tenant, body):
        if writer.state.size == size + 2:
            raise BadInput("too large")
        return add(writer, tenant, body)

    monkeypatch.setattr(Writer, "add_entry", fail_third_entry)
    with pytest.raises(BadInput, match="too large"):
        scout.propose(
            make_batch(make_note("a", "They like tea."), make_note("b", "The budget is frozen."))
        )
    assert (bank.owner.status().size, scout.recall(kind="note").total) == (size, 0)
