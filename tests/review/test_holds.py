from concurrent.futures import ThreadPoolExecutor

import pytest

from attestory.authority.keys import generate_key
from attestory.errors import BadInput, Conflict, NotAllowed, NotFound
from tests.policy_helpers import make_bank_policy, set_case


def request_large_refund(bank, **changes):
    return bank.request_refund(**{"request_id": "big", "amount_cents": 46_000} | changes)


def create_hold(bank, more_rules="", **rules):
    bank.owner.set_policy(make_bank_policy(holds=rules, more_rules=more_rules))
    return request_large_refund(bank).hold


@pytest.fixture
def sam(bank):
    return bank.as_person("h-sam")


def test_approval_permits_one_request(bank, sam):
    held = request_large_refund(bank)
    assert (held.decision, held.reason, held.hold) == ("HOLD", "LARGE_REFUND", held.seq)
    assert request_large_refund(bank, request_id="retry").hold == held.hold
    assert [row.id for row in sam.queue().holds] == [held.hold]
    vote = sam.approve(held.hold, "checked")
    assert (vote.state, sam.queue().total) == ("approved", 0)
    permit = request_large_refund(bank, request_id="new id", mandate_id=..., tenant=...)
    assert (permit.decision, permit.reason, permit.hold) == ("PERMIT", "APPROVED", held.hold)
    repeated = request_large_refund(bank, request_id="a third")
    assert (repeated.decision, repeated.hold) == ("HOLD", repeated.seq)


def test_concurrent_workers_redeem_approval_once(bank, sam):
    sam.approve(request_large_refund(bank).hold, "checked")
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(lambda _: request_large_refund(bank), range(2)))
    assert sorted(verdict.decision for verdict in verdicts) == ["DENY", "PERMIT"]


@pytest.mark.parametrize(
    ("field", "approved", "sent"),
    [("env", "staging", "prod"), ("api_key", "a", "b"), ("n", 1, True)],
)
def test_approval_binds_all_request_fields(bank, sam, field, approved, sent):
    sam.approve(request_large_refund(bank, **{field: approved}).hold, "checked")
    verdict = request_large_refund(bank, **{field: sent})
    assert verdict.decision == "HOLD"
    assert verdict.detail.endswith(f"in: {field}")
    assert request_large_refund(bank, **{field: approved}).permitted


def test_approval_ignores_cosmetic_field(bank, sam):
    bank.owner.set_policy(make_bank_policy(action={"cosmetic": ["trace"]}))
    sam.approve(request_large_refund(bank, trace=1).hold, "checked")
    assert request_large_refund(bank, trace=2).permitted


def test_redemption_reruns_all_checks(bank, sam):
    hold = request_large_refund(bank).hold
    sam.approve(hold, "checked")
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    assert request_large_refund(bank).reason == "REVOKED_MANDATE"
    assert bank.owner.timeline(f"type:hold.approve hold:{hold}").total == 1


def test_holds_persist_across_restart_and_report_final_state(bank):
    decided, expired = (
        request_large_refund(bank).hold,
        request_large_refund(bank, amount_cents=47_000).hold,
    )
    bank.close()
    bank.open()
    sam = bank.as_person("h-sam")
    bank.set_time("12:06:31")
    bank.as_person("h-lee").reject(decided, "no")
    with pytest.raises(Conflict, match="Rejected by h-lee at 12:06:31Z; nothing written"):
        sam.approve(decided, "yes")
    bank.set_time("13:00")
    with pytest.raises(Conflict, match="Expired at"):
        sam.approve(expired, "yes")
    with pytest.raises(NotFound, match="no hold 3"):
        sam.approve(3, "yes")


def test_quorum_counts_each_person_once(bank, sam):
    hold = create_hold(bank, LARGE_REFUND={"quorum": 2})
    assert sam.approve(hold, "yes").state == "open"
    with pytest.raises(NotAllowed, match="still 1 of 2"):
        sam.approve(hold, "yes, really")
    assert request_large_refund(bank).decision == "HOLD"
    assert bank.as_person("h-lee").approve(hold, "yes").state == "approved"
    assert request_large_refund(bank).permitted


def test_each_matching_rule_requires_own_quorum(bank, sam):
    rule = '@id("ALL") forbid (principal, action, resource);'
    hold = create_hold(bank, rule, LARGE_REFUND={}, ALL={"role": "refund-manager"})
    assert sam.approve(hold, "yes").approvals == "1 of 2"
    assert bank.as_person("h-lee").approve(hold, "yes").state == "open"
    assert bank.as_person("h-alex").approve(hold, "yes").state == "approved"


@pytest.mark.parametrize("revoked_item", ["role", "key", "person"])
def test_vote_counts_only_while_voter_is_eligible(bank, sam, tmp_path, revoked_item):
    hold = request_large_refund(bank).hold
    sam.approve(hold, "yes")
    {
        "role": lambda: bank.owner.revoke("h-sam", "approver"),
        "key": lambda: bank.owner.replace_key("h-sam", generate_key(tmp_path / "k").public),
        "person": lambda: bank.owner.remove_person("h-sam"),
    }[revoked_item]()
    assert request_large_refund(bank).decision == "HOLD"
    assert [row.id for row in bank.as_person("h-lee").queue().holds] == [hold]


def test_vote_requires_role_reason_and_non_excluded_voter(bank, sam):
    bank.owner.grant("h-alex", "approver")
    hold = create_hold(bank, LARGE_REFUND={"exclude_issuer": True})
    with pytest.raises(NotAllowed, match="approver role"):
        bank.as_person("h-kim").approve(hold, "yes")
    with pytest.raises(NotAllowed, match="excludes its issuer"):
        bank.as_person("h-alex").approve(hold, "yes")
    with pytest.raises(NotFound):
        bank.add_person("h-bo", "approver", tenants=["bank-b"]).approve(hold, "yes")
    with pytest.raises(BadInput, match="reason"):
        sam.approve(hold, "  ")
    bank.as_person("h-alex").approve(create_hold(bank, LARGE_REFUND={}), "yes")
    assert request_large_refund(bank).permitted


