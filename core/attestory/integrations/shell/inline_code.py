"""Code given to `python -c`, `node -e` and the like. It is not parsed: calls are found by name."""

import re
from collections.abc import Iterator
lazy import shlex

from attestory.integrations.secret_files import contains_secrets, is_secret_name
from attestory.integrations.shell.databases import has_destructive_statement
from attestory.integrations.shell.environment import is_secret_variable
from attestory.integrations.shell.filesystem import FileSystem
from attestory.integrations.shell.words import MAX_VALUE_COUNT

_STRING = (
    r"""(?s)(?:\b[rbf]{1,2})?(\"\"\"|'''|["'`])((?:(?!\1)[^\\]|\\.)*+)\1"""
    r"|(?m:^[ \t]*(?:#|//)[^\n]*)"
)
_LITERAL = r'"(\d+)"'
"""The placeholder for a string literal in the code: its index, in quotes."""
_PATH = r"(?<![\w~.-])[\w~.-]*+(?:/[\w.-]++)++"
_GATE_IMPORT = r"""(?:import|from|-m) ?attestory|["']attestory[ "']"""
_DELETING_CALL = (
    r"rmtree|remove_tree|\bos\.remove|\bunlink|\brimraf\b|\brm(?:Sync|_rf?|_f)?\s*\(|\brm_(?:rf?|f)\b"
    r"|\b(?:fs\w*|Deno)\.(?:remove|emptyDir)|\bFile\.delete|\brmdirSync|\bFileUtils\.(?:rm|remove)"
    r"|\b(?:drop_all|drop_(?:table|database|collection)|drop(?:Database|Table|AllTables|Schema)\w*"
    r"|delete_?(?:all|[mM]any)|destroy_all|flush(?:all|db|All|Db))\b|(?:\.|::|->)truncate\(\)"
    r"|\.objects\b.{0,200}\.delete\(|\.query\(.{0,200}\.delete\(|\.drop\(\)"
)
_TEMPORARY_PATH = (
    r"(?m)(?:^|;)[ \t]*(\w+) *= *(?:tempfile\.)?(?:mkdtemp|NamedTemporaryFile)\([^()]*\) *(?=;|$)"
    r"|\bNamedTemporaryFile\([^()]*\) as (\w+)"
)
_SHELL_CALL = (
    r"\b(?:system|popen|Popen|exec(?:File)?(?:Sync)?|spawn(?:Sync)?|shell_exec|passthru"
    r"|check_(?:call|output)|get(?:status)?output|run|call)\b\s*\(?\s*"
    r'(\[[^\]]*\]|"\d+"(?:\s*,\s*(?:\[[^\]]*\]|"\d+"))*)'
)
_WRITING_CALL = (
    r'\b(?:(?:write|append)(?:Text)?File(?:Sync)?|file_put_contents|File\.write)\(\s*"(\d+)"'
    r'|"(\d+)"\)+(?:\.expanduser\(\))?\.write_(?:text|bytes)'
)
_OPEN_CALL = r'open\((?:[\w.]+\()?\s*"(\d+)"\)?\s*,\s*(?:mode\s*=\s*)?"(\d+)"'
_ENVIRONMENT = r"(?:\bos\.environ|\bprocess\.env|\bENV|\$_ENV|\bgetenv)\b"
_PRINTED_ENVIRONMENT = (
    rf"\b(?:p?print|puts|pp?|echo|log|write|var_dump|print_r)\b[ (]"
    r"(?:(?!\b(?:bool|len|in)\b)[^;\n]){0,200}?"
    rf'{_ENVIRONMENT}(?:(?:\.get\(|\.fetch\(|[\[(])"(\d+)"|\.(?!items|copy|to_h)(\w+)|(?![\[(]\w))'
)


def inspect_code(code: str, files: FileSystem) -> list[str]:
    """Add the effects of `code` to `files.effects`, and return the shell commands that it runs."""
    if not code.strip():
        return []
    literals: list[str] = []

    def replace_literal(match: re.Match[str]) -> str:
        literals.append(match[2] or "")
        return f'"{len(literals) - 1}"' if match[1] else ""

    def get_literal(index: str) -> str:
        return "".join(literals[int(index) : int(index) + 1]) if index else ""

    outline = re.sub(_STRING, replace_literal, code)
    # An unpaired quote, as in a regular expression, leaves the literals' extents uncertain.
    is_uncertain = re.search(r"""["'`]""", re.sub(_LITERAL, "", outline))
    runs_sql = re.search(r"(?i)exec|query|sql|statement", outline) and ":memory:" not in code
    if re.search(
        _DELETING_CALL,
        code
        if is_uncertain or re.search(r"\b(?:eval|exec)\(", outline)
        else _remove_temporary_cleanup(outline),
    ) or (runs_sql and any(map(has_destructive_statement, literals))):
        files.effects.add("deletes")
    if re.search(_GATE_IMPORT, code):
        files.effects.add("reaches_gate")
    for index, name in re.findall(_PRINTED_ENVIRONMENT, outline):
        if not (variable := name or get_literal(index)) or is_secret_variable(variable):
            files.effects.add("reads_credentials")
    files.record_access(re.findall(_PATH, code), "use")
    secret_paths = files.expand_paths(text for text in set(literals) if is_secret_name(text))
    if any(contains_secrets(path, match_missing=False) for path in secret_paths):
        files.effects.add("reads_credentials")
    written = [first or second for first, second in re.findall(_WRITING_CALL, outline)]
    written += [
        p for p, mode in re.findall(_OPEN_CALL, outline) if re.search("[wax+>]", get_literal(mode))
    ]
    files.record_access(map(get_literal, written), "write")
    argument_lists = (re.findall(_LITERAL, call) for call in re.findall(_SHELL_CALL, outline))
    return list(_join_commands([list(map(get_literal, indexes)) for indexes in argument_lists]))


def _remove_temporary_cleanup(outline: str) -> str:
    """Remove the Python calls that delete a variable whose only value is from `tempfile`."""
    other_code = re.sub(_TEMPORARY_PATH, "", outline)
    for name in set(map("".join, re.findall(_TEMPORARY_PATH, outline)[:MAX_VALUE_COUNT])):
        binding = (
            rf"\b{name}\b(?:\.name|,[\w, ]*\)?|\)|:[^=\n]*)? *[+/]?=(?!=)|\bas {name}\b"
            rf"|\b(?:for [\w, (]*|(?:def|lambda) [^\n]*)\b{name}\b"
        )
        if not re.search(binding, other_code):
            outline = re.sub(rf"\b(?:rmtree|unlink|remove)\({name}(?:\.name)?[,)]", "(", outline)
    return outline


def _join_commands(argument_lists: list[list[str]]) -> Iterator[str]:
    for words in argument_lists:
        yield words[0] if len(words) == 1 else shlex.join(words)
