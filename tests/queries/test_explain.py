from attestory.queries.explanation import MAX_RELATED


def get_check_results(bank, verdict):
    return [(row.name, row.result) for row in bank.owner.explain(f"@{verdict.seq}").checks]


def test_failed_check_is_independent_of_caller_supplied_text(bank):
    assert get_check_results(bank, bank.request_refund(mandate_id="it forbids this"))[-1] == (
        "mandate",
        "failed",
    )
    bank.as_person("h-sam").reject(
        bank.request_refund(amount_cents=46_000).hold, "the law forbids this"
    )
    rejected = get_check_results(bank, bank.request_refund(amount_cents=46_000))
    assert rejected[-2:] == [("policy", "passed"), ("review", "failed")]
    forbidden = get_check_results(bank, bank.request_refund(case_id="case-0"))
    assert forbidden[-1] == ("CASE_NOT_VERIFIED_OR_MISMATCH", "failed")


def test_related_entries_keep_hold_vote_and_permit_despite_retries(bank):
    def request_refund():
        return bank.request_refund(request_id="big", amount_cents=46_000).seq

    hold = request_refund()
    vote = bank.as_person("h-sam").approve(hold, "checked").seq
    permit = request_refund()
    bank.as_agent().outcome("big", "succeeded")
    *_, last = (request_refund() for _ in range(MAX_RELATED + 1))
    explained = bank.owner.explain("big")
    assert explained.outcome == "succeeded"
    assert {hold, vote, last} <= {row.seq for row in explained.related}
    assert permit in {row.seq for row in bank.owner.explain(f"@{last}").related}