def test_rejection_denies_retries_until_expiry(bank, sam):
    hold = request_large_refund(bank).hold
    bank.advance_clock(hours=3)
    sam.reject(hold, "wrong customer")
    assert "wrong customer" in bank.as_agent().await_hold(hold).detail
    bank.advance_clock(hours=3)
    denied = request_large_refund(bank, request_id="other")
    assert (denied.reason, sam.queue().total) == ("REJECTED", 0)
    assert "wrong customer" in denied.detail
    bank.advance_clock(hours=1)
    assert request_large_refund(bank).hold > hold


def test_unused_approval_expires(bank, sam):
    hold = request_large_refund(bank).hold
    sam.approve(hold, "yes")
    bank.advance_clock(hours=4)
    verdict = request_large_refund(bank)
    assert (verdict.decision, verdict.hold) == ("HOLD", verdict.seq)


@pytest.mark.parametrize("change", ["record", "policy", "policy and back"])
def test_stale_hold_discards_earlier_votes(bank, sam, change):
    hold = request_large_refund(bank).hold
    sam.approve(hold, "yes")
    if change == "record":
        set_case(bank, max_refund_cents=99_000)
    else:
        bank.owner.set_policy(make_bank_policy(id="2.0"))
    if change == "policy and back":
        bank.owner.set_policy(make_bank_policy())
    [row] = sam.queue().holds
    assert (row.stale, row.approvals, row.cannot_approve) == (True, "0 of 1", None)
    assert sam.approve(row, "still yes").state == "approved"
    assert request_large_refund(bank).permitted
    assert bank.owner.verify().state == "verified"


def test_retry_renews_stale_hold_without_permit(bank, sam):
    hold = request_large_refund(bank).hold
    sam.approve(hold, "yes")
    set_case(bank, max_refund_cents=99_000)
    assert (request_large_refund(bank).decision, request_large_refund(bank).hold) == ("HOLD", hold)
    assert [(row.stale, row.approvals) for row in sam.queue().holds] == [(False, "0 of 1")]


def test_unchanged_policy_or_record_does_not_make_hold_stale(bank, sam):
    sam.approve(request_large_refund(bank).hold, "yes")
    bank.owner.set_policy(make_bank_policy())
    set_case(bank)
    assert request_large_refund(bank).permitted


def test_vote_closes_stale_hold_that_would_be_denied(bank, sam):
    hold = request_large_refund(bank).hold
    set_case(bank, state="open")
    vote = sam.approve(hold, "yes")
    assert (vote.state, sam.queue().total) == ("closed", 0)
    assert "CASE_NOT_VERIFIED_OR_MISMATCH" in vote.detail
    set_case(bank)
    assert request_large_refund(bank).decision == "HOLD"


def test_role_from_new_policy_can_approve_stale_hold(bank, sam):
    hold = request_large_refund(bank).hold
    bank.owner.set_policy(make_bank_policy(holds={"LARGE_REFUND": {"role": "refund-manager"}}))
    with pytest.raises(NotAllowed, match="refund-manager"):
        sam.approve(hold, "yes")
    assert bank.as_person("h-alex").approve(hold, "yes").state == "approved"


def test_vote_is_bound_to_displayed_hold_version(bank, sam):
    request_large_refund(bank)
    [displayed_row] = sam.queue().holds
    set_case(bank, max_refund_cents=99_000)
    with pytest.raises(Conflict, match="changed after you looked"):
        sam.approve(displayed_row, "yes")


def test_await_hold_is_limited_to_requesting_agent(bank, sam):
    hold = request_large_refund(bank).hold
    assert bank.as_agent().await_hold(hold).state == "open"
    with pytest.raises(NotFound):
        bank.add_agent("other", "bank-a").await_hold(hold)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(bank.as_agent().await_hold, hold, 30)
        sam.approve(hold, "yes")
        assert future.result().state == "approved"


def test_rules_with_same_role_require_one_vote(bank, sam):
    hold = create_hold(
        bank, '@id("ALL") forbid (principal, action, resource);', LARGE_REFUND={}, ALL={}
    )
    assert sam.queue().holds[0].approvals == "0 of 1"
    assert sam.approve(hold, "yes").state == "approved"


@pytest.mark.parametrize("vote", ["approve", "reject"])
def test_clock_correction_does_not_extend_vote_expiry(bank, sam, vote):
    bank.advance_clock(days=365)
    getattr(sam, vote)(request_large_refund(bank).hold, "decided")
    bank.advance_clock(days=-365)
    bank.owner.correct_clock("it ran ahead")
    bank.advance_clock(hours=4)
    verdict = request_large_refund(bank)
    assert (verdict.decision, verdict.hold) == ("HOLD", verdict.seq)
    assert bank.owner.replay().differing == 0


def test_clock_correction_does_not_reopen_replaced_hold(bank, sam):
    first, other = (
        request_large_refund(bank).hold,
        request_large_refund(bank, amount_cents=47_000).hold,
    )
    bank.advance_clock(days=1)
    second = request_large_refund(bank).hold
    bank.advance_clock(days=-1)
    bank.owner.correct_clock("it ran ahead")
    assert {row.id for row in sam.queue().holds} == {other, second}
    with pytest.raises(Conflict, match=f"hold {second}"):
        sam.reject(first, "no")
