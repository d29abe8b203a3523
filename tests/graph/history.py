"""A scripted history with data for every question, and the seq of each notable entry."""

from types import SimpleNamespace

from msgspec.structs import replace

from attestory.authority.agents import GrantAgent
from attestory.fixtures.scenario import BANK_DIRECTORY, REFUND_AGENT, load_example
from attestory.policy.document import ActionSpec
from attestory.policy.policy import read_policy
from tests.memory.helpers import SALES, make_batch, make_note

REFUND = REFUND_AGENT


def propose_batch(writer, *notes, **batch_options):
    return writer.propose(make_batch(*notes, **batch_options))


def get_last_seq(bank, filter=""):
    return bank.owner.timeline(filter, limit=1).rows[0].seq


def issue_mandate(bank, person, id, agent, **changes):
    mandate = load_example("mandate", id=id, agent_id=agent, human_id=person, **changes)
    return bank.as_person(person).issue_mandate(mandate).seq


def write_history(bank):
    """Write the history, starting at 09:00 on a Wednesday, and return the named seqs."""
    seqs = SimpleNamespace(
        policy1=get_last_seq(bank, "type:policy"), m101=get_last_seq(bank, "type:mandate")
    )
    owner, alex = bank.owner, bank.as_person("h-alex")
    bank.add_person("h-gone", "refund-manager")
    bank.add_person("h-bea", "auditor", tenants=["bank-b"])
    owner.grant("h-alex", "approver")
    seqs.self_grant = owner.grant("h-root", "refund-manager").seq
    bank.add_agent("night", "bank-a")
    bank.add_agent("retired", "bank-a")
    bank.add_agent("other", "bank-b")
    seqs.m_night = issue_mandate(bank, "h-gone", "m-night", "night", max_uses=5)
    seqs.m_retired = issue_mandate(bank, "h-gone", "m-retired", "retired", max_uses=5)
    seqs.m_brief = issue_mandate(
        bank, "h-gone", "m-brief", REFUND, expires_at="2026-11-04T10:00:00Z"
    )
    seqs.m_other = issue_mandate(bank, "h-alex", "m-other", "other", tenant="bank-b")
    owner.set_schema(SALES / "schema.yaml")
    owner.submit(GrantAgent(REFUND, "memory"))
    memory_agent = bank.as_agent()
    propose_batch(memory_agent, make_note("cap", "The cap is 500 dollars"), companies=["Globex"])
    seqs.cap1 = get_last_seq(bank, "node:note:cap")
    # Blocked: the topic is not in the vocabulary.
    propose_batch(memory_agent, make_note("aside", "They like tea", topic="we.invented.this"))

    bank.set_time("10:00")
    seqs.first_permit = bank.request_refund(
        request_id="a", amount_cents=1000, relies_on=["note:cap"]
    ).seq
    memory_agent.outcome("a", "succeeded")
    bank.request_refund(request_id="a", amount_cents=1000)
    seqs.replay = bank.request_refund(request_id="a", amount_cents=1000).seq
    seqs.failed_permit = bank.request_refund(
        request_id="b", amount_cents=2000, relies_on=["note:unheard"]
    ).seq
    seqs.failure = memory_agent.outcome("b", "failed").seq
    seqs.release = alex.release(seqs.failed_permit, "never paid").seq

    bank.set_time("11:00")
    seqs.held = bank.request_refund(request_id="c", amount_cents=46000).seq
    bank.set_time("11:02")
    seqs.self_approval = alex.approve(seqs.held, "my own mandate").seq
    seqs.large_permit = bank.request_refund(request_id="c", amount_cents=46000).seq
    seqs.rejected_hold = bank.request_refund(request_id="d", amount_cents=47000).seq
    bank.set_time("11:12")
    seqs.rejection = bank.as_person("h-sam").reject(seqs.rejected_hold, "no").seq
    seqs.open_hold = bank.request_refund(request_id="e", amount_cents=48000).seq
    propose_batch(memory_agent, make_note("cap", "The cap is 700 dollars", supersede=True))
    seqs.cap2 = get_last_seq(bank, "node:note:cap type:memory.revision")
    propose_batch(memory_agent, make_note("rival", "The cap is 900 dollars"))
    seqs.contradiction_entry = get_last_seq(bank, "type:memory.contradiction")
    seqs.last_memory = get_last_seq(bank, "type:memory.revision")

    bank.set_time("12:00")
    policy = read_policy(BANK_DIRECTORY / "policy.yaml")
    actions = policy.actions | {"card.freeze": ActionSpec("lockout", ("CTRL-NEW", "CTRL-AUTH-01"))}
    seqs.policy2 = owner.set_policy(replace(policy, id="REFUND-POLICY-2.0", actions=actions)).seq
    request = load_example("request", request_id="o", mandate_id="m-other", tenant="bank-b")
    seqs.other_tenant_denial = bank.as_agent("other").decide(request).seq

    bank.set_time("19:00")
    request = load_example("request", request_id="n", mandate_id="m-night", amount_cents=300)
    seqs.off_hours_permit = bank.as_agent("night").decide(request | {"relies_on": ["note:cap"]}).seq
    seqs.removal = owner.remove_person("h-gone").seq
    owner.remove_agent("retired")
    seqs.find_revocation = alex.revoke_mandate("mandate-101", "under review").seq
    seqs.revoked_denial = bank.request_refund(request_id="f").seq
    bank.set_time("19:10")
    return seqs
