"""Input files are parsed correctly or rejected with an error that names the cause."""

import pytest

from attestory.authority.mandates import read_mandate
from attestory.errors import BadInput
from attestory.integrations.gate_client import read_token
from attestory.memory.vocabulary import parse_vocabulary
from attestory.policy.policy import read_policy
from attestory.policy.record_files import read_records

MANDATE = "id: m\nagent_id: a\nactions: [pay]\ncurrency: USD\nexpires_at: 2036-01-01T00:00:00Z\n"


def write_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("export.csv", "case_id,tenant,customer_id,max_cents\nc-1,bank-a,x,5"),
        ("export.csv", "CASE_ID,TENANT,CUSTOMER_ID,MAX_CENTS\nc-1,bank-a,x,5"),
        ("export.csv", "Case Id;Tenant;Customer Id;Max Cents\nc-1;bank-a;x;5"),
        ("export.csv", "type,key,tenant,customer_id,max_cents\ncase,c-1,bank-a,x,5"),
        ("Cases.csv", "customer_id,max_cents,tenant,case_id\nx,5,bank-a,c-1"),
        ("export.csv", "Case_id,Tenant,Customer_ID,Max_cents\nc-1,bank-a,x,5"),
        (
            "export.csv",
            "Cases, all\n\ncase_id;tenant;customer_id;max_cents\nc-1;bank-a;x;5",
        ),
        ("case.csv", "id,tenant,customer_id,max_cents\nc-1,bank-a,x,5"),
    ],
)
def test_read_records_accepts_header_variants(tmp_path, name, table):
    [act] = read_records(write_file(tmp_path, name, table))
    fields = {"tenant": "bank-a", "customer_id": "x", "max_cents": 5}
    assert (act.type, act.tenant, act.records) == ("case", "bank-a", {"c-1": fields})


