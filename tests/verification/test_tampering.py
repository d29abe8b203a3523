"""Verification reports the exact range of each corruption: closed, served or exported."""

import json
import re

import pytest

from attestory.authority.keys import Key, generate_key
from attestory.authority.people import GrantRole
from attestory.authority.statement import Terms, sign_act
from attestory.client.export import export_ledger
from attestory.errors import Invalidated, Unverified
from attestory.fixtures.scenario import DEFAULT_START_TIME, load_example
from attestory.ledger.merkle_tree import hash_leaf
from attestory.ledger.trust import Evidence
from attestory.storage.key_store import KeyStore
from attestory.verification.tampering import tamper_with_log
from attestory.workspace import verify_workspace

ALTERED, MISSING = "integrity", "completeness"


def get_fault_ranges(report):
    return [(fault.aspect, fault.seq, fault.through) for fault in report.faults]


def get_relations(report):
    return [comparison.relation for comparison in report.comparisons]


def corrupt_prev_hash(forgery, seq):
    forgery.set_line(
        seq, re.sub(rb'"prev":"\w+"', b'"prev":"' + b"f" * 64 + b'"', forgery.get_line(seq))
    )


def append_entry(forgery, **fields):
    seq, last = forgery.lines[-1]
    entry = json.loads(last) | {"seq": seq + 1, "prev": hash_leaf(last).hex()} | fields
    forgery.lines.append((seq + 1, json.dumps(entry, separators=(",", ":")).encode()))


def append_grant(forgery, key, signer):
    terms = Terms(hash_leaf(forgery.get_line(0)).hex(), signer, None, DEFAULT_START_TIME)
    envelope = sign_act(GrantRole("h-new", "owner"), terms, key)
    body = {"statement": json.loads(bytes(envelope.statement)), "signature": envelope.signature}
    append_entry(forgery, type="person.grant", tenant=None, body=body)


SMALL_LEDGER_CASES = {
    "flipped verdict": (lambda forged: forged.flip_verdict(12), [(ALTERED, 12, 12)]),
    "flipped last verdict": (lambda forged: forged.flip_verdict(19), [(ALTERED, 19, 19)]),
    "raised amount": (lambda forged: forged.raise_amount(15), [(ALTERED, 15, 15)]),
    "edited statement": (
        lambda forged: forged.replace_in_line(8, b"50000", b"90000"),
        [(ALTERED, 8, 8)],
    ),
    "edited first entry": (
        lambda forged: forged.replace_in_line(0, b"bank-a", b"bank-b"),
        [(ALTERED, 0, 0)],
    ),
    "time moved on": (
        lambda forged: forged.replace_in_line(12, b"2026-", b"2099-"),
        [(ALTERED, 12, 12)],
    ),
    "type made unknown": (
        lambda forged: forged.replace_in_line(19, b':"decision"', b':"new"'),
        [(ALTERED, 19, 19)],
    ),
    "position edited": (
        lambda forged: forged.replace_in_line(12, b'"seq":12', b'"seq":99'),
        [(ALTERED, 12, 12)],
    ),
    "link edited": (lambda forged: corrupt_prev_hash(forged, 12), [(ALTERED, 12, 12)]),
    "last link edited": (lambda forged: corrupt_prev_hash(forged, 19), [(ALTERED, 19, 19)]),
    "garbage": (lambda forged: forged.set_line(12, b"[" * 100_000), [(ALTERED, 12, 12)]),
    "last is garbage": (lambda forged: forged.set_line(19, b"{}"), [(ALTERED, 19, 19)]),
    "neighbours swapped": (
        lambda forged: forged.swap_lines(12, 13),
        [(ALTERED, 12, 12), (ALTERED, 13, 13)],
    ),
    "last two swapped": (
        lambda forged: forged.swap_lines(18, 19),
        [(ALTERED, 18, 18), (ALTERED, 19, 19)],
    ),
    "far entries swapped": (
        lambda forged: forged.swap_lines(10, 16),
        [(ALTERED, 10, 10), (ALTERED, 16, 16)],
    ),
    "two gaps": (lambda forged: forged.delete_lines(4, 5, 9), [(MISSING, 4, 5), (MISSING, 9, 9)]),
    "gaps one apart": (
        lambda forged: forged.delete_lines(12, 14, 18),
        [(MISSING, n, n) for n in (12, 14, 18)],
    ),
    "first deleted": (lambda forged: forged.delete_lines(0), [(MISSING, 0, 0)]),
    "one dropped": (lambda forged: forged.drop_tail(1), [(MISSING, 19, 19)]),
    "two dropped": (lambda forged: forged.drop_tail(2), [(MISSING, 18, 19)]),
    "all dropped": (lambda forged: forged.drop_tail(20), [(MISSING, 0, 19)]),
    "repeated": (lambda forged: forged.lines.insert(12, forged.lines[12]), [(ALTERED, 12, 12)]),
    "appended": (append_entry, [(ALTERED, 20, 20)]),
    "rechained": (
        lambda forged: (forged.flip_verdict(12), forged.relink_chain()),
        [(ALTERED, 0, 19)],
    ),
    "partly rechained": (
        lambda forged: (forged.flip_verdict(12), forged.relink_chain(through=15)),
        [(ALTERED, 0, 19), (ALTERED, 15, 15)],
    ),
}

