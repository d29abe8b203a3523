"""File-level tampering: edited views, injected SQL objects, corrupt files, copies and exports."""

import os
import shutil

import pytest

from attestory.client.export import export_ledger
from attestory.errors import BadInput, Invalidated, NotAllowed
from attestory.fixtures.scenario import load_example
from attestory.ledger.trust import Evidence
from attestory.paths import get_key_store_directory
from attestory.queries.views import VIEWS
from attestory.verification.tampering import edit_database, tamper_with_log
from attestory.workspace import Workspace, verify_workspace


def read_files(*directories):
    return {path: path.read_bytes() for directory in directories for path in directory.iterdir()}


def execute_sql(workspace, file, sql):
    with edit_database(workspace.directory / file) as database:
        database.execute(sql)


def count_permits(client):
    return client.timeline("verdict:PERMIT").total


VIEW_EDITS = {
    "edited": ("UPDATE timeline SET verdict = 'DENY' WHERE seq = 12", 12),
    "emptied value": ("UPDATE timeline SET agent = NULL WHERE seq = 12", 12),
    "doubled": ("INSERT INTO timeline FROM timeline WHERE seq = 12", 12),
    "added beyond": ("INSERT INTO timeline SELECT * REPLACE (77 AS seq) FROM timeline LIMIT 1", 77),
    "added nowhere": ("INSERT INTO timeline (verdict) VALUES ('PERMIT')", 0),
    "deleted": ("DELETE FROM timeline WHERE seq = 12", 12),
    "last deleted": ("DELETE FROM timeline WHERE seq = 19", 19),
    "citation added": ("UPDATE timeline SET relies_on = ['note:a'] WHERE seq = 12", 12),
    "progress edited": ("UPDATE progress SET seq = 12", 12),
    "progress added": ("INSERT INTO progress FROM progress", 19),
    "progress deleted": ("DELETE FROM progress", 0),
    "table dropped": ("DROP TABLE timeline", 0),
    "made a view": ("ALTER TABLE timeline RENAME TO t; CREATE VIEW timeline AS FROM t", 0),
    "collated": ("ALTER TABLE timeline ALTER verdict TYPE VARCHAR COLLATE NOCASE", 0),
    "given a default": ("ALTER TABLE timeline ADD extra INTEGER DEFAULT 1", 0),
    "given a trigger": (
        "CREATE TRIGGER t AFTER INSERT ON timeline FOR EACH STATEMENT DELETE FROM progress",
        0,
    ),
}


def test_view_edits_cover_every_view():
    assert all(any(view in sql for sql, _ in VIEW_EDITS.values()) for view in VIEWS)


@pytest.mark.parametrize("edit_name", VIEW_EDITS)
def test_edited_view_is_reported_bypassed_and_rebuilt(workspace, edit_name):
    sql, seq = VIEW_EDITS[edit_name]
    if workspace.served:
        assert count_permits(workspace.served) == 11
    execute_sql(workspace, "views.duckdb", sql)
    report = workspace.verify()
    assert (report.state, report.ledger_state) == ("invalidated", "verified")
    assert [(fault.aspect, fault.seq) for fault in report.faults] == [("views", seq)]
    if client := workspace.served:
        assert client.decide(load_example("request")).permitted
        assert count_permits(client) == 12
        assert client.status().report.views.state == "invalidated"
        client.rebuild()
        assert client.verify().views.state == "verified"


def test_view_rows_are_compared_across_chunks(subject_factory):
    workspace = subject_factory("closed", 8200)
    execute_sql(workspace, "views.duckdb", "DELETE FROM timeline WHERE seq IN (1024, 8191, 8192)")
    faults = workspace.verify().faults
    assert [(fault.seq, fault.through) for fault in faults] == [(1024, 1024), (8191, 8192)]


def test_server_catches_up_restored_older_views(subject_factory):
    workspace = subject_factory("served")
    client = workspace.served
    client.decide(load_example("request"))
    assert count_permits(client) == 12
    (workspace.directory / "views.duckdb.wal").unlink(missing_ok=True)
    shutil.copy(workspace.template.directory / "views.duckdb", workspace.directory / "older")
    (workspace.directory / "older").replace(workspace.directory / "views.duckdb")
    assert client.verify().faults == []
    client.decide(load_example("request", request_id="another"))
    assert count_permits(client) == 13
    assert client.verify().faults == []


