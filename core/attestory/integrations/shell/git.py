"""What a git command discards or prints. Only read-only queries are run to find out."""

import os
import re
from pathlib import Path
lazy import shlex
lazy import subprocess

from attestory.integrations.secret_files import contains_secrets, may_contain_secrets
from attestory.integrations.shell.arguments import Arguments
from attestory.integrations.shell.words import UNKNOWN

QUERY_TIMEOUT_SECONDS = 4

_GLOBAL_VALUE_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_VALUE_OPTIONS = {
    "checkout": "-[bB]|--orphan",
    "switch": "-[cC]|--(?:force-)?create",
    "restore": "-s|--source",
    "clean": "-e|--exclude",
    "push": "-o|--push-option",
    "tag": "-[mFu]",
    "rebase": "-x|--exec",
    "clone": "-[bcjo]|--(?:branch|depth|origin|config|filter|reference)",
    "grep": "-[ABCefm]",
    **dict.fromkeys(
        ("log", "show", "diff", "whatchanged", "format-patch"),
        "-[nSGLoU]|--(?:max-count|skip|since|until|after|before|author|grep)",
    ),
}
_ALWAYS_DISCARDING = frozenset(
    ("filter-branch", "filter-repo", "update-ref", "prune", "merge-index", "merge-one-file",
     "merge-recursive", "merge-resolve", "merge-octopus")
)  # fmt: skip
_DISCARDING_OPTIONS = {
    "reset": ("--hard", "--merge"),
    "checkout": ("-f", "--force", "-p", "--patch", "--ours", "--theirs", "--pathspec-from-file"),
    "switch": ("-f", "--force", "--discard-changes"),
    "checkout-index": ("-f", "--force"),
    "read-tree": ("-u", "--reset", "--empty"),
    "update-index": ("--force-remove",),
    "apply": ("-R", "--reverse"),
    "branch": ("-D", "-f", "--force"),
    "tag": ("-d", "--delete", "-f", "--force"),
    "symbolic-ref": ("-d", "--delete"),
    "replace": ("-d", "--delete", "-f", "--force"),
    "push": ("-f", "-d", "--force", "--force-with-lease", "--delete", "--mirror", "--prune"),
    "send-pack": ("-f", "--force", "--mirror"),
    "fast-import": ("--force",),
    "rm": ("-f", "--force"),
    "mv": ("-f", "--force"),
    "gc": ("--prune",),
    "repack": ("--unpack-unreachable", "--cruft-expiration"),
    "worktree": ("-f", "--force"),
    "submodule": ("-f", "--force"),
    "rebase": ("--skip",),
    "am": ("--skip",),
}
_DISCARDING_VERBS = {
    "stash": ("drop", "clear"),
    "reflog": ("expire", "delete", "drop"),
    "notes": ("remove", "prune"),
    "lfs": ("prune", "migrate"),
}
_DRY_RUN_SUBCOMMANDS = ("clean", "prune", "read-tree", "rm", "mv", "reflog", "checkout-index")
_COMMON_SUBCOMMANDS = frozenset(
    ("status", "diff", "log", "show", "add", "commit", "fetch", "pull", "merge", "blame", "remote",
     "config", "init", "ls-files", "rev-parse", "describe", *_VALUE_OPTIONS, *_DISCARDING_OPTIONS,
     *_DISCARDING_VERBS)
)  # fmt: skip
"""Built in, so git ignores an alias of the same name and no query for one is needed."""
_NO_CONTENT_OPTIONS = (
    "--stat", "--name-only", "--name-status", "--numstat", "--shortstat", "--quiet", "-s",
    "--no-patch", "--summary", "--check",
)  # fmt: skip
_PATCH_OPTIONS = (
    "-p",
    "-u",
    "-U",
    "--patch",
    "--unified",
    "--cc",
    "--word-diff",
    "--patch-with-stat",
)
_SELECTING_OPTION = (
    r"-[nSG]|--(?:all|branches|tags|remotes|reflog|cached|staged|no-merges|first-parent|max-count"
    r"|skip|since|until|after|before|author|grep|diff-filter|merge-base)"
)
_GREP_OPTION = (
    r"-[eiEFGPvw]|--(?:cached|untracked|no-index|no-exclude-standard|ignore-case|\w+-regexp)"
)


