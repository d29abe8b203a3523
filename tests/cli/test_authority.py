import json

import pytest

from attestory.fixtures.scenario import BANK_DIRECTORY, REFUND_AGENT, load_example


def test_person_add_update_and_remove(cli, bank):
    cli("key", "new", "dana")
    roles = ["--role", "approver", "--role", "auditor"]
    added = cli("person", "add", "dana", "--public-key", "dana.pub", *roles, "--json")
    assert "did you mean refund-manager?" in cli("person", "grant", "dana", "refund-manger").err
    cli("person", "revoke", "dana", "approver")
    whoami = ["whoami", "--key", "dana", "--json"]
    assert cli(*whoami).get_column("roles") == [["auditor", "refund-manger"]]
    as_of = f"@{added.objects[0]['seq']}"
    assert cli(*whoami, "--as-of", as_of).get_column("roles") == [["approver", "auditor"]]
    cli("person", "rekey", "dana", "--public-key", bank.get_key("spare").public)
    assert "does not know your key" in cli(*whoami, code=3).err
    cli("person", "remove", "dana")
    assert "removed" in cli("person", "list").out.splitlines()[-1]


def test_missing_role_error_names_role(cli, bank):
    result = cli("agent", "add", "bot", "--key", bank.get_key("h-sam").path, code=3)
    assert result.err == "error: h-sam needs the owner role for this\n"


def test_agent_rotate_prints_token_and_revokes_previous(cli, monkeypatch):
    token = cli("agent", "rotate", REFUND_AGENT).out
    assert "UNKNOWN_WORKLOAD" in cli("decide", BANK_DIRECTORY / "request.json", code=3).out
    monkeypatch.setenv("ATTESTORY_TOKEN", token)
    cli("decide", BANK_DIRECTORY / "request.json")


def test_agent_add_grant_and_remove(cli):
    assert cli("agent", "add", "bot", "--json").objects[0]["token"].startswith("att_")
    cli("agent", "grant", "bot", "memory")
    expected = {
        "id": "bot",
        "tenant": "default",
        "grants": ["memory"],
        "removed": False,
        "has_token": True,
    }
    assert cli("agent", "list", "--json").objects[-1] == expected
    cli("agent", "revoke", "bot", "memory")
    cli("agent", "remove", "bot")
    assert cli("agent", "list", "--json").objects[-1] == expected | {"grants": [], "removed": True}


def test_policy_check_needs_no_workspace(run):
    assert "REFUND-POLICY-1.0" in run("policy", "check", BANK_DIRECTORY / "policy.yaml").out


def test_policy_show_prints_active_policy(cli):
    checked = cli("policy", "check", "-", "--json", stdin=cli("policy", "show").out)
    assert checked.get_column("sha256") == cli("policy", "show", "--json").get_column("sha256")


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        ("policy set", "id: p\nrules: ''\nholds: {A: {quorum: 0}}", "quorum"),
        ("policy set", "id: p\nrules: ''\ndelegaton: {}", "did you mean delegation?"),
        (
            "mandate issue",
            json.dumps(load_example("mandate", expires_at="2036-01-01T00:00:00")),
            "zone",
        ),
        ("mandate issue", json.dumps(load_example("mandate", id="m", agent_id="x")), "no agent x"),
        ("records set", "case: {c: {max_refund_cents: lots}}", "max_refund_cents"),
    ],
)
def test_invalid_file_gives_one_error_and_writes_nothing(
    cli, bank, tmp_path, command, content, message
):
    (tmp_path / "bad.yaml").write_text(content)
    size, key = bank.owner.status().size, "h-alex" if "mandate" in command else "h-root"
    result = cli(*command.split(), "bad.yaml", "--key", bank.get_key(key).path, "--json", code=2)
    [error_line] = result.err.splitlines()
    assert error_line.startswith("error: bad.yaml: ") and message in error_line
    assert (result.out, bank.owner.status().size) == ("", size)


def test_records_set_list_and_remove(cli):
    table = "\ufeffid;tenant;limit_cents\r\np-1;bank-a;500\r\np-2;bank-a;900\r\n"
    cli("records", "set", "-", "--type", "payee", stdin=table)
    assert "limit_cents=500" in cli("records", "list", "payee").out
    cli("records", "remove", "payee", "p-1", "--tenant", "bank-a")
    assert cli("records", "list", "--json").get_column("key") == ["case-77", "case-78", "p-2"]


def test_inline_signed_mandate_is_valid_until_revoked(cli, bank):
    alex = ["--key", bank.get_key("h-alex").path]
    signed = cli("mandate", "sign", "-", *alex, stdin=json.dumps(load_example("mandate", id="m-2")))
    request = load_example("request", mandate_id=..., mandate=signed.objects[0], amount_cents=1)
    cli("decide", "-", stdin=json.dumps(request))
    bank.advance_clock(minutes=5)
    cli("mandate", "revoke", "m-2", "--reason", "done", *alex)
    retry = json.dumps(request | {"request_id": "again"})
    assert "REVOKED_MANDATE" in cli("decide", "-", stdin=retry, code=3).out
    assert cli("mandate", "list", "--state", "revoked", "--json").get_column("id") == ["m-2"]
    assert (
        cli("mandate", "list", "--as-of", "2m ago", "--json").get_column("state") == ["active"] * 2
    )
