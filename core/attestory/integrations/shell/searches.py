"""Whether a search or copy of a directory would expose a file of secrets.

Most projects have such a file and most searches miss it, so the pattern is tried on it. A pattern
that cannot be evaluated counts as matching.
"""

import os
import re
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from attestory.integrations.gate_client import JsonObject
from attestory.integrations.secret_files import (
    contains_secrets,
    is_secret_name,
    is_source_name,
    may_contain_secrets,
)
from attestory.integrations.shell.arguments import Arguments
from attestory.integrations.shell.filesystem import CACHE_NAMES, MAX_FILE_SIZE
from attestory.integrations.shell.words import UNKNOWN, expand_braces
lazy from attestory.integrations.shell.git import query_git

SCAN_TIMEOUT_SECONDS = 4

_SKIPPED_DIRECTORIES = CACHE_NAMES | {".git", ".venv", "venv"}
_GREP_VALUE_OPTIONS = (
    r"-[ABCdDefm]|--(?:regexp|file|include|exclude(?:-dir)?|max-count|directories"
    r"|(?:(?:after|before)-)?context)"
)
_RIPGREP_VALUE_OPTIONS = (
    _GREP_VALUE_OPTIONS
    + r"|-[EgjMrtT]|--(?:i?glob|type(?:-not|-add)?|max-(?:depth|columns|filesize)"
    r"|replace|color|sortr?|encoding|engine|threads)"
)
_NO_LINE_OPTIONS = (
    "-l", "-c", "-q", "--files", "--files-with-matches", "--files-without-match", "--count",
    "--count-matches", "--quiet",
)  # fmt: skip
_TYPE_EXTENSIONS = {
    "rust": "rs",
    "python": "py",
    "ruby": "rb",
    "typescript": "ts",
    "markdown": "md",
}
_POSIX_CLASSES = {
    "alpha": r"a-zA-Z\x80-\U0010ffff",
    "alnum": r"\w",
    "word": r"\w",
    "digit": r"\d",
    "xdigit": r"\da-fA-F",
    "upper": "A-Z",
    "lower": "a-z",
    "space": r"\s",
    "blank": r" \t",
}
_INCOMPATIBLE_SYNTAX = r"\\b\{|\\[`']|\[[^\]]*(?:\[|&&|--|~~)|\(\?[a-zA-Z]*[xRU-]"
"""Python accepts these, with another meaning. It rejects the rest, such as `\\p{Lu}`."""


def find_secret_files(
    directory: str, included: Sequence[str] = (), excluded: Sequence[str] = ()
) -> Iterator[str]:
    """Yield those whose names match the globs. Raise `TimeoutError` if the scan is too slow."""
    directories, deadline = [directory], time.monotonic() + SCAN_TIMEOUT_SECONDS
    while directories:
        if time.monotonic() > deadline:
            raise TimeoutError(f"scanning {directory} took over {SCAN_TIMEOUT_SECONDS} seconds")
        entries = []
        with suppress(OSError):
            entries = list(os.scandir(directories.pop()))
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _SKIPPED_DIRECTORIES and not _matches_glob(
                    entry.name, excluded
                ):
                    directories.append(entry.path)
            elif (
                may_contain_secrets(entry.name)
                and _matches_glob(entry.name.lower(), [glob.lower() for glob in included] or ["*"])
                and not _matches_glob(entry.name, excluded)
                and contains_secrets(entry.path, match_missing=False)
            ):
                yield entry.path


def _matches_glob(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob.replace("[^", "[!")) for glob in globs)


def list_excluded_names(globs: Sequence[str]) -> list[str]:
    """A glob with a directory in it excludes only some files of that name, so it is dropped."""
    expanded = [name for glob in globs for name in expand_braces(glob)]
    names = (re.sub(r"^(?:\*\*?|\.)/|/\**$", "", glob) for glob in expanded)
    return [name for name in names if "/" not in name]


