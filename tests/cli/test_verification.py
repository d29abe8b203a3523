import shutil

import duckdb
import pytest

from attestory.fixtures.scenario import BANK_DIRECTORY


@pytest.fixture
def permit_seq(bank):
    seq = bank.request_refund(request_id="a").seq
    bank.request_refund(amount_cents=1)
    return seq


def edit_database(bank, file, sql):
    bank.close()
    with duckdb.connect(bank.directory / file) as database:
        database.execute(sql)
    bank.open()


def test_status_of_corrupt_ledger_reports_fault(cli, bank, permit_seq):
    update_sql = f"UPDATE entries SET line = replace(line, 'USD', 'EUR') WHERE seq = {permit_seq}"
    edit_database(bank, "ledger.duckdb", update_sql)
    bank.owner.verify()
    assert f"✗ invalidated #{permit_seq}: altered" in cli("status", code=5).out


def test_export_is_verified_only_with_checkpoint(cli, permit_seq, tmp_path):
    (tmp_path / "kept").write_text(cli("checkpoint").out.replace("\n", "\r\n"))
    cli("export", "out")
    assert "Give --checkpoint" in cli("verify", "out", code=4).out
    checked = cli("verify", "out", "--checkpoint", "kept", "--log-key", "out/log.vkey", "--json")
    assert checked.objects[0].items() >= {"state": "verified", "entries": 11, "faults": []}.items()
    [self_check] = cli("verify", "out", "--checkpoint", "out/checkpoint", "--json").objects
    assert self_check["anchored"] == 0 and "proves nothing" in self_check["completeness"]["summary"]
    listed = cli("log", "-w", "out", "--json")
    assert len(listed.objects) == 11 and "UNVERIFIED" in listed.err
    assert cli("explain", "a", "-w", "out", "--json", code=4).get_column("integrity") == [
        "unverified"
    ]
    assert cli("explain", "a", "-w", "out", "--checkpoint", "kept").err == ""


def test_later_checkpoint_detects_truncated_export(cli, bank, tmp_path):
    (tmp_path / "early").write_text(cli("checkpoint").out)
    cli("export", "out")
    bank.request_refund()
    checkpoint_options = ["--checkpoint", "early", "--checkpoint", "-"]
    assert (
        "truncated"
        in cli("verify", "out", *checkpoint_options, stdin=cli("checkpoint").out, code=5).out
    )


def test_corrupt_ledger_marks_reads_and_permits_nothing(cli, bank, permit_seq):
    update_sql = (
        f"UPDATE entries SET line = replace(line, '42000', '99000') WHERE seq = {permit_seq}"
    )
    edit_database(bank, "ledger.duckdb", update_sql)
    assert cli("verify", "--json", code=5).objects[0]["faults"][0]["seq"] == permit_seq
    report = cli("verify", "--no-views", code=5).out
    assert f"Damage to #{permit_seq} " in report and "What to do next" in report
    for command in (["log"], ["status"], ["mandate", "list"], ["explain", "a"]):
        result = cli(*command, code=5)
        assert result.out and "INVALIDATED" in result.err
    assert "DAMAGED" in cli("log", f"seq:{permit_seq}", code=5).out
    assert "INVALIDATED" in cli("explain", "gone", code=5).err
    for command in (
        ["decide", BANK_DIRECTORY / "request.json"],
        ["checkpoint"],
        ["prove", 1],
    ):
        assert cli(*command, code=5).out == ""
    assert "INVALIDATED" in cli("export", "o", code=5).err
    cli("verify", "o", code=5)


def test_edited_views_are_reported_separately_and_rebuilt(cli, bank, permit_seq):
    cli("rebuild")
    edit_database(
        bank, "views.duckdb", f"UPDATE timeline SET verdict = 'DENY' WHERE seq = {permit_seq}"
    )
    assert "attestory rebuild" in cli("verify", code=5).out
    cli("verify", "--no-views")
    assert "attestory rebuild" in cli("log").err
    cli("rebuild")
    cli("verify")


def test_proof_verifies_standalone(cli, permit_seq):
    cli("export", "out")
    proof, key = cli("prove", permit_seq).out, ["--log-key", "out/log.vkey"]
    assert '"request_id":"a"' in cli("verify", "-", *key, stdin=proof.replace("\n", "  \n")).out
    altered_proof = proof.replace(f"index {permit_seq}", f"index {permit_seq - 1}")
    assert cli("verify", "-", *key, "--json", stdin=altered_proof, code=5).get_column("state") == [
        "invalidated"
    ]
    assert "--log-key" in cli("verify", "-", stdin=proof, code=2).err


def test_copy_is_read_only_until_adopted(cli, bank, tmp_path):
    (tmp_path / "kept").write_text(cli("checkpoint").out)
    bank.close()
    shutil.copytree(bank.directory, tmp_path / "copy")
    assert "attestory adopt" in cli("agent", "add", "bot", "-w", "copy", code=4).err
    cli("explain", "@1", "-w", "copy", code=4)
    assert cli("explain", "@1", "-w", "copy", "--checkpoint", "kept", "--json").get_column(
        "integrity"
    ) == ["verified"]
    cli("adopt", "-w", "copy")
    cli("agent", "add", "bot", "-w", "copy")
    cli("verify", "copy", "--checkpoint", "kept")


def test_status_uses_provided_checkpoint(cli, bank, tmp_path):
    bank.close()
    shutil.copytree(bank.directory, tmp_path / "copy")
    bank.open()
    bank.request_refund()
    (tmp_path / "later").write_text(cli("checkpoint").out)
    status = ("status", "-w", "copy", "--checkpoint", "later")
    assert cli(*status, "--json", code=5).get_column("trust") == ["invalidated"]
    assert "✗ invalidated" in cli(*status, code=5).out
