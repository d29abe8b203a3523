import json
import subprocess

import pytest

from attestory.fixtures.scenario import BANK_DIRECTORY, load_example
from attestory.gate import request_stream


def make_request_line(request_id, **changes):
    return json.dumps(
        load_example("request", request_id=request_id, **{"amount_cents": 100} | changes)
    )


def test_pretty_printed_object_is_one_request(cli):
    [verdict] = cli("decide", BANK_DIRECTORY / "request.json", "--json").objects
    assert verdict.items() >= {"decision": "PERMIT", "reason": "PERMITTED", "hold": None}.items()


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk_size", [7, 2**20])
def test_line_endings_and_chunk_size_do_not_affect_parsing(
    cli, monkeypatch, line_ending, chunk_size
):
    monkeypatch.setattr(request_stream, "_CHUNK_BYTES", chunk_size)
    nested = load_example("request", request_id="c", items=[{"note": 'a } and a " {'}, {"n": [1]}])
    parts = [
        "\ufeff" + make_request_line("a"),
        "",
        " ",
        make_request_line("b").replace("}", ',"note":"é\u2028"}'),
    ]
    text = "\n".join([*parts, json.dumps(nested, indent=2), make_request_line("d")]).replace(
        "\n", line_ending
    )
    assert cli("decide", "-", "--json", stdin=text).get_column("request_id") == list("abcd")


def test_malformed_request_gets_receipt(cli, bank):
    text = "\n".join(['{"amount":', "null", "[]", '{"cut": 1,', make_request_line("a")])
    result = cli("decide", "-", "--json", stdin=text, code=3)
    assert result.get_column("reason") == ["MALFORMED_REQUEST"] * 4 + ["PERMITTED"]
    assert result.get_column("seq") == [
        row.seq for row in bank.owner.timeline("type:decision").rows
    ]


def test_object_nested_in_malformed_request_is_not_judged(cli):
    text = f'{{\n  "items": [\n    {make_request_line("inner")}\n  ],\n}}\n'
    assert cli("decide", "-", "--json", stdin=text, code=3).get_column("decision") == ["DENY"]


@pytest.mark.parametrize(("amounts", "code"), [([1], 0), ([1, 46000], 6), ([60000, 46000, 1], 3)])
def test_exit_code_prefers_deny_then_hold_then_permit(cli, amounts, code):
    text = "\n".join(make_request_line(f"r{cents}", amount_cents=cents) for cents in amounts)
    assert len(cli("decide", "-", stdin=text, code=code).out.splitlines()) == len(amounts)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n \n", "contains no request"),
        (make_request_line("a").encode() + b'\n{"note": "\xe9"}\n', "line 2 is not UTF-8"),
        (b"x" * 2**26, "at most 16 MiB"),
    ],
    ids=["empty", "latin-1", "endless"],
)
def test_unreadable_input_writes_nothing(cli, bank, content, message):
    size = bank.owner.status().size
    assert message in cli("decide", "-", stdin=content, code=2).err
    assert bank.owner.status().size == size


def test_missing_token_is_denied(cli, monkeypatch):
    monkeypatch.delenv("ATTESTORY_TOKEN")
    assert "UNKNOWN_WORKLOAD" in cli("decide", BANK_DIRECTORY / "request.json", code=3).out


def test_open_pipe_streams_each_verdict(cli):
    command = ["timeout", "60", "attestory", "decide", "-", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True) as agent:
        for request, decision in [(make_request_line("a"), "PERMIT"), ('{"amount":', "DENY")]:
            print(request, file=agent.stdin, flush=True)
            assert json.loads(agent.stdout.readline())["decision"] == decision
    assert agent.returncode == 3


def test_release_restores_budget_and_outcome_does_not(cli, bank):
    permit = bank.request_refund(request_id="a")
    cli("outcome", "a", "--status", "failed", "--detail", "timed out")
    assert cli("explain", "a", "--json").get_column("outcome") == ["failed"]
    assert cli("mandate", "list", "--json").get_column("spent_cents") == [42000]
    cli("release", f"@{permit.seq}", "--reason", "it never ran")
    assert cli("mandate", "list", "--json").get_column("spent_cents") == [0]


def test_clock_correct_clears_clock_behind(cli, bank):
    bank.advance_clock(hours=-1)
    assert "CLOCK_BEHIND" in cli("decide", "-", stdin=make_request_line("a"), code=3).out
    cli("clock", "correct", "--reason", "the clock was an hour fast")
    cli("decide", "-", stdin=make_request_line("a"))
