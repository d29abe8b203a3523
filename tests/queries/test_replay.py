import json

import pytest

from attestory.errors import Invalidated, NotAllowed
from attestory.fixtures.scenario import BANK_DIRECTORY, load_example
from attestory.ledger.checkpoint import LogKey
from attestory.storage.key_store import KeyStore
from attestory.verification.tampering import tamper_with_log
from attestory.workspace import Workspace, verify_workspace
from tests.policy_helpers import make_bank_policy, set_case

FIELDS = make_bank_policy().actions["refund.create"].fields


def write_all_receipt_types(bank):
    """Write every type of receipt that the gate produces, and return the verdicts."""
    sam, alex, long_text = bank.as_person("h-sam"), bank.as_person("h-alex"), "x" * 5000
    set_case(bank, max_refund_cents=10**7)
    first = bank.request_refund(
        request_id="once", password="hunter2", note=long_text, ratio=1e2, big=10**30
    )
    verdicts = [first, bank.request_refund(request_id="once")]
    bank.owner.release(first.seq, "never paid")
    for name in ("request_id", "action", "purpose", "case_id", "amount_cents", "mandate"):
        verdicts.append(bank.request_refund(**{name: long_text}))
    verdicts += map(bank.as_agent().decide, ["{", "[]", '{"a":1,"a":2}', "{}", "[" * 5000])
    verdicts.append(bank.owner.acting_as(token="att_nobody").decide(load_example("request")))
    for vote, cents in ((sam.approve, 46_000), (sam.reject, 47_000)):
        held_fields = {"amount_cents": cents, "note": long_text, "api_key": "k"}
        verdicts += [bank.request_refund(**held_fields), bank.request_refund(**held_fields)]
        vote(verdicts[-1].hold, "seen")
        verdicts.append(bank.request_refund(**held_fields))
    for name, cents in (("m-a", 100), ("m-b", 46_000), ("m-c", 60_000)):
        inline_mandate = {
            "mandate": alex.sign_mandate(load_example("mandate", id=name)),
            "mandate_id": ...,
        }
        verdicts += [bank.request_refund(**inline_mandate, amount_cents=cents) for _ in range(2)]
    bank.advance_clock(hours=-1)
    verdicts.append(bank.request_refund(customer_id=long_text))
    bank.advance_clock(hours=2)
    alex.revoke_mandate("mandate-101")
    return [*verdicts, bank.request_refund()]


def test_replay_of_export_matches_every_receipt(bank, tmp_path):
    verdicts = write_all_receipt_types(bank)
    assert {verdict.reason for verdict in verdicts} == {
        *("PERMITTED", "REPLAYED_REQUEST", "MALFORMED_REQUEST", "UNKNOWN_WORKLOAD", "APPROVED"),
        *("LARGE_REFUND", "REJECTED", "AMOUNT_OUT_OF_SCOPE", "CLOCK_BEHIND", "REVOKED_MANDATE"),
    }
    bank.owner.export(tmp_path / "export")
    with Workspace.open(tmp_path / "export") as export:
        report = export.replay()
        assert (report.decisions, report.differences, report.assumed) == (len(verdicts), [], 6)
        assert export.replay(policy=BANK_DIRECTORY / "policy.yaml").differences == []
        assert export.replay(as_of=f"@{verdicts[1].seq}").decisions == 2
        assert export.replay("reason:APPROVED").decisions == 1


def forge_export(bank, directory, seq, *edits):
    """Export the ledger, apply `edits` to entry `seq`, and re-sign with the ledger's key."""
    bank.owner.export(directory)
    with tamper_with_log(directory) as forgery:
        for old, new in edits:
            forgery.set_line(seq, forgery.get_line(seq).replace(old, new, 1))
        forgery.relink_chain()
        forgery.sign_checkpoints(
            KeyStore(bank.directory).load_signer(LogKey.parse(bank.owner.status().log_key))
        )
    assert verify_workspace(directory).integrity.state == "verified"
    return directory


@pytest.mark.parametrize(
    ("old", "new", "differing_field"),
    [
        (b'"amount_cents":42000', b'"amount_cents":1', "amount_cents"),
        (b'"request_id":"req-001"', b'"request_id":"other"', "request_id"),
        (b'"action":"refund.create"', b'"action":"refund.read"', "action"),
        (b'"human_id":"h-alex"', b'"human_id":"h-root"', "human_id"),
        (b'"key":"case-77"', b'"key":"case-78"', "record"),
        (b'"tenant":"bank-a"', b'"tenant":"bank-b"', "tenant"),
        (b'"amount_cents":42000,"case', b'"amount_cents":900000,"case', "decision"),
        (b'"agent_id":"spiffe', b'"agent_id":"nobody', "decision"),
        (b'"request":{', b'"request":{"amount_cents":900000,', "line"),
        (b'"request":{', b'"request":7,"other":{', "decision"),
        (b'"reason":"PERMITTED"', b'"reason":"CLOCK_BEHIND"', "reason"),
        (b'"reason":"PERMITTED"', b'"reason":7', None),
        (b'Z","type"', b'Zz","type"', None),
    ],
)
def test_replay_detects_forged_permit_fields(bank, tmp_path, old, new, differing_field):
    seq = bank.request_refund().seq
    with Workspace.open(forge_export(bank, tmp_path / "export", seq, (old, new))) as export:
        [difference] = export.replay().differences
    assert (difference.seq, difference.recorded) == (seq, "PERMIT")
    assert (
        differing_field in difference.fields
        if differing_field
        else difference.replayed == "UNKNOWN"
    )


