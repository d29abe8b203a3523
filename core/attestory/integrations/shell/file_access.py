"""Determine how a program accesses the files that its arguments name."""

import re
from collections.abc import Container, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from attestory.integrations.path_classifier import AccessMode
from attestory.integrations.shell import programs
from attestory.integrations.shell.arguments import Arguments


class FileAccess(NamedTuple):
    words: list[str]
    access_mode: AccessMode


def get_operands(arguments: list[str]) -> list[str]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [w for w in arguments[:end] if w == "-" or w[:1] != "-"] + arguments[end + 1 :]


def get_option_values(arguments: list[str], options: Container[str]) -> list[str]:
    return [value for option, value in pairwise(arguments) if option in options]


def _has_flag(arguments: list[str], letters: str, *long_options: str) -> bool:
    return any(
        re.match(rf"-[A-Za-z]*[{letters}]", w) or w.startswith(long_options) for w in arguments
    )


def is_recursive(arguments: list[str]) -> bool:
    return _has_flag(arguments, "rR", "--recursive", "--archive")


def remove_exclusions(arguments: list[str]) -> list[str]:
    """Drop the arguments that name a file only to exclude it, since it is not accessed."""
    padded = ["", "", *arguments]
    return [
        word
        for word, previous, second_previous in zip(arguments, padded[1:], padded, strict=False)
        if not (
            word.startswith("--exclude=")
            or previous == "--exclude"
            or second_previous in ("-not", "!")
        )
    ]


def iter_file_accesses(program: str, arguments: list[str]) -> Iterator[FileAccess]:
    arguments = remove_exclusions(arguments)
    yield from _iter_reads(program, arguments)
    yield from _iter_writes(program, arguments)


def _iter_reads(program: str, arguments: list[str]) -> Iterator[FileAccess]:
    """An argument may name a file as `FILE`, `--option=FILE` or `@FILE`."""
    operands, line = get_operands(arguments), programs.join_arguments(arguments)
    paths = operands + [word.partition("=")[2] for word in arguments if "=" in word]
    paths += [word[1:] for word in paths if word.startswith("@")]
    if program in programs.METADATA_READERS | programs.GREPS or (
        program == "git" and re.match(programs.GIT_METADATA_PATTERN, line)
    ):
        yield FileAccess(paths, "stat")
    elif program == "git" and re.match(programs.GIT_READ_PATTERN, line):
        yield FileAccess(
            [re.sub(r"^[^:]*:(?![!^(])", "", w) for w in paths], "read"
        )  # as in HEAD:FILE
    elif program in programs.FILTERS:
        yield FileAccess(paths, "stat")
        yield FileAccess(operands[1:], "read")
    elif program in programs.READERS:
        yield FileAccess(paths, "read")
    else:
        env_files = re.findall(r"--env-file[ =](\S+)", line)  # for a program, and not for the agent
        yield FileAccess(env_files, "stat")
        yield FileAccess([word for word in paths if word not in env_files], "use")


def list_copied_directories(program: str, arguments: list[str]) -> list[str]:
    """Return the operands that the program copies, archives or compares recursively."""
    if program == "tar":
        words = (
            [f"-{arguments[0].lstrip('-')}", *arguments[1:]]
            if arguments and arguments[0][:2] != "--"
            else arguments
        )
        options = Arguments(words, "-[CTX]|--(?:directory|exclude|file)")
        if not options.has_option("-c", "-r", "-u", "--create", "--append", "--update"):
            return []
        directory = "/".join(options.get_values("-C", "--directory"))
        return [str(Path(directory, operand)) for operand in options.operands]
    operands = get_operands(remove_exclusions(arguments))
    if program in ("aws", "gsutil", "gcloud", "rclone", "docker", "kubectl"):
        is_copy = {"cp", "sync", "rsync", "copy"} & set(operands[:2])
        return operands[-2:-1] if is_copy else []
    if program == "diff" and _has_flag(arguments, "q", "--brief"):
        return []
    copies_trees = is_recursive(arguments) or _has_flag(arguments, "a")
    if program in programs.ARCHIVERS or (program in programs.TREE_READERS and copies_trees):
        has_destination = program in ("cp", "scp", "rsync") and "-t" not in arguments
        return operands[:-1] if has_destination else operands
    return []


def _iter_writes(program: str, arguments: list[str]) -> Iterator[FileAccess]:
    operands, has_recursive_flag = get_operands(arguments), is_recursive(arguments)
    yield FileAccess(list_copied_directories(program, arguments), "search")
    if program in programs.DELETERS:
        yield FileAccess(operands, "remove")
    elif program in programs.WRITERS:
        yield FileAccess(
            operands[program.startswith("ch") :], "remove" if has_recursive_flag else "write"
        )
    elif program in programs.COPIERS and operands:
        target = next(iter(get_option_values(arguments, ["-t"])), operands[-1])
        sources = [path for path in operands if path != target]
        yield FileAccess(sources, "read")
        yield FileAccess(sources if program == "mv" else [], "remove")
        yield FileAccess([target, *(f"{target}/{Path(path).name}" for path in sources)], "write")
    elif program in ("sed", "perl") and _has_flag(arguments, "i", "--in-place"):
        yield FileAccess([path for path in operands if path][1:], "write")
    elif program == "git" and operands[:1] == ["clone"]:
        yield FileAccess(
            Arguments(arguments, "-[bcjo]|--(?:branch|depth|origin)").operands[2:3], "write"
        )
    elif program == "dd":
        yield FileAccess([word[3:] for word in arguments if word.startswith("of=")], "write")
    elif program != "tar" or "x" in "".join(arguments[:1]):
        names = programs.OUTPUT_OPTIONS.get(program, ())
        yield FileAccess(Arguments(arguments, "|".join(names)).get_values(*names), "write")
