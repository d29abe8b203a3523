"""Counts over the timeline."""


def test_breakdown_counts_are_correct_in_any_as_of_order(bank):
    seqs = [
        bank.request_refund(amount_cents=cents).seq for cents in (100, 60_000, 100, 60_000, 46_000)
    ]
    steps = {3: {"DENY": 2, "PERMIT": 2}, 0: {"PERMIT": 1}, 1: {"DENY": 1, "PERMIT": 1}}
    steps[4] = steps[3] | {"HOLD": 1}
    for step, verdicts in steps.items():
        assert bank.owner.breakdown(as_of=f"@{seqs[step]}").verdicts == verdicts
    assert bank.owner.breakdown(as_of="@1").reasons == {}


def test_dependents_hides_other_tenants_entries(bank):
    other_tenant_auditor = bank.add_person("h-bea", "auditor", tenants=["bank-b"])
    records, permit = bank.owner.timeline("type:records").rows[0].seq, bank.request_refund().seq
    bank.request_refund()
    owner_results = [bank.owner.dependents(seq, seq) for seq in (records, permit)]
    assert [(result.everything, result.permits) for result in owner_results] == [
        (True, 2),
        (False, 1),
    ]
    assert other_tenant_auditor.dependents(records, records) == other_tenant_auditor.dependents(
        permit, permit
    )


def test_breakdown_counts_malformed_relies_on_as_denial(bank):
    for relies_on in ("note:a", {"note": "a"}, [["note:a"], None, 7], 3):
        bank.request_refund(relies_on=relies_on)
    assert bank.owner.breakdown().reasons == {"MALFORMED_REQUEST": 4}
    assert bank.owner.verify().state == "verified"
