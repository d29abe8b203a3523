"""The shell scripts that a task runner would run: package.json scripts, make and just recipes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
lazy import shlex

from attestory.integrations.shell.arguments import Arguments
from attestory.integrations.shell.filesystem import FileSystem

_MANIFESTS = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "node"), ("package.json", "scripts")),
    **dict.fromkeys(("npm-run-all", "run-s", "run-p"), ("package.json", "scripts")),
    "composer": ("composer.json", "scripts"),
    "deno": ("deno.json", "tasks"),
}
_RECIPE_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
}
_DIRECTORY_OPTIONS = ("-C", "--prefix", "--cwd", "--dir", "--directory", "--working-dir")
_RULE = r"(?m)^@?([^\s#:=][^#:=\n]*)::?(?!=)([^\n;#]*)(?:;|[^\n]*)(.*(?:\n(?:[ \t#].*)?$)*)"
_VARIABLE = r"(?m)^(?:export +)?(\w+) *[:?]*= *(.*)"
_REFERENCE = r"\$\$|\$\(shell |\$[({](\w+)[)}]|\{\{ *(\w+) *\}\}|\$[@<^*?]|\$\([^()]*\)|\{\{.*?\}\}"


def list_task_scripts(
    program: str, words: list[str], files: FileSystem
) -> Iterator[tuple[str, str]]:
    """Yield each script with the directory that it runs in."""
    if program not in _MANIFESTS and program not in _RECIPE_FILES:
        return
    value_options = "|".join([*_DIRECTORY_OPTIONS, "-[fFw]|--(?:file|justfile|filter|workspace)"])
    arguments = Arguments(words, value_options)
    for directory in files.resolve_path("/".join(arguments.get_values(*_DIRECTORY_OPTIONS))):
        if program in _RECIPE_FILES:
            yield from _list_recipes(program, arguments, Path(directory), files)
        elif program != "node" or arguments.has_option("--run"):
            yield from _list_package_scripts(program, arguments, Path(directory), files)


def _list_package_scripts(
    program: str, arguments: Arguments, directory: Path, files: FileSystem
) -> Iterator[tuple[str, str]]:
    file_name, key = _MANIFESTS[program]
    names, extra_words = arguments.operands, []
    if program not in ("npm-run-all", "run-s", "run-p"):
        if names[:1] in (["run"], ["run-script"], ["task"]):
            names = names[1:]
        names = names[:1]
        pairs = arguments.pairs[arguments.pairs.index(("", names[0])) + 1 :] if names else []
        extra_words = [option or value for option, value in pairs if option != "--"]
    manifests = [
        d / value / file_name
        for d in [directory]
        for value in arguments.get_values("-w", "--workspace")
    ]
    for manifest in [*manifests, *(d / file_name for d in (directory, *directory.parents))]:
        if text := files.read_text(str(manifest)):
            scripts = _parse_scripts(text, key)
            if scripts is None:
                if program in ("bun", "deno"):  # these accept comments; the others run nothing
                    files.effects.add("runs_unseen_code")
                return
            for name in names:
                for stage in (f"pre{name}", name, f"post{name}"):
                    suffix = shlex.join(extra_words) if stage == name else ""
                    for script in scripts.get(stage, []):
                        yield f"{script} {suffix}", str(manifest.parent)
            return


def _parse_scripts(text: str, key: str) -> dict[str, list[str]] | None:
    """Return None if `text` is not JSON. Composer allows a list of scripts."""
    try:
        scripts = json.loads(text)[key].items()
    except ValueError:
        return None
    except LookupError, TypeError, AttributeError:
        return {}
    lists = {name: value if isinstance(value, list) else [value] for name, value in scripts}
    return {name: [s for s in values if isinstance(s, str)] for name, values in lists.items()}


def _list_recipes(
    program: str, arguments: Arguments, directory: Path, files: FileSystem
) -> Iterator[tuple[str, str]]:
    """Only explicit rules and plain variables are followed."""
    if arguments.has_option("-n", "--dry-run", "--just-print", "--list", "--version"):
        return
    names = arguments.get_values("-f", "--file", "--justfile") or _RECIPE_FILES[program]
    text = next(filter(None, (files.read_text(str(directory / name)) for name in names)), "")
    text = text.replace("\\\n", " ")
    variables = {"MAKE": "make", "RM": "rm -f", "CURDIR": "."} | dict(re.findall(_VARIABLE, text))
    variables |= dict(word.split("=", 1) for word in arguments.operands if "=" in word)
    rules: dict[str, list[tuple[str, str]]] = {}
    for targets, prerequisites, recipe in re.findall(_RULE, text):
        for target in targets.split()[: 1 if program == "just" else None]:
            rules.setdefault(target, []).append((prerequisites, recipe))
    default_goal = [name for name in rules if not name.startswith(".") and "%" not in name][:1]
    goals = [word for word in arguments.operands if "=" not in word and not word.isdecimal()]
    for goal in (pending := goals or default_goal):
        for prerequisites, recipe in rules.pop(goal, []):
            pending += _expand_references(prerequisites, variables).split()
            for line in _expand_references(recipe, variables).splitlines():
                yield line.lstrip(" \t@+-"), str(directory)


def _expand_references(text: str, variables: dict[str, str], depth: int = 0) -> str:
    def expand_reference(match: re.Match[str]) -> str:
        if match[0] in ("$$", "$(shell "):
            return "$" if match[0] == "$$" else "$("
        name = match[1] or match[2]
        if name not in variables or depth > 4:
            return f"${{{name or 'UNKNOWN_REFERENCE'}}}"
        value = variables[name].strip("\"'") if match[2] else variables[name]
        return _expand_references(value.partition(" #")[0], variables, depth + 1)

    return re.sub(_REFERENCE, expand_reference, text)