@pytest.mark.parametrize(
    ("name", "text", "expected_error"),
    [
        ("r.csv", "opened,case_id\n2026-01-01,c-1", "under opened or case_id"),
        ("r.csv", "state,bank-case_id\nopen,c-1", "under state or bank-case_id"),
        ("r.csv", "case_id,max_cents\nc-1,5\nTotal,5", "line 3: Total is not a record"),
        ("r.csv", "case_id,tenant\nc-1,bank-a\nc-2,", "line 3: it has no tenant"),
        (
            "r.csv",
            "Cases,2026-11-04\ncase,frozen\nc-1,true",
            "line 1: '2026-11-04' is not a heading",
        ),
        ("r.csv", "Cases,by Sam\ncase_id,frozen\nc-1,true", "headings could be on line 1 or 2"),
        ("r.csv", "Cases,by Sam\ncase,frozen\nc-1,true", "headings could be on line 1 or 2"),
        ("r.csv", "vendor\nAcme\nGlobex, Inc\nInitech", "line 3: a value has no heading on line 1"),
        ("r.csv", "c-1,true\nc-2,false", "line 1: 'true' is not a heading"),
        ("r.csv", "vendor_id\nAcme, Inc\nGlobex", "line 2: a value has no heading on line 1"),
        ("r.csv", 'case_id,note\nc-1,"a\nc-2,b', "line 2: .* check its quotes"),
        ("r.csv", "case_id;limit\nc-1;1.000\nc-2;500", "line 2: limit is '1.000'"),
        ("r.csv", 'case_id,limit\nc-1,"1,000"', "line 2: limit is '1,000'"),
        ("r.csv", "case_id,state\n1.23457E+11,open", "line 2: 1.23457E.11 has lost digits"),
        ("r.yaml", "case: {c: {frozen:true}}", "line 1: the key 'frozen:true' has no value"),
        ("r.yaml", "case:\n  c: {limit: 100,000}", "line 2: the key '000' has no value"),
        ("r.yaml", "case: {}".encode("utf-16-le").decode(), "save it as UTF-8"),
        ("r.json", '{"case": {"c": {"max_cents": "5"}}}', "case.c.max_cents: write a whole"),
        ("r.json", '{"case": {},\n}', "trailing commas"),
        ("r.json", "", "it is empty"),
        ("r.yaml", "```yaml\ncase: {}\n```", "Markdown fence"),
    ],
)
def test_read_records_rejects_ambiguous_input(tmp_path, name, text, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        read_records(write_file(tmp_path, name, text))


@pytest.mark.parametrize(
    ("line", "expected_error"),
    [
        ("max_amount_cents:", "max_amount_cents: it has no value"),
        ("max_amount_cents: 500.00", "whole cents"),
        ("max_uses: 1.000", "max_uses: write a whole number"),
        ("not_before: 2030-01-01T08:00Z", "not_before: write a time with its seconds"),
        ("purpose:\xa0refunds\nmax_uses: 1", "line 6: it has a no-break space"),
        ("purpose: {a: b, c:\xa0d}", "line 6: it has a no-break space"),
    ],
)
def test_read_mandate_rejects_ambiguous_limit(tmp_path, line, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        read_mandate(write_file(tmp_path, "m.yaml", MANDATE + line))


@pytest.mark.parametrize(
    ("table", "note"),
    [
        ("case_id;note\nc-1;a, b, c\nc-2;d, e, f", "a, b, c"),
        ("case_id,note,more,\nc-1,a|b\nc-2,c|d", "a|b"),
        ("case,note,more\nc-1,a;b\nc-2,c;d", "a;b"),
        ("case_id,note\nc-1,a|b|c\nc-2,d|e|f", "a|b|c"),
        ('case_id,note\nc-1,"a;b;c;d"\nc-2,e', "a;b;c;d"),
    ],
)
def test_cell_content_does_not_affect_delimiter(tmp_path, table, note):
    [act] = read_records(write_file(tmp_path, "r.csv", table))
    assert (act.type, [*act.records], act.records["c-1"]) == (
        "case",
        ["c-1", "c-2"],
        {"note": note},
    )


@pytest.mark.parametrize(
    ("table", "records"),
    [
        ("country\nCU\nID\nIR", {"CU": {}, "ID": {}, "IR": {}}),
        ("country,blocked\nID,true\nCU,false", {"ID": {"blocked": True}, "CU": {"blocked": False}}),
        ("country_id,2025,KYC_failed\nCU,1,no", {"CU": {"2025": 1, "KYC_failed": "no"}}),
    ],
)
def test_read_records_distinguishes_headers_from_values(tmp_path, table, records):
    [act] = read_records(write_file(tmp_path, "r.csv", table))
    assert (act.type, act.records) == ("country", records)


def test_read_records_accepts_empty_yaml_value(tmp_path):
    text = "case:\n  é: {a:  # none\n   , 'b':, c: ''}\n  d:\n    e:  # none\n    f: 1"
    [act] = read_records(write_file(tmp_path, "r.yaml", text))
    assert act.records == {"é": {"a": None, "b": None, "c": ""}, "d": {"e": None, "f": 1}}


@pytest.mark.parametrize(
    ("extra_text", "expected_error"),
    [
        ("secrets: [dob; maiden]", "'dob; maiden' in `secrets` has a ';'"),
        ("secrets: [customer.dob]", "masked at any depth"),
        ("  // é\n  permit (principal, action == Action::“a”, resource);", "line 3 has '“'"),
    ],
)
def test_read_policy_reports_typo(tmp_path, extra_text, expected_error):
    text = f"id: p\nrules: |\n  permit (principal, action, resource);\n{extra_text}"
    with pytest.raises(BadInput, match=expected_error):
        read_policy(write_file(tmp_path, "p.yaml", text))


def test_parse_vocabulary_rejects_unknown_section():
    with pytest.raises(BadInput, match="unknown field category; did you mean categories"):
        parse_vocabulary("terms: {a: x}\ncategory: {N: {b: y}}", "v.yaml")


def test_read_token_error_omits_non_utf8_content(tmp_path):
    (tmp_path / "token").write_text("att_example", "utf-16")
    with pytest.raises(BadInput, match=r"token: it is not UTF-8; save it as UTF-8$"):
        read_token(str(tmp_path / "token"))