class SearchCommand:
    """A call of `grep`, or of `rg` and its like, which by default skip hidden and ignored files."""

    def __init__(self, program: str, words: list[str]) -> None:
        is_grep = program.endswith("grep")
        arguments = Arguments(words, _GREP_VALUE_OPTIONS if is_grep else _RIPGREP_VALUE_OPTIONS)
        has_option, get_values = arguments.has_option, arguments.get_values
        self.paths, self._patterns = arguments.operands, get_values("-e", "--regexp")
        if not self._patterns and not has_option("-f", "--file", "--files"):
            self._patterns, self.paths = self.paths[:1], self.paths[1:]
        self.is_recursive = (
            not is_grep
            or has_option("-r", "-R", "--recursive", "--dereference-recursive")
            or "recurse" in get_values("-d", "--directories")
        )
        self.prints_lines = not (has_option(*_NO_LINE_OPTIONS) or (is_grep and has_option("-L")))
        self.has_context = has_option("-A", "-B", "-C")
        self._prints_any_line = has_option("-v", "--invert-match", "-f", "--file", "--passthru")
        self._is_literal = program == "fgrep" or has_option("-F", "--fixed-strings")
        self._is_basic = program == "grep" and not has_option(
            "-E", "-P", "--extended-regexp", "--perl-regexp"
        )
        self._flags = re.MULTILINE
        if program == "ag" or has_option("-i", "--ignore-case", "-S", "--smart-case"):
            self._flags |= re.IGNORECASE
        if has_option("-U", "--multiline", "--multiline-dotall", "-z", "--null-data"):
            self._flags |= re.DOTALL
        self._read_filters(arguments, is_grep)

    def _read_filters(self, arguments: Arguments, is_grep: bool) -> None:
        self._included: list[str] = []
        negated: list[str] = []
        for glob in arguments.get_values("--include", "-g", "--glob", "--iglob"):
            if glob.startswith("!"):
                negated.append(glob[1:])
            else:  # a later glob overrides an earlier negation
                paths = expand_braces(glob.replace("\\", ""))
                self._included += [path.rstrip("/").rpartition("/")[2] for path in paths]
                negated.clear()
        self._included = [glob.replace(UNKNOWN, "*") for glob in self._included]
        self._excluded = list_excluded_names(
            negated + arguments.get_values("--exclude", "--exclude-dir")
        )
        uses_defaults = not (
            is_grep or self._included or arguments.has_option("-u", "--unrestricted")
        )
        types = [f"*.{_TYPE_EXTENSIONS.get(t, t)}" for t in arguments.get_values("-t", "--type")]
        if uses_defaults and not types and not arguments.has_option("--hidden", "-."):
            self._excluded.append(".*")
        self._skips_ignored = uses_defaults and not any(
            name.startswith("--no-ignore") for name, _ in arguments.pairs
        )
        if types and not self._included and all(map(is_source_name, types)):
            self._included = types

    def exposes_secrets(self, directory: str) -> bool:
        if any(map(is_secret_name, self._included)):
            return True
        if not self.prints_lines or (self._included and all(map(is_source_name, self._included))):
            return False
        try:
            return any(
                self.matches_file(path) and not (self._skips_ignored and _is_ignored(path))
                for path in find_secret_files(directory, self._included, self._excluded)
            )
        except TimeoutError:
            return True

    def matches_file(self, path: str) -> bool:
        file = Path(path)
        try:
            is_large = file.stat().st_size > MAX_FILE_SIZE
            content = b"" if is_large else file.read_bytes()
        except OSError:
            return False
        # A file in UTF-16, which ripgrep decodes, has NUL bytes.
        return (
            is_large
            or b"\0" in content
            or self.matches_text(content.decode("utf-8-sig", "replace"))
        )

    def matches_text(self, text: str) -> bool:
        patterns = [line for pattern in self._patterns for line in pattern.split("\n")]
        return self._prints_any_line or any(self._matches_pattern(p, text) for p in patterns)

    def _matches_pattern(self, pattern: str, text: str) -> bool:
        if UNKNOWN in pattern:
            return True
        expression = re.escape(pattern) if self._is_literal else self._translate_pattern(pattern)
        if not self._is_literal and re.search(
            _INCOMPATIBLE_SYNTAX, re.sub(r"\\[][\\]", "", expression)
        ):
            return True
        try:
            with warnings.catch_warnings(action="ignore"):
                return bool(re.search(expression, text, self._flags))
        except re.error, OverflowError, RecursionError:
            return True

    def _translate_pattern(self, pattern: str) -> str:
        def translate_token(match: re.Match[str]) -> str:
            token = match[0]
            if token in (r"\<", r"\>"):
                return r"\b"
            if self._is_basic and token[-1] in "|(){}+?":
                return token[1] if len(token) == 2 else f"\\{token}"
            return token

        pattern = re.sub(r"\[:(\w+):\]", lambda m: _POSIX_CLASSES.get(m[1], m[0]), pattern)
        return re.sub(r"\\.|[|(){}+?]", translate_token, pattern)


def _is_ignored(path: str) -> bool:
    return bool(query_git(str(Path(path).parent), "check-ignore", "--", Path(path).name))


def build_tool_search(tool_input: JsonObject) -> SearchCommand:
    """Claude Code's Grep is `rg --hidden`, and lists only names unless asked for content."""
    words = ["--hidden", f"--regexp={tool_input.get('pattern', '')}"]
    words += [f"--glob={glob}" for glob in _split_globs(str(tool_input.get("glob") or ""))]
    words += [f"--type={tool_input['type']}"] if tool_input.get("type") else []
    words += ["-i"] * bool(tool_input.get("-i")) + ["-U"] * bool(tool_input.get("multiline"))
    return SearchCommand("rg", words + ["-l"] * (tool_input.get("output_mode") != "content"))


def _split_globs(text: str) -> list[str]:
    """Split at whitespace, and at commas outside braces."""
    globs, depth = [""], 0
    for character in text:
        depth = max(depth + (character == "{") - (character == "}"), 0)
        if character.isspace() or (character == "," and not depth):
            globs.append("")
        else:
            globs[-1] += character
    return [glob for glob in globs if glob]
