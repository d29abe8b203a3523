"""The manual and the command line name the same commands and options."""

import ast
import re
import shlex
from functools import cache
from itertools import takewhile

import pytest
import typer

from attestory_console.cli.app import app
from attestory_console.cli.groups import DefaultListGroup
from attestory_console.cli.registry import COMMANDS
from tests.docs.pages import PAGES, ROOT, get_code_blocks, get_prose, parametrize_pages, read_page

NAMES = [name for section in COMMANDS.values() for name in section]
OPTION = r"(?<![\w-])--?[a-z][\w-]*"


@cache
def get_command_tree():
    """Return every command and group, keyed by its tuple of names."""

    def iter_subcommands(tokens, command):
        yield tokens, command
        for name, child in getattr(command, "commands", {}).items():
            yield from iter_subcommands((*tokens, name), child)

    root = typer.main.get_command(app)
    context = typer.Context(root)
    loaded = {name: root.resolve_command(context, [name])[1] for name in NAMES}
    return {(): root} | {w: c for name in NAMES for w, c in iter_subcommands((name,), loaded[name])}


def find_command(tokens):
    """Return the command that `tokens` starts with, and the remaining tokens."""
    name = max((name for name in get_command_tree() if tuple(tokens[: len(name)]) == name), key=len)
    return (*name, "list") if isinstance(
        get_command_tree()[name], DefaultListGroup
    ) else name, tokens[len(name) :]


def get_options(name):
    return {
        option
        for p in get_command_tree()[name].params
        for option in p.opts
        if option.startswith("-")
    }


def find_invocations(text):
    """The arguments of each `attestory` that a shell script or a unit file starts."""
    text = re.sub(r"<<'(\w+)'\n.*?^\1$", "", text, flags=re.DOTALL | re.MULTILINE)
    start = r"(?:^\s*|[|(] ?|-H |/bin/)attestory(?= |$)"
    arguments = r"""((?:'[^']*'|"[^"]*"|[^'"|>)&#\n])*)"""
    match = re.findall(start + arguments, text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line) for line in match]


def parse_command(tokens):
    name, remaining = find_command(tokens)
    command = get_command_tree()[name]
    assert not hasattr(command, "commands"), f"no such command: {tokens}"
    command.make_context(" ".join(name), remaining)


@parametrize_pages(
    [page for page in PAGES if not all(block.is_run for block in get_code_blocks(page))]
)
def test_unexecuted_examples_parse(page, monkeypatch):
    for block in get_code_blocks(page):
        if block.is_run:
            continue
        if block.language == "python":
            ast.parse(block.text)
            continue
        assert find_invocations(block.text), block.text
        for name, value in re.findall(r"^export (\w+)=(.*)", block.text, re.MULTILINE):
            monkeypatch.setenv(name, value)
        for tokens in find_invocations(block.text):
            parse_command(tokens)


@pytest.mark.parametrize("line", ["lgo", "anchor ad x", "log --al", "approve 4"])
def test_invalid_example_fails_to_parse(line):
    [tokens] = find_invocations(f"attestory {line}\n")
    with pytest.raises(Exception, match=r"(?i)no such|missing"):
        parse_command(tokens)


@parametrize_pages(PAGES)
def test_documented_options_belong_to_their_commands(page):
    for span in re.findall(r"`([^`]+)`", get_prose(page)):
        tokens = list(takewhile(lambda token: token != "[--", span.split()))
        tokens = tokens[1:] if tokens[0] == "attestory" else tokens
        if tokens and tokens[0] in NAMES:
            name, remaining = find_command(tokens)
            assert set(re.findall(OPTION, " ".join(remaining))) <= get_options(name), span


def test_every_command_is_in_reference():
    reference = read_page(ROOT / "docs" / "commands.md")
    leaves = [
        " ".join(name)
        for name, match in get_command_tree().items()
        if not hasattr(match, "commands")
    ]
    assert len(leaves) > len(NAMES)
    assert [name for name in leaves if not re.search(f"`{name}[ `]", reference)] == []


def test_every_option_is_in_manual():
    documented_options = set(re.findall(OPTION, "\n".join(map(read_page, PAGES))))
    missing = [
        (*name, parameter.opts[0])
        for name, command in get_command_tree().items()
        for parameter in command.params
        if parameter.opts[0].startswith("-") and documented_options.isdisjoint(parameter.opts)
    ]
    assert missing == []
