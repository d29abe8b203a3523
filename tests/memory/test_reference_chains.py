"""Chains and cycles of held references, concurrent writes, restarts and tenant isolation."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from attestory.errors import BadInput, Conflict, NotAllowed
from attestory.memory.entries import Proposal
from tests.memory.helpers import make_batch, make_note, propose_notes

CHAIN_LENGTH = 150


@pytest.fixture
def step_proposer(bank, scout, tmp_path):
    """A function that proposes steps, as {key: referenced keys}. `ROOT` and `TAIL` are held."""
    schema = tmp_path / "steps.yaml"
    schema.write_text("node_kinds: {step: {refs: {after: step}}}")
    bank.owner.set_schema(schema)

    def propose_steps(references):
        items = [{"key": key, "after": after} for key, after in references.items()]
        return scout.propose({"source": "s", "date": "2026-07-03", "nodes": {"step": items}})

    propose_steps({"root": [], "tail": []})
    return propose_steps


@pytest.fixture
def proposal_reads(monkeypatch):
    """A list that gains one element each time a held proposal is read."""
    calls, original_read = [], Proposal.from_hold
    monkeypatch.setattr(
        Proposal, "from_hold", staticmethod(lambda hold: calls.append(1) or original_read(hold))
    )
    return calls


def count_steps(bank):
    """Count the steps, excluding the two that the fixture creates."""
    return bank.owner.recall(kind="step").total - 2


@pytest.mark.parametrize("order", [1, -1])
def test_chain_held_at_both_ends_resolves_in_linear_reads(
    bank, sam, step_proposer, proposal_reads, order
):
    chain = {
        f"s{n}": ["ROOT", f"s{n + 1}" if n < CHAIN_LENGTH - 1 else "TAIL"]
        for n in range(CHAIN_LENGTH)
    }
    plan = step_proposer({"ROOT": [], "TAIL": []} | dict(list(chain.items())[::order]))
    root, tail = (item.hold for item in plan.items[:2])
    assert {item.hold for item in plan.items} == {root, tail}
    sam.approve(root, "fine")
    assert count_steps(bank) == 1
    sam.approve(tail, "fine")
    assert count_steps(bank) == CHAIN_LENGTH + 2
    assert len(proposal_reads) < 20 * CHAIN_LENGTH


@pytest.mark.parametrize("is_approved", [True, False])
def test_long_cycle_is_applied_or_rejected_atomically_after_restart(
    bank, step_proposer, proposal_reads, is_approved
):
    cycle = {
        f"s{n}": [f"s{n + 1}" if n < CHAIN_LENGTH - 1 else "ROOT"] for n in range(CHAIN_LENGTH)
    }
    [hold] = {item.hold for item in step_proposer({"ROOT": ["s0"]} | cycle).items}
    bank.close()
    bank.open()
    (bank.owner.approve if is_approved else bank.owner.reject)(hold, "because")
    assert count_steps(bank) == (CHAIN_LENGTH + 1) * is_approved
    assert bank.owner.belief("step:s7").holds == ()
    assert len(proposal_reads) < 20 * CHAIN_LENGTH


def test_undo_alias_rejects_dangling_reference(bank, sam, step_proposer):
    root, tail = (item.hold for item in step_proposer({"ROOT": ["TAIL"], "TAIL": []}).items)
    sam.alias(root, "root", "the same")
    with pytest.raises(Conflict, match="step:TAIL"):
        sam.undo_alias("step:ROOT", "not the same")
    sam.approve(tail, "fine")
    sam.undo_alias("step:ROOT", "not the same")
    assert bank.owner.belief("step:ROOT").id == "step:ROOT"


def test_concurrent_supersedes_of_one_revision_apply_once(bank, scout, other_agent):
    propose_notes(scout, make_note("n"))
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(
            lambda n: propose_notes(
                (scout, other_agent)[n % 2], make_note("n", f"Say {n}.", supersedes=1)
            ),
            range(8),
        )
    assert sorted(item.action for item in results) == [*["held"] * 7, "supersede"]


def test_secret_in_batch_header_is_not_logged(bank, scout):
    plan = scout.propose(make_batch(companies=["GLOBEX"], api_key="hunter2"))
    assert plan.items[0].checks == ["item_shape"]
    assert bank.owner.timeline("hunter2").total == 0


def test_reading_other_tenant_raises_not_allowed(scout):
    with pytest.raises(NotAllowed):
        scout.belief("company:Globex", tenant="bank-a")
    with pytest.raises(NotAllowed):
        scout.recall(tenant="bank-a")


def test_decline_gap_requires_reason_and_rejects_repeat(bank, scout):
    propose_notes(scout, make_note("n", topic=..., unmapped_gap="data-residency"))
    with pytest.raises(BadInput, match="reason"):
        bank.owner.decline_gap("data-residency", " ")
    bank.owner.decline_gap("data-residency", "rare")
    with pytest.raises(Conflict, match="already declined"):
        bank.owner.decline_gap("data-residency", "rare")
