"""Predict the output of common programs from the text of the command."""

import os
import re
from pathlib import Path

from attestory.integrations.secret_files import is_secret_name
from attestory.integrations.shell import programs
from attestory.integrations.shell.arguments import Arguments
from attestory.integrations.shell.file_access import remove_exclusions
from attestory.integrations.shell.filesystem import MKTEMP_PATH, FileSystem
from attestory.integrations.shell.words import COMMITTED, SECRET, UNKNOWN, decode_ansi_c
lazy from attestory.integrations.shell.searches import SearchCommand

_SHELL_SETUP = (
    r"(?:py|rb|nod|go|j)env (?:virtualenv-)?init|(?:conda|mamba|micromamba) shell[. ]|fnm env"
    r"|mise activate|brew shellenv|opam env|poetry env activate"
)
"""Version managers' commands that print code for `eval`, which only selects a toolchain."""


def predict_output(
    program: str, words: list[str], stdin: str | None, files: FileSystem, is_captured: bool
) -> str:
    """Read files only if `is_captured`, meaning a pipe, substitution or file gets the output."""
    operands = Arguments(words).operands
    if re.match(_SHELL_SETUP, " ".join([program, *words[:2]])):
        return ":\n"
    match program:
        case "which" if len(operands) == 1 and "/" not in operands[0]:
            return f"{UNKNOWN}/{operands[0]}"
        case "echo":
            has_options = bool(words and re.fullmatch("-[neE]+", words[0]))
            text = " ".join(words[has_options:]) + "\n"
            return decode_ansi_c(text) if has_options and "e" in words[0] else text
        case "printf" if words:
            return _format_text(decode_ansi_c(words[0]), words[1:])
        case "cat":
            return "".join(
                (stdin or "") if path == "-" else files.read_text(path) if is_captured else ""
                for path in operands or ["-"]
            )
        case "tee":
            return stdin or ""
        case "pwd" if len(files.directories) == 1:
            return files.directories[0]
        case "mktemp" if not any(
            "/" in word or word.startswith(("-p", "--tmpdir")) for word in words
        ):
            return MKTEMP_PATH
        case "dirname" if len(operands) == 1:
            return os.path.dirname(operands[0]) or "."  # noqa: PTH120  (keeps `./` and markers)
        case "basename" if operands and UNKNOWN not in operands[0]:
            return Path(operands[0]).name.removesuffix("".join(operands[1:2]))
        case "realpath" | "readlink" if len(operands) == 1 and UNKNOWN not in operands[0]:
            return files.resolve_path(operands[0])[0]
        case "git" if words == ["rev-parse", "--show-toplevel"]:
            directory = Path(files.directories[0])
            return next(
                (str(d) for d in (directory, *directory.parents) if (d / ".git").exists()), UNKNOWN
            )
        case "git" if operands[:1] in (["show"], ["cat-file"], ["archive"]):
            return COMMITTED if operands[0] != "show" or ":" in "".join(operands) else UNKNOWN
        case "find":
            return "\n".join([UNKNOWN, *filter(is_secret_name, remove_exclusions(words))])
        case "cd" | "true" | ":" | "test" | "set" | "export" | "mkdir":
            return ""
    if stdin is None or program not in programs.TEXT_FILTERS:
        reads_files = program in programs.TEXT_FILTERS and is_captured
        return UNKNOWN + "".join(f"\n{files.read_text(path)}" for path in operands if reads_files)
    return UNKNOWN + "\n" + _filter_text(program, words, stdin)


def _filter_text(program: str, words: list[str], text: str) -> str:
    """Return the part of `text` that a filter may pass on."""
    if SECRET not in text:
        return text
    line = " ".join(words)
    if program in programs.GREPS:
        search = SearchCommand(program, words)
        lines = (s for s in text.splitlines(True) if search.has_context or search.matches_text(s))
        return "".join(lines) if search.prints_lines else ""
    prints_only_names = {
        "cut": r"-d ?= -f ?1|-f ?1 -d ?=",
        "sed": r"(?:-[Ee] )?s(.)=\.[*+]\$?\1[^&\\]*",
        "awk": r"-F ?= \{ ?print \$1 ?\}",
    }
    is_redacted = program in prints_only_names and re.fullmatch(prints_only_names[program], line)
    return "" if is_redacted and "=" in text else text


def _format_text(template: str, values: list[str]) -> str:
    """As `printf` does, which repeats the template until the values are used."""
    pieces = re.split(r"%[-\d.]*[a-z]", template)
    if len(pieces) == 1:
        return template
    count, text = len(pieces) - 1, ""
    for start in range(0, len(values) or 1, count):
        batch = values[start : start + count] + [""] * count
        text += "".join(p + v for p, v in zip(pieces[:-1], batch, strict=False)) + pieces[-1]
    return text
