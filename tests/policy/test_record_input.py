"""Parsing of tenants and numbers in hand-typed and spreadsheet-exported record files."""

import pytest

from attestory.errors import BadInput
from attestory.policy.record_files import read_records
from tests.memory.helpers import make_batch


@pytest.fixture
def write_file(tmp_path):
    def write_input_file(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_input_file


@pytest.mark.parametrize(
    ("tenant", "expected"),
    [("DEFAULT", "default"), ("default.", "default"), ("Bank_A", "bank-a"), ("bank a", "bank-a")],
)
def test_misspelled_tenant_is_rejected_by_every_operation(bank, write_file, tenant, expected):
    owner, size = bank.owner, bank.owner.status().size
    for attempt in (
        lambda: owner.set_records(write_file("r.csv", f"case_id,tenant\nc,{tenant}")),
        lambda: owner.set_records(write_file("r.yaml", f"case: {{c: {{tenant: {tenant}}}}}")),
        lambda: owner.remove_records("case", ["case-77"], tenant),
        lambda: owner.add_agent("new", tenant),
        lambda: bank.add_person("h-new", "auditor", tenants=[tenant]),
        lambda: owner.revoke_mandate("offline", unlogged=True, tenant=tenant),
        lambda: owner.ingest(make_batch(companies=["Globex"]), tenant=tenant),
        lambda: owner.recall("refund", tenant=tenant),
    ):
        with pytest.raises(BadInput, match=f"differs from '{expected}'"):
            attempt()
    assert owner.status().size == size


def test_set_records_rejects_two_spellings_of_new_tenant(bank, write_file):
    with pytest.raises(BadInput, match="'Acme' differs from 'acme'"):
        bank.owner.set_records(write_file("r.csv", "case_id,tenant\na,acme\nb,Acme"))
    assert {record.tenant for record in bank.owner.records()} == {"bank-a"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case_id,tenant,state\nc,defualt,open", "no agent is in the tenant defualt"),
        ("payee_id,tenant\nc,bank-a", "looks up no payee record, only case"),
    ],
)
def test_set_records_warns_of_unused_records(bank, write_file, text, message):
    [recorded] = bank.owner.set_records(write_file("r.csv", text))
    [warning] = recorded.warnings
    assert message in warning


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.csv", "case_id,max_cents\nc,100000.0"),
        ("r.csv", "case_id,limit:integer\nc,100000.00"),
        ("r.csv", "case_id,limit\nc,100000.0\nd,\ne,5"),
        ("r.yaml", "case: {c: {max_cents: 100000.0}}"),
        ("r.json", '{"case": {"c": {"max_cents": 1e5}}}'),
    ],
)
def test_read_records_parses_zero_fraction_as_integer(write_file, name, text):
    [act] = read_records(write_file(name, text))
    assert [(value, type(value)) for value in act.records["c"].values()] == [(100000, int)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case_id,max_cents\nc,100000.5", "max_cents is '100000.5'"),
        ("case_id,max_cents\nc,100.000", "max_cents is '100.000'"),
        ("case_id;limit\nc;1234,5", "limit is '1234,5'"),
        ("case_id;limit\nc;1.234,50", "limit is '1.234,50'"),
        ("case_id;limit\nc;1 234,5", "limit is '1 234,5'"),
        ("case_id;limit\nc;1'234", "limit is"),
        ("case_id,state\n1001.0,open", "the key 1001.0 would not match 1001"),
        ("Open cases,Support team\nid,state\nc,open", "line 1 or 2"),
        ("Report,Draft\nstate,case_id\nopen,c", "line 1 or 2"),
        ("Report,Draft\nCase,State\nfirst,open", "line 1 or 2"),
        ("Report,Draft\nReference,State\nc-1,open\nc-2,open", "line 1 or 2"),
    ],
)
def test_read_records_rejects_ambiguous_table(write_file, text, message):
    with pytest.raises(BadInput, match=message):
        read_records(write_file("cases.csv", text))


def test_read_records_rejects_secret(write_file):
    with pytest.raises(BadInput, match="url contains a secret"):
        read_records(write_file("r.csv", "case_id,url\nc,https://app:Xk29fLq07v@db.example/x"))