LARGE_LEDGER_CASES = {
    "edits on the boundaries": (
        lambda forged: [forged.raise_amount(seq) for seq in (1023, 1024, 2047, 8191, 8199)],
        [(ALTERED, 1023, 1024), *((ALTERED, n, n) for n in (2047, 8191, 8199))],
    ),
    "gaps, a swap and a link on the boundaries": (
        lambda forged: (
            forged.delete_lines(1023, 1024),
            corrupt_prev_hash(forged, 4096),
            forged.swap_lines(8191, 8192),
        ),
        [
            (MISSING, 1023, 1024),
            (ALTERED, 4096, 4096),
            (ALTERED, 8191, 8191),
            (ALTERED, 8192, 8192),
        ],
    ),
    "a gap, and rechained after it": (
        lambda forged: (
            forged.flip_verdict(7500),
            forged.relink_chain(),
            forged.delete_lines(2000, 2001),
        ),
        [(MISSING, 2000, 2001), (ALTERED, 7168, 8199)],
    ),
    "tail dropped past a boundary": (lambda forged: forged.drop_tail(9), [(MISSING, 8191, 8199)]),
}


def test_unmodified_ledger_is_verified(subject):
    report = subject.verify(log_keys=[subject.template.log_key])
    assert (report.state, report.entries, report.faults) == ("verified", 20, [])
    assert get_relations(report) == ["equal"]
    assert report.views.state == ("unverified" if subject.form == "export" else "verified")


@pytest.mark.parametrize("case_name", SMALL_LEDGER_CASES)
def test_verify_reports_exact_fault_ranges(subject, case_name):
    corrupt, expected = SMALL_LEDGER_CASES[case_name]
    with tamper_with_log(subject.directory) as forgery:
        corrupt(forgery)
    report = subject.verify()
    assert (report.state, get_fault_ranges(report)) == ("invalidated", expected)


@pytest.mark.parametrize(
    ("form", "case_name"),
    [
        *((form, case_name) for form in ("closed", "export") for case_name in LARGE_LEDGER_CASES),
        ("served", next(iter(LARGE_LEDGER_CASES))),
    ],
)
def test_verify_reports_exact_fault_ranges_across_chunks(subject_factory, form, case_name):
    subject, (corrupt, expected) = subject_factory(form, 8200), LARGE_LEDGER_CASES[case_name]
    with tamper_with_log(subject.directory) as forgery:
        corrupt(forgery)
    report = subject.verify()
    assert (report.state, get_fault_ranges(report)) == ("invalidated", expected)
    assert report.last_good_checkpoint == expected[0][1] // 1024 * 1024


def test_edited_entry_leaves_completeness_verified(subject):
    with tamper_with_log(subject.directory) as forgery:
        forgery.flip_verdict(12)
    report = subject.verify()
    assert (report.integrity.state, report.completeness.state) == ("invalidated", "verified")


def test_truncated_ledger_integrity_is_unverified(subject):
    with tamper_with_log(subject.directory) as forgery:
        forgery.drop_tail(1)
    report = subject.verify()
    assert (report.integrity.state, get_relations(report)) == ("unverified", ["truncated"])


@pytest.mark.parametrize(
    ("change", "relation", "expected"),
    [
        (append_entry, "grown", []),
        (lambda forged: forged.drop_tail(3), "truncated", [(MISSING, 17, 19)]),
        (lambda forged: forged.flip_verdict(12), "forked", [(MISSING, 0, 19)]),
        (
            lambda forged: (forged.flip_verdict(19), append_entry(forged)),
            "forked",
            [(MISSING, 0, 19)],
        ),
    ],
)
def test_external_evidence_detects_changes_signed_by_ledger_key(
    subject, change, relation, expected
):
    with tamper_with_log(subject.directory) as forgery:
        change(forgery)
        forgery.relink_chain()
        forgery.sign_checkpoints(subject.ledger_signer)
    report = subject.verify(Evidence("the kept checkpoint", subject.template.note))
    assert (get_relations(report)[-1], get_fault_ranges(report)) == (relation, expected)
    assert report.integrity.state == "verified"


def test_verify_detects_resigning_with_other_key(subject, tmp_path):
    with tamper_with_log(subject.directory) as forgery:
        forgery.flip_verdict(12)
        forgery.relink_chain()
        forgery.sign_checkpoints(KeyStore(tmp_path).create_signer(subject.ledger_signer.key.name))
    report = subject.verify()
    assert get_fault_ranges(report) == [(ALTERED, 0, 19)]
    assert "not signed by the ledger's key" in report.faults[0].problem