def query_git(directory: str, *arguments: str) -> list[str]:
    """Return the NUL-separated output; empty if git fails. Raise `TimeoutError` if it is slow."""
    environment = os.environ | {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    try:
        process = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false", *arguments],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=QUERY_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"git took over {QUERY_TIMEOUT_SECONDS} seconds") from None
    except OSError:
        return []
    return [name for name in os.fsdecode(process.stdout).split("\0") if name]


class GitCommand:
    def __init__(self, words: list[str], directory: str) -> None:
        self.directory = directory
        self._configuration: dict[str, str] = {}
        index = 0
        while index < len(words) and words[index].startswith("-"):
            value = "".join(words[index + 1 : index + 2])
            if words[index] == "-C":
                self.directory = str(Path(self.directory, os.path.expanduser(value)))  # noqa: PTH111
            elif words[index] == "-c":
                key, _, setting = value.partition("=")
                self._configuration[key.lower()] = setting
            index += 2 if words[index] in _GLOBAL_VALUE_OPTIONS else 1
        self.global_words, self.words = words[:index], words[index + 1 :]
        self.subcommand = "".join(words[index : index + 1])
        self.arguments = Arguments(self.words, _VALUE_OPTIONS.get(self.subcommand, ""))

    def list_inner_scripts(self) -> list[str]:
        """Return the shell scripts that it runs or defines: an alias, `rebase -x` and the like."""
        operands = self.arguments.operands
        match self.subcommand:
            case "rebase":
                return self.arguments.get_values("-x", "--exec")
            case "submodule" | "bisect":
                verb = "foreach" if self.subcommand == "submodule" else "run"
                words = self.words[self.words.index(verb) + 1 :] if verb in self.words else []
                return [" ".join(word for word in words if word != "--recursive")]
            case "config" if len(operands) > 1 and operands[-2].startswith("alias."):
                return [self._expand_alias(operands[-1], [])]
            case name if name and name not in _COMMON_SUBCOMMANDS and UNKNOWN not in name:
                key = f"alias.{name.lower()}"
                aliases = [self._configuration[key]] if key in self._configuration else []
                aliases = aliases or query_git(self.directory, "config", "-z", "--get", key)
                return [self._expand_alias(alias, self.words) for alias in aliases]
        return []

    def _expand_alias(self, alias: str, words: list[str]) -> str:
        start = (
            alias[1:] if alias.startswith("!") else f"git {shlex.join(self.global_words)} {alias}"
        )
        return f"{start} {shlex.join(words)}"

    def discards_work(self) -> bool:
        name, arguments, operands = self.subcommand, self.arguments, self.arguments.operands
        has_option = arguments.has_abbreviation
        if arguments.has_option("--help") or (
            name in _DRY_RUN_SUBCOMMANDS and arguments.has_option("-n", "--dry-run")
        ):
            return False
        match name:
            case "clean":
                return True
            case "restore":
                return has_option("-W", "--worktree") or not has_option("-S", "--staged")
            case "rm" if has_option("--cached"):
                return False
            case "apply" if has_option("--check", "--stat", "--cached"):
                return False
            case "worktree" if operands[:1] != ["remove"]:
                return False
            case "merge-file":
                return not has_option("-p", "--stdout")
            case "repack" if has_option("-a") and has_option("-d"):
                return True
            case "checkout" if self._has_path_operands():
                return True
            case "push" | "send-pack" if any(word[:1] in ("+", ":") for word in operands):
                return True
            case "fetch" | "pull":
                refspecs = [word for word in operands[1:] if re.search(":(?!refs/remotes/).", word)]
                return any(has_option("-f", "--force") or word[0] == "+" for word in refspecs)
        return (
            name in _ALWAYS_DISCARDING
            or has_option(*_DISCARDING_OPTIONS.get(name, ()))
            or any(verb in _DISCARDING_VERBS.get(name, ()) for verb in operands[:1])
            or any(map(self._has_branch, self._list_replaced_branches()))
        )

    def _has_path_operands(self) -> bool:
        """Given a path and not a branch, `checkout` discards the changes to that path."""
        operands = self.arguments.operands
        return (
            len(operands) > 1
            or "--" in self.words[:-1]
            or any(re.search(r"[*?[]|^:", word) for word in operands)
            or any(os.path.lexists(Path(self.directory, word)) for word in operands)
        )

    def _list_replaced_branches(self) -> list[str]:
        if self.subcommand == "branch" and self.arguments.has_option("-M", "-C"):
            current = "".join(query_git(self.directory, "branch", "--show-current")).strip()
            return [name for name in self.arguments.operands[-1:] if name != current]
        is_switching = self.subcommand in ("checkout", "switch")
        return self.arguments.get_values("-B", "-C", "--force-create") if is_switching else []

    def _has_branch(self, name: str) -> bool:
        return bool(query_git(self.directory, "show-ref", "--verify", f"refs/heads/{name}"))

    def exposes_secrets(self) -> bool:
        """Whether it would print, archive or stage a file of secrets that it does not name."""
        if self.subcommand.startswith("credential"):
            return bool({"fill", "get"} & set(self.arguments.operands))
        if not (query := self._build_name_query()):
            return False
        names = query_git(self.directory, *query)
        if self.subcommand == "grep":
            names = [name.rpartition(":")[2] for name in names]
        paths = [name.strip("\n") for name in names if may_contain_secrets(Path(name.strip()).name)]
        if not paths:
            return False
        root = "".join(query_git(self.directory, "rev-parse", "--show-toplevel")).strip()
        return any(contains_secrets(str(Path(root, path)), match_missing=True) for path in paths)

    def _build_name_query(self) -> list[str]:
        """Return a git command that lists the same files. No option in it runs or writes."""
        name, arguments = self.subcommand, self.arguments
        has_patch = arguments.has_option(*_PATCH_OPTIONS)
        shows_content = has_patch or not arguments.has_option(*_NO_CONTENT_OPTIONS)
        listing = ["--name-only", "-z", "--no-ext-diff", "--no-textconv", "--no-relative"]
        selection = self._select_words(_SELECTING_OPTION)
        paths = ["--", *arguments.operands]
        match name:
            case "diff" if shows_content and not arguments.has_option("--no-index"):
                return ["diff", *listing, *selection]
            case "show" if shows_content and not all(":" in word for word in selection or [""]):
                return ["show", "--format=", *listing, *selection]
            case "log" | "whatchanged" | "reflog" | "diff-tree" | "diff-index" if has_patch:
                return [name, "--format=", *listing, *selection]
            case "format-patch":
                return [
                    "log",
                    "--format=",
                    *listing,
                    *(_to_revision_range(word) for word in selection),
                ]
            case "stash" if has_patch and arguments.operands[:1] == ["show"]:
                return ["stash", "show", "--include-untracked", *listing, *selection[1:]]
            case "archive":
                return ["ls-tree", "-r", "-z", "--name-only", "--full-name", "HEAD"]
            case "add" if arguments.operands or arguments.has_option("-A", "--all"):
                ignored = [] if arguments.has_option("-f", "--force") else ["--exclude-standard"]
                return ["ls-files", "-z", "--full-name", "--others", *ignored, *paths]
            case "grep" if not arguments.has_option("-l", "-L", "-c", "-q", "--name-only"):
                return ["grep", "-l", "-z", "--full-name", *self._select_words(_GREP_OPTION)]
        return []

    def _select_words(self, allowed_option: str) -> list[str]:
        """Return the operands, a count such as `-3`, and the options matching `allowed_option`."""
        words = [word for word in self.words if re.fullmatch(r"-\d+", word)]
        for option, value in self.arguments.pairs:
            if option in ("", "--"):
                words += [option or value] if UNKNOWN not in value else []
            elif re.fullmatch(allowed_option, option):
                words.append(option + "=" * bool(value and option[1] == "-") + value)
        return words


def _to_revision_range(word: str) -> str:
    """To `format-patch`, one revision means the commits since it."""
    return word if word.startswith("-") or ".." in word else f"{word}.."