def test_forged_permit_with_ledger_key_verifies_but_fails_replay(cli, bank, tmp_path):
    seq = bank.request_refund(amount_cents=46_000).seq
    bank.request_refund(currency="EUR")
    assert "agrees with 2 verdicts" in cli("replay").out
    edits = (b'"HOLD"', b'"PERMIT"'), (b'"reason":"LARGE_REFUND"', b'"reason":"APPROVED"')
    directory = forge_export(bank, tmp_path / "export", seq, *edits)
    assert "disagrees with 1 of 2" in cli("replay", "-w", directory, code=5).out
    [difference] = cli("replay", "-w", directory, "--json", code=5).objects[0]["differences"]
    assert (difference["seq"], difference["recorded"], difference["replayed"]) == (
        seq,
        "PERMIT",
        "HOLD",
    )


def test_replay_detects_extended_hold_expiry(bank, tmp_path):
    hold = bank.request_refund(amount_cents=46_000).hold
    set_case(bank, max_refund_cents=10**7)
    seq = bank.as_person("h-sam").approve(hold, "fine").seq - 1
    assert bank.owner.replay().differences == []
    edit = b'"seconds":14400', b'"seconds":99999999'
    with Workspace.open(forge_export(bank, tmp_path / "export", seq, edit)) as export:
        assert list_differences(export.replay()) == [(seq, "HOLD", "WRONGLY_REJUDGED")]


def test_replay_rejects_invalidated_ledger(bank, tmp_path):
    seq = bank.request_refund().seq
    bank.owner.export(tmp_path / "export")
    with tamper_with_log(tmp_path / "export") as forgery:
        forgery.delete_lines(seq)
    with Workspace.open(tmp_path / "export") as export, pytest.raises(Invalidated):
        export.replay()


def list_differences(report):
    return [
        (difference.seq, difference.replayed, difference.replayed_reason)
        for difference in report.differences
    ]


def test_draft_replay_reports_only_changed_verdicts(cli, bank, tmp_path):
    set_case(bank, max_refund_cents=10**7)
    small, medium = bank.request_refund(amount_cents=100), bank.request_refund(amount_cents=42_000)
    bank.as_person("h-sam").approve(bank.request_refund(amount_cents=46_000).hold, "fine")
    approved, size = bank.request_refund(amount_cents=46_000), bank.owner.status().size
    draft = tmp_path / "draft.yaml"
    draft.write_text((BANK_DIRECTORY / "policy.yaml").read_text().replace("45000", "40000"))
    assert list_differences(bank.owner.replay(policy=draft)) == [
        (medium.seq, "HOLD", "LARGE_REFUND")
    ]
    assert "would change 1 of 4" in cli("replay", "--policy", draft).out
    quorum_policy = make_bank_policy(holds={"LARGE_REFUND": {"quorum": 2}})
    assert list_differences(bank.owner.replay(policy=quorum_policy)) == [
        (approved.seq, "HOLD", "LARGE_REFUND")
    ]
    undelegated_report = bank.owner.replay(policy=make_bank_policy(delegation={}))
    assert list_differences(undelegated_report)[0] == (small.seq, "DENY", "ISSUER_NOT_AUTHORIZED")
    assert undelegated_report.differing == 4 and bank.owner.status().size == size


def test_draft_replay_reports_unlogged_and_missing_fields(bank):
    notes = ("fine", "x" * 5000, ...)
    _, abridged, absent = (bank.request_refund(amount_cents=1, note=note).seq for note in notes)
    rule = '@id("RUDE") forbid (principal, action, resource) when { context.request.note == "!" };'
    draft = make_bank_policy(more_rules=rule, action={"fields": FIELDS | {"note": "string"}})
    report = bank.owner.replay(policy=draft)
    assert list_differences(report) == [
        (abridged, "UNKNOWN", "NOT_LOGGED"),
        (absent, "DENY", "POLICY_ERROR"),
    ]
    assert [difference.fields for difference in report.differences] == [("note",), ("note",)]
    assert report.unknown == 1 and "the request has no note" in report.differences[1].detail


def test_replay_is_limited_to_readers_tenants(bank):
    bank.request_refund()
    bank.add_agent("other", "bank-b").decide(json.dumps(load_example("request")))
    reader = bank.add_person("h-bo", "auditor", tenants=["bank-b"])
    report = reader.replay(policy=make_bank_policy(delegation={}))
    assert (report.decisions, report.differences) == (1, [])
    with pytest.raises(NotAllowed):
        bank.as_person("h-sam").replay()
