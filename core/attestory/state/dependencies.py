"""Find the entries that an entry depends on, so that a bundle includes them.

The full history of each person, agent and mandate is included, so that a later revocation is
visible.
"""

from collections.abc import Iterator
from typing import Any

from attestory.authority.mandates import DelegationState, IssuedMandate
from attestory.gate.decision import Decision
from attestory.ledger.entry import Entry
from attestory.policy.policy import PolicyState

type Seqs = Iterator[int | None]


def iter_mandate_dependencies(state: PolicyState, entry: Entry[Any]) -> Seqs:
    """Yield the dependencies of a statement whose act has a `mandate_id`."""
    return _iter_issue_seqs(state, state.mandates.get(entry.body.parsed.act.mandate_id))


def iter_issue_dependencies(state: PolicyState, entry: Entry[Any]) -> Seqs:
    mandate_id = entry.body.parsed.act.mandate.id
    yield from _iter_issue_seqs(state, state.mandates.get(mandate_id))
    yield from _iter_revocation_and_policy_seqs(state, entry, mandate_id)


def iter_decision_dependencies(state: PolicyState, entry: Entry[Decision]) -> Seqs:
    receipt = entry.body
    issued = state.mandates.get(receipt.mandate_id or "")
    if issued and issued.sha256 == receipt.mandate_sha256:
        yield from _iter_issue_seqs(state, issued)
    yield from _iter_revocation_and_policy_seqs(state, entry, receipt.mandate_id or "")
    yield receipt.first_receipt
    yield from state.people.iter_change_seqs(receipt.human_id or "")
    yield from (record.version for record in (receipt.record, *receipt.inherited_records) if record)


def _iter_issue_seqs(state: DelegationState, issued: IssuedMandate | None) -> Seqs:
    if issued:
        yield issued.seq
        yield from state.agents.iter_change_seqs(issued.mandate.agent_id)


def _iter_revocation_and_policy_seqs(
    state: PolicyState, entry: Entry[Any], mandate_id: str
) -> Seqs:
    # A mandate signed offline can be revoked without ever being logged.
    for revocation in state.revocations.get(mandate_id) or ():
        if revocation.tenant in (None, entry.tenant):
            yield revocation.seq
    config = state.configs.as_of(entry.seq).get(None)
    yield config.policy.seq if config and config.policy else None
