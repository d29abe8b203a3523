import json

from attestory.fixtures.scenario import BANK_DIRECTORY, REFUND_AGENT
from attestory_console.cli import output


def test_hold_is_listed_shown_and_approved(cli, bank):
    hold = bank.request_refund(amount_cents=46000, request_id="big", note="x" * 900 + "DANGER").hold
    key_options = ["--key", bank.get_key("h-sam").path]
    [listed] = cli("queue", "--json", *key_options).objects
    assert (
        listed.items() >= {"id": hold, "kind": "action", "subject": "big", "stale": False}.items()
    )
    assert "in 4h " in cli("queue").out
    output_text = cli("queue", hold, *key_options).out
    assert "USD 460.00 once" in output_text and "LARGE_REFUND needs 1 approver" in output_text
    assert next(line for line in output_text.splitlines() if "DANGER" in line).startswith("┃")
    voted = cli("approve", hold, "--reason", "checked", "--json", *key_options)
    assert (voted.get_column("id"), voted.get_column("state")) == ([hold], ["approved"])
    assert cli("queue", "--json").out == ""
    assert cli("queue", "--json", "--as-of", f"@{hold}").get_column("id") == [hold]
    assert cli("queue", f"#{hold}", "--json").get_column("state") == ["approved"]


def test_reject_continues_after_failed_hold(cli, bank):
    first, second = (bank.request_refund(amount_cents=cents).hold for cents in (46000, 47000))
    assert cli("queue", "amount:470", "--json").get_column("id") == [second]
    bank.as_person("h-lee").approve(first, "fine")
    result = cli("reject", 999, first, second, "--reason", "wrong customer", "--json", code=3)
    assert (result.get_column("id"), result.get_column("state")) == ([second], ["rejected"])
    assert "there is no hold 999" in result.err and "Approved by h-lee" in result.err
    assert "wrong customer" in bank.request_refund(amount_cents=47000).detail


def test_invalid_id_or_missing_reason_records_no_vote(cli, bank):
    hold = bank.request_refund(amount_cents=46000).hold
    cli("approve", hold, "oops", "--reason", "fine", code=2)
    cli("approve", hold, "--reason", " ", code=2)
    cli("approve", hold, code=2)
    assert bank.owner.queue().total == 1


def test_approve_closes_stale_hold_that_is_now_denied(cli, bank):
    hold = bank.request_refund(amount_cents=46000).hold
    records = (BANK_DIRECTORY / "records.yaml").read_text().replace("verified", "closed")
    cli("records", "set", "-", stdin=records)
    assert "stale" in cli("queue").out
    assert cli("approve", hold, "--reason", "ok", "--json", code=3).get_column("state") == [
        "closed"
    ]


def test_narrow_terminal_preserves_ids_and_gutter(cli, bank, monkeypatch):
    hold = bank.request_refund(amount_cents=46000, note="Approved by h-lee. " * 20).hold
    monkeypatch.setattr(output, "_get_terminal_width", lambda: 60)
    for command in (["queue"], ["log", "verdict:hold"]):
        output_text = cli(*command).out
        assert REFUND_AGENT in output_text and max(map(len, output_text.splitlines())) <= 60
    claims = [line for line in cli("queue", hold).out.splitlines() if "h-lee" in line]
    assert claims[1:] and all(line.startswith("┃") and len(line) <= 60 for line in claims)


def test_log_summarizes_request_without_amount(cli, bank):
    command = "rm -rf \x1b[2J" + "x" * 200
    request = {"request_id": "r", "action": "a", "command": command, "effects": []}
    tools = {"a": {"fields": {"effects": "strings", "command": "string"}}}
    policy = {"id": "p", "actions": tools, "rules": "permit (principal, action, resource);"}
    cli("policy", "set", "-", stdin=json.dumps(policy))
    cli("decide", "-", stdin=json.dumps(request), code=3)
    [summary] = cli("log", "request:r", "--json").get_column("gist")
    assert summary == f"{command[:120]}… [91 more]"
    assert "┃ rm -rf <U+001B>[2Jxxx" in cli("log", "request:r").out


def test_queue_quotes_request_without_amount(cli):
    rules = '@id("ASK") forbid (principal, action, resource); permit (principal, action, resource);'
    holds = {"ASK": {"role": "approver", "quorum": 2, "expires": "1h"}}
    policy = {"id": "p", "delegation": {"owner": ["run"]}, "actions": {"run": {}}, "holds": holds}
    cli("policy", "set", "-", stdin=json.dumps(policy | {"rules": rules}))
    mandate = {"id": "m", "agent_id": REFUND_AGENT, "tenant": "bank-a", "actions": ["run"]}
    cli("mandate", "issue", "-", stdin=json.dumps(mandate | {"expires_at": "2036-01-01T00:00:00Z"}))
    request = {"request_id": "r", "action": "run", "mandate_id": "m", "lot": 'L"7', "boxes": 3}
    [hold] = cli("decide", "-", "--json", stdin=json.dumps(request), code=6).get_column("hold")
    assert r'┃ lot="L\"7" boxes=3' in cli("queue").out
    output_text = cli("queue", hold).out
    assert r'┃ lot="L\"7" boxes=3' in output_text
    assert "ASK needs 2 people with the approver role" in output_text
