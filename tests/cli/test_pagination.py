"""Pagination and column alignment of list output."""

import pytest
from rich.cells import cell_len

from attestory_console.cli import output

QUESTION = ("questions", "permits-without-outcome")


@pytest.fixture
def short_pages(monkeypatch):
    monkeypatch.setattr("attestory.client.graph.MAX_ROWS", 2)


def test_wide_characters_align_in_piped_output(cli):
    for name in ("返金係", "plain"):
        cli("agent", "add", name)
    lines = cli("agent", "list").out.splitlines()[1:]
    assert len(lines) == 3 and len({cell_len(line.partition("✓")[0]) for line in lines}) == 1


def test_wide_characters_wrap_to_terminal_width(cli, bank, monkeypatch):
    bank.as_person("h-alex").revoke_mandate("mandate-101", "返金 係の 暴走 " * 12)
    monkeypatch.setattr(output, "_get_terminal_width", lambda: 60)
    output_text = cli("log", "-n", 1).out
    assert output_text.count("暴走") == 12 and max(map(cell_len, output_text.splitlines())) <= 60


@pytest.mark.parametrize("options", [[], ["--json"], ["--csv"]], ids=str)
def test_paginated_answer_equals_single_page(cli, bank, request, options):
    for _ in range(5):
        bank.request_refund(amount_cents=100)
    single_page_output = cli(*QUESTION, *options).out
    request.getfixturevalue("short_pages")
    assert (
        single_page_output.count("req-00") == 5
        and cli(*QUESTION, *options).out == single_page_output
    )


def test_answer_timestamps_match_log(cli, bank):
    bank.request_refund(amount_cents=100)
    bank.advance_clock(milliseconds=250)
    bank.request_refund(amount_cents=100)
    times = ["2026-11-04T09:00:00Z", "2026-11-04T09:00:00.250000Z"]
    assert cli(*QUESTION, "--json").get_column("time") == times
    assert cli("log", "verdict:permit", "--json").get_column("at") == times
    assert cli(*QUESTION).out.count("2026-11-04 09:00:00Z") == 2