@pytest.mark.parametrize(("content", "state"), [(None, "verified"), (b"x" * 9000, "invalidated")])
def test_reads_succeed_with_missing_or_corrupt_views(workspace, content, state):
    (workspace.directory / "views.duckdb").unlink()
    if content:
        (workspace.directory / "views.duckdb").write_bytes(content)
    report = workspace.verify()
    assert (report.state, report.ledger_state) == (state, "verified")
    assert count_permits(workspace.served or workspace.open()) == 11


MACROS = """CREATE MACRO sha256(x) AS error('ran'); CREATE MACRO count_star() AS error('ran');
    CREATE MACRO encode(x) AS error('ran'); CREATE MACRO strlen(x) AS error('ran');
    CREATE MACRO json_transform(x, y) AS error('ran'); CREATE MACRO sum(x) AS error('ran');
    CREATE MACRO string_split(x, y) AS error('ran');
    CREATE MACRO duckdb_tables() AS TABLE SELECT error('ran')"""


def test_injected_macros_are_not_executed(workspace):
    execute_sql(workspace, "ledger.duckdb", MACROS)
    execute_sql(workspace, "views.duckdb", MACROS)
    assert workspace.verify().views.state == "verified"
    client = workspace.served or workspace.open()
    assert client.decide(load_example("request")).permitted
    assert count_permits(client) == 12


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER TABLE entries RENAME TO t; CREATE VIEW entries AS FROM t WHERE error('ran')",
        """ALTER TABLE entries RENAME TO t;
           CREATE TABLE entries (seq BIGINT, line VARCHAR, x AS (error(line)::VARCHAR))""",
        "CREATE TRIGGER t AFTER INSERT ON entries FOR EACH STATEMENT DELETE FROM checkpoints",
        "CREATE UNIQUE INDEX i ON entries (seq % 20)",
        "DROP TABLE checkpoints",
    ],
)
def test_ledger_with_non_plain_tables_is_rejected(workspace, sql):
    execute_sql(workspace, "ledger.duckdb", sql)
    report = workspace.verify()
    assert report.state == "invalidated"
    assert "no plain table" in report.faults[0].problem


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO entries VALUES (NULL, 'x')",
        "INSERT INTO entries VALUES (-1, 'x')",
        "INSERT INTO entries VALUES (9223372036854775807, 'x')",
        "UPDATE entries SET line = NULL WHERE seq = 12",
        "DELETE FROM checkpoints",
        "UPDATE checkpoints SET note = NULL",
        "UPDATE checkpoints SET size = -5",
        "UPDATE checkpoints SET size = 9223372036854775807",
    ],
)
def test_invalid_rows_invalidate_ledger_without_crash(subject_factory, sql):
    workspace = subject_factory("served")
    execute_sql(workspace, "ledger.duckdb", sql)
    assert workspace.verify().ledger_state == "invalidated"
    assert workspace.served.timeline().rows


