from itertools import product

import pytest

from attestory.engine.engine_state import EngineState, IllegalTransition, SnapshotPublisher
from attestory.errors import Unavailable
from attestory.state.fold import State
from attestory.state.snapshot import LedgerSnapshot
from attestory.storage.duckdb_log import LogStore
from tests.engine.helpers import get_engine

EXPECTED_TRANSITIONS = {
    "STALE": "OPENING",
    "OPENING": "PREVIEWING READ_ONLY WRITABLE FAILED",
    "PREVIEWING": "READ_ONLY WRITABLE FAILED",
    "READ_ONLY": "OPENING READ_ONLY ADOPTING WRITABLE FAILED CLOSED",
    "ADOPTING": "OPENING",
    "WRITABLE": "STALE OPENING WRITABLE MISCONFIGURED DISCONNECTED FAILED CLOSED",
    "MISCONFIGURED": "OPENING WRITABLE MISCONFIGURED DISCONNECTED CLOSED",
    "DISCONNECTED": "OPENING WRITABLE MISCONFIGURED DISCONNECTED CLOSED",
    "FAILED": "OPENING CLOSED",
    "CLOSED": "",
}


def test_only_listed_transitions_are_legal():
    for source, target in product(EngineState, repeat=2):
        publisher = SnapshotPublisher()
        publisher.state = source
        if target.name in EXPECTED_TRANSITIONS[source.name].split():
            publisher.transition_to(target, LedgerSnapshot(State()))
            assert publisher.state is target
            assert publisher.is_ready == (target.name not in ("STALE", "OPENING"))
        else:
            with pytest.raises(IllegalTransition, match=f"{target.name} .* {source.name}"):
                publisher.transition_to(target, LedgerSnapshot(State()))
            assert (publisher.state, publisher.generation, publisher.is_ready) == (source, 0, False)


def test_late_preview_is_ignored():
    publisher, preview = SnapshotPublisher(), LedgerSnapshot(State(), "preview")
    publisher.transition_to(EngineState.OPENING)
    publisher.transition_to(EngineState.WRITABLE, LedgerSnapshot(State(), "verified"))
    publisher.publish_preview(1, preview)
    assert publisher.get_snapshot().note == "verified"
    publisher.transition_to(EngineState.OPENING)
    publisher.publish_preview(1, preview)
    assert publisher.state is EngineState.OPENING
    publisher.publish_preview(2, preview)
    assert publisher.state is EngineState.PREVIEWING


def test_failed_commit_reopens_before_next_write(bank, monkeypatch):
    assert bank.request_refund(amount_cents=1).permitted
    publisher, states = get_engine(bank)._publisher, []
    transition_to = publisher.transition_to

    def record_transition(target, *arguments):
        states.append(target.name)
        transition_to(target, *arguments)

    monkeypatch.setattr(publisher, "transition_to", record_transition)
    with monkeypatch.context() as patch:
        patch.setattr(LogStore, "append", lambda *_: 1 / 0)
        with pytest.raises(Unavailable, match="outcome is unknown"):
            bank.request_refund(amount_cents=2)
    assert bank.request_refund(amount_cents=3).seq == 10
    bank.close()
    assert states == ["STALE", "OPENING", "WRITABLE", "WRITABLE", "CLOSED"]
