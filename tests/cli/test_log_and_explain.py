import json
import os
import subprocess

import pytest

from attestory_console.cli.commands import timeline

CONTROL_TEXT = "a\x1b[2J\x7f\x9b\u202e\u200b\u2028 [/ [b]x"


@pytest.fixture
def revocation_scenario(bank):
    bank.set_time("12:00")
    bank.request_refund(request_id="first")
    bank.set_time("12:04")
    bank.as_person("h-alex").revoke_mandate("mandate-101", "runaway")
    bank.set_time("12:05")
    bank.request_refund(request_id="retry")


def test_as_of_hides_later_entries(cli, revocation_scenario):
    assert cli("log", "since:11:00", "--json").get_column("type") == [
        "decision",
        "mandate.revoke",
        "decision",
    ]
    assert cli("log", "since:11:00", "--as-of", "12:03", "--json").get_column("type") == [
        "decision"
    ]
    assert "then active; now revoked" in cli("explain", "first").out
    assert "revoked by" not in cli("explain", "first", "--as-of", "12:03").out
    cli("explain", "retry", "--as-of", "12:03", code=2)
    assert cli("status", "--as-of", "@2", "--json").objects[0]["size"] == 3


def test_explain_lists_permit_inputs(cli, bank, revocation_scenario):
    [explanation] = cli("explain", "first", "--json").objects
    assert (explanation["integrity"], explanation["decision"]) == ("verified", "PERMIT")
    assert (explanation["human_id"], explanation["mandate_id"]) == ("h-alex", "mandate-101")
    assert explanation["policy_sha256"] == bank.owner.policy().sha256


@pytest.mark.parametrize("filter_terms", [[], ["since:1d"]])
def test_log_returns_all_matches_across_pages(
    cli, bank, revocation_scenario, monkeypatch, filter_terms
):
    monkeypatch.setattr(timeline, "MAX_PAGE_SIZE", 4)
    all_seqs = list(range(bank.owner.status().size))
    assert cli("log", *filter_terms, "--json").get_column("seq") == all_seqs
    assert cli("log", *filter_terms, "-n", 6, "--json").get_column("seq") == all_seqs[-6:]


def test_log_filter_needs_no_quotes_and_suggests_field(cli, revocation_scenario):
    assert cli("log", "verdict:deny", "agent:refund", "--json").get_column("request_id") == [
        "retry"
    ]
    assert "did you mean verdict?" in cli("log", "verdcit:deny", code=2).err
    [counts] = cli("log", "--counts", "--json").objects
    assert counts["reasons"] == {"PERMITTED": 1, "REVOKED_MANDATE": 1}


def test_stored_control_characters_are_escaped(cli, bank):
    hold = bank.request_refund(amount_cents=46000, note=CONTROL_TEXT).hold
    vote = bank.as_person("h-sam").reject(hold, CONTROL_TEXT + "\n#99 forged" + "x" * 900).seq
    for command in (["log"], ["queue", hold], ["explain", f"@{hold}"], ["explain", f"@{vote}"]):
        output_text = cli(*command).out
        assert "<U+202E>" in output_text and "[/ [b]x" in output_text and "\n#99" not in output_text
        assert output_text.replace("\n", "").isprintable()
        assert cli(*command, "--json").out.replace("\n", "").encode("ascii").decode().isprintable()
    assert " more]" in cli("log").out
    assert cli("explain", f"@{hold}", "--json").objects[0]["request"]["note"] == CONTROL_TEXT
    assert "<U+001B>" in cli("explain", CONTROL_TEXT, code=2).err


def test_log_follow_prints_each_match_once(cli, bank):
    bank.request_refund(request_id="old", amount_cents=1)
    command = ["timeout", "60", "attestory", "log", "verdict:permit", "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["request_id"] == "old"
            for name in ("new", "newer"):
                bank.request_refund(amount_cents=60000)
                bank.request_refund(request_id=name, amount_cents=1)
                assert json.loads(follower.stdout.readline())["request_id"] == name
        finally:
            follower.terminate()


def test_closed_pipe_exits_without_message(cli):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    process = subprocess.run(["attestory", "log"], stdout=write_fd, stderr=subprocess.PIPE)
    os.close(write_fd)
    assert (process.returncode, process.stderr) == (1, b"")