@pytest.mark.parametrize("content", [None, b"", b"x" * 20_000, "half", "flipped"])
def test_missing_or_corrupt_ledger_is_invalidated_and_blocks_writes(workspace, content):
    file = workspace.directory / "ledger.duckdb"
    original_bytes = file.read_bytes()
    if content == "half":
        content = original_bytes[: len(original_bytes) // 2]
    elif content == "flipped":
        content = original_bytes.replace(b"attestory/", b"attestorz/")
    file.unlink()
    if content is not None:
        file.write_bytes(content)
    assert workspace.verify().state == "invalidated"
    client = workspace.served or workspace.open()
    assert client.status().trust == "invalidated"
    with pytest.raises(Invalidated):
        client.decide(load_example("request"))
    assert (file.read_bytes() if file.exists() else None) == content


def test_older_ledger_file_is_truncation_until_newer_is_restored(bank, tmp_path):
    file = bank.directory / "ledger.duckdb"
    bank.close()
    older = file.read_bytes()
    bank.open()
    assert bank.request_refund().permitted
    bank.close()
    newer = file.read_bytes()
    bank.open()
    bank.owner.status()
    file.write_bytes(older)
    with pytest.raises(Invalidated, match="truncated"):
        bank.request_refund()
    assert [(fault.seq, fault.through) for fault in bank.owner.verify().faults] == [(9, 9)]
    file.write_bytes(newer)
    assert bank.request_refund().permitted
    assert bank.owner.verify().faults == []


def test_missing_wal_is_reported_as_truncation(bank):
    assert bank.request_refund().permitted
    with edit_database(bank.directory / "ledger.duckdb"):
        pass
    assert bank.request_refund(amount_cents=1).permitted
    (bank.directory / "ledger.duckdb.wal").unlink()
    assert [c.relation for c in bank.owner.verify().comparisons] == ["truncated"]


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_verify_does_not_modify_files(subject, is_corrupt):
    if is_corrupt:
        with tamper_with_log(subject.directory) as forgery:
            forgery.flip_verdict(12)
    directories = [
        subject.directory,
        *([] if subject.evidence else [get_key_store_directory(subject.directory)]),
    ]
    before = read_files(*directories)
    assert subject.verify().state == ("invalidated" if is_corrupt else "verified")
    assert read_files(*directories) == before


def test_read_only_copy_verifies_and_opens_without_key(bank, tmp_path):
    bank.request_refund()
    evidence = [Evidence("the kept checkpoint", bank.owner.checkpoint())]
    copy = shutil.copytree(bank.directory, tmp_path / "copy")
    for path in (*copy.iterdir(), copy):
        path.chmod(0o555)
    before = read_files(copy)
    assert (verify_workspace(copy).state, verify_workspace(copy, evidence).state) == (
        "unverified",
        "verified",
    )
    with Workspace.open(copy, evidence=evidence) as reader:
        assert (count_permits(reader), reader.status().trust) == (1, "verified")
        with pytest.raises(NotAllowed):
            reader.decide(load_example("request"))
    assert read_files(copy) == before
    copy.chmod(0o755)


@pytest.mark.parametrize(
    "transform", [lambda b: b.replace(b"\n", b"\r\n"), lambda b: b"\xef\xbb\xbf" + b, bytes.strip]
)
def test_export_verifies_with_crlf_bom_or_stripped_newline(subject_factory, transform):
    subject = subject_factory("export")
    for file in subject.directory.iterdir():
        file.write_bytes(transform(file.read_bytes()))
    assert subject.verify().state == "verified"


def test_export_requires_only_documented_files(subject_factory):
    subject = subject_factory("export")
    (subject.directory / "landmarks.json").unlink()
    assert subject.verify().state == "verified"
    assert verify_workspace(subject.directory).state == "unverified"
    (subject.directory / "checkpoint").unlink()
    assert subject.verify().state == "invalidated"


def test_inserted_export_line_does_not_shift_fault_range(subject_factory):
    subject = subject_factory("export")
    with tamper_with_log(subject.directory) as forgery:
        forgery.lines.insert(12, (12, b"\xff not an entry"))
    assert [(fault.seq, fault.through) for fault in subject.verify().faults] == [(11, 11)]
    assert subject.open().status().trust == "invalidated"


def test_export_with_other_log_key_is_invalidated_on_open(subject_factory, bank):
    subject = subject_factory("export")
    (subject.directory / "log.vkey").write_text(bank.owner.status().log_key)
    assert subject.verify().state == subject.open().status().trust == "invalidated"


def test_export_rejects_non_empty_directory(bank, tmp_path):
    with pytest.raises(BadInput, match="not an empty directory"):
        export_ledger(bank.owner, bank.key_directory)


def test_long_entries_commit_verify_export_and_reopen(bank, tmp_path):
    """Write more data than fits in one row group under DuckDB's default memory limit."""
    note = os.urandom(1_400_000).hex()
    for index in range(50):
        assert bank.request_refund(amount_cents=46000, note=f"{index}{note}").decision == "HOLD"
    bank.close()
    bank.open()
    assert bank.request_refund().permitted
    assert bank.owner.verify().views.state == "verified"
    manifest = export_ledger(bank.owner, tmp_path / "export")
    assert (
        verify_workspace(tmp_path / "export", [Evidence("it", manifest.note)]).state == "verified"
    )