def test_verify_detects_replaced_ledger(subject, bank, tmp_path):
    export_ledger(bank.owner, tmp_path / "other")
    bank.close()
    source = tmp_path / "other" if subject.form == "export" else bank.directory
    for file in source.iterdir():
        file.replace(subject.directory / file.name)
    report = subject.verify()
    assert (get_relations(report), get_fault_ranges(report)) == (["replaced"], [(MISSING, 0, 8)])
    by_key = subject.verify(log_keys=[subject.template.log_key])
    assert "another key than the one given" in by_key.integrity.summary


@pytest.mark.parametrize("forger", ["a stranger", "someone with no role", "no signature"])
def test_verify_detects_forged_statement_signed_by_ledger_key(subject, tmp_path, forger):
    keys = subject.template.keys
    with tamper_with_log(subject.directory) as forgery:
        if forger == "a stranger":
            append_grant(forgery, generate_key(tmp_path / "stranger"), "h-root")
        elif forger == "someone with no role":
            append_grant(forgery, Key(keys / "h-kim"), "h-kim")
        else:
            append_grant(forgery, Key(keys / "h-root"), "h-root")
            forgery.replace_in_line(20, b"h-new", b"h-kim")
        forgery.sign_checkpoints(subject.ledger_signer)
    assert get_fault_ranges(subject.verify()) == [(ALTERED, 20, 20)]


def test_statement_signed_by_owner_verifies(subject):
    with tamper_with_log(subject.directory) as forgery:
        append_grant(forgery, Key(subject.template.keys / "h-root"), "h-root")
        forgery.sign_checkpoints(subject.ledger_signer)
    assert subject.verify().state == "verified"


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "teleport", "body": {}},
        {"type": "teleport", "body": {"hold": "x", "record": 7}},
        {"v": 2},
        {"v": 2, "at": 17, "body": []},
    ],
)
def test_newer_format_entry_is_unverified_and_blocks_writes(workspace, fields):
    with tamper_with_log(workspace.directory) as forgery:
        append_entry(forgery, **fields)
        forgery.sign_checkpoints(workspace.ledger_signer)
    report = workspace.verify()
    assert (report.state, report.faults) == ("unverified", [])
    client = workspace.served or workspace.open()
    with pytest.raises(Unverified, match="upgrade"):
        client.decide(load_example("request"))
    assert len(client.timeline().rows) == 21


def test_unknown_entry_does_not_mask_earlier_invalid_checkpoint(subject_factory):
    subject = subject_factory("export", 8200)
    with tamper_with_log(subject.directory) as forgery:
        append_entry(forgery, type="teleport")
        forgery.sign_checkpoints(subject.ledger_signer)
        forgery.checkpoints[1] = forgery.checkpoints[1]._replace(note=forgery.checkpoints[0].note)
    assert get_fault_ranges(subject.verify()) == [(ALTERED, 1024, 2047)]


@pytest.mark.parametrize("case_name", ["flipped verdict", "garbage", "two gaps", "one dropped"])
def test_invalidated_ledger_marks_rows_and_blocks_writes(workspace, case_name, tmp_path):
    corrupt, expected = SMALL_LEDGER_CASES[case_name]
    with tamper_with_log(workspace.directory) as forgery:
        corrupt(forgery)
    client = workspace.served or workspace.open()
    before = (workspace.directory / "ledger.duckdb").read_bytes()
    with pytest.raises(Invalidated):
        client.decide(load_example("request"))
    for operation in (client.checkpoint, lambda: client.prove(1), lambda: client.add_agent("a")):
        with pytest.raises(Invalidated):
            operation()
    rows = client.timeline().rows
    assert [row.seq for row in rows] == [seq for seq, _ in forgery.lines]
    assert [row.seq for row in rows if row.damaged] == [s for a, s, _ in expected if a == ALTERED]
    assert client.status().trust == "invalidated"
    assert export_ledger(client, tmp_path / "evidence").damage
    assert verify_workspace(tmp_path / "evidence").state == "invalidated"
    assert (workspace.directory / "ledger.duckdb").read_bytes() == before


def test_export_of_rolled_back_ledger_is_invalidated_without_pin(workspace, tmp_path):
    with tamper_with_log(workspace.directory) as forgery:
        forgery.drop_tail(2)
        forgery.sign_checkpoints(workspace.ledger_signer)
    export_ledger(workspace.served or workspace.open(), tmp_path / "evidence")
    report = verify_workspace(tmp_path / "evidence")
    assert report.state == "invalidated"
    assert "damage.json" in report.completeness.summary


def test_verify_and_export_handle_very_large_seq(workspace, tmp_path):
    with tamper_with_log(workspace.directory) as forgery:
        forgery.lines.append((10**13, forgery.get_line(19)))
    assert get_fault_ranges(workspace.verify())[0][1] == 20
    export_ledger(workspace.served or workspace.open(), tmp_path / "evidence")
    assert (tmp_path / "evidence/entries.jsonl").read_bytes().count(b"\n") == 21
