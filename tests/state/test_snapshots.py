"""A snapshot shares nothing mutable with the writer, and later entries do not change it."""

import msgspec
import pytest

from attestory.authority.history import History, SeqIndex
from attestory.authority.state import LedgerConfig
from attestory.errors import Conflict
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.operations import ledger, statements
from attestory.state.fold import Fold, State, decode_partial_entry
from tests.memory.helpers import SALES, make_batch, make_note

IMMUTABLE_TYPES = (str, int, LedgerConfig)


def read_contents(snapshot):
    """Return all that `snapshot` exposes. Fail on any mutable, unversioned attribute."""
    contents = {}
    for name, value in vars(snapshot).items():
        if isinstance(value, History):
            contents[name] = value.values()
        elif isinstance(value, SeqIndex):
            contents[name] = dict(value)
        else:
            assert type(value) in IMMUTABLE_TYPES, f"{name} is a {type(value).__name__}"
            contents[name] = value
    return contents


@pytest.fixture
def lines(bank):
    assert bank.request_refund(request_id="first").permitted
    bank.owner.set_schema(SALES / "schema.yaml")
    bank.owner.propose(make_batch(make_note("budget"), companies=["Globex"]))
    return bank.owner.call(ledger.read_lines, 0, 1000).text.encode().splitlines()


def test_snapshot_unchanged_by_later_entries(lines):
    fold, snapshots = Fold(track_budgets=True), []
    for line in lines:
        fold.apply_entries([(decode_partial_entry(line), line)])
        snapshot = fold.state.as_of(fold.state.size - 1)
        snapshots.append((snapshot, read_contents(snapshot)))
    assert not fold.faults
    for snapshot, contents in snapshots:
        assert read_contents(snapshot) == contents
    first, last = snapshots[0][0], snapshots[-1][0]
    assert last.nonces
    assert last.partitions
    assert last.permits.find_seq(REFUND_AGENT, "first") is not None
    assert first.permits.find_seq(REFUND_AGENT, "first") is None


def test_snapshot_rejects_writes():
    writer_state = State()
    snapshot = writer_state.as_of(0)
    containers = {
        name: value for name, value in vars(snapshot).items() if type(value) not in IMMUTABLE_TYPES
    }
    assert {"people", "permits", "referrers"} <= containers.keys()
    for name, container in containers.items():
        assert container is not getattr(writer_state, name)
        write = container.set if isinstance(container, History) else container.add
        with pytest.raises(TypeError, match="read-only"):
            write("key", 0, "value")
    with pytest.raises(TypeError, match="read-only"):
        snapshot.size = 1


@pytest.mark.parametrize(
    "name",
    ["usage", "totals", "latest_outcomes", "request_holds", "ingests", "indexes"],
)
def test_snapshot_lacks_writer_data(name):
    assert hasattr(State(), name)
    assert not hasattr(State().as_of(0), name)


def test_preview_fork_has_own_counters():
    writer_state = State()
    fork = writer_state.as_of(0).fork_for_preview()
    fork.record_usage("mandate", ("tenant", "case", "1"), 100, 1, "USD")
    assert fork.usage["mandate"].cents == 100
    assert (writer_state.usage, writer_state.totals) == ({}, {})


def test_seq_index_view_ends_at_position():
    index = SeqIndex()
    view = index.as_of(2)
    for seq, (key, value) in enumerate(["ax", "ay", "ax", "az", "bx"]):
        index.add(key, seq, value)
    assert dict(view) == {"a": ["x", "y"]}
    assert dict(view.as_of(9)) == dict(view)
    assert [view.find_seq("a", value) for value in "xyz"] == [0, 1, None]
    assert dict(index) == {"a": ["x", "y", "z"], "b": ["x"]}


def test_release_validated_on_snapshot(bank):
    permit = bank.request_refund().seq
    act = bank.owner.call(statements.prepare_release, permit, "never paid")
    arguments = (statements.validate_act, act.TYPE, msgspec.to_builtins(act))
    bank.owner.call(*arguments)
    bank.owner.release(permit, "never paid")
    with pytest.raises(Conflict, match="already released"):
        bank.owner.call(*arguments)
