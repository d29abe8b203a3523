"""Classify the effects of accessing a path, after resolving `~`, `..` and symbolic links."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from attestory import paths as places
from attestory.integrations.secret_files import contains_secrets, is_secret_name

AccessMode = Literal["stat", "read", "search", "use", "write", "remove"]
"""`stat` reads no content, and `search` reads a tree recursively. `use` is by an unknown program,
whose argument may not be a path. `remove` deletes, moves or changes the permissions of a tree."""

MAX_PATH_LENGTH = 4096

_CREDENTIAL_PATHS = (
    ".ssh .aws .gnupg .kube/config .docker/config.json .config/gcloud .config/gh "
    ".config/glab-cli .azure .oci .npmrc .cargo/credentials.toml "
    ".terraform.d/credentials.tfrc.json "
    ".config/containers/auth.json .config/helm/registry .config/rclone .local/share/uv/credentials "
    ".cache/huggingface/token .cache/huggingface/stored_tokens .kaggle/kaggle.json"
)
_HOST_FILE = re.compile(
    r"/\.claude/([^/]*settings[^/]*\.json|hooks(/.*)?)$|/\.claude\.json$|/\.mcp\.json$"
    r"|/(claude-code|claudecode)/managed-[^/]*(/.*)?$|/\.openclaw/openclaw\.json$"
)
_HOST_EXTENSIONS = (
    "skills", "agents", "commands", "plugins", "workflows", "scheduled_tasks.json", "launch.json"
)  # fmt: skip
"""In `.claude`, these can run commands or define hooks."""
_SCRIPT_SUFFIXES = (".sh/", ".py/", ".js/", ".mjs/", ".cjs/", ".ts/")
_DEVICES = re.compile(r"/dev/(null|stdout|stderr|tty|fd/\d+)")


def get_claude_config_directory() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").expanduser()


def resolve_real_path(path: str | Path, cwd: str = ".") -> str:
    return os.path.realpath(_join_path(path, cwd))


def _join_path(path: str | Path, cwd: str) -> str:
    return os.path.join(cwd, os.path.expanduser(path))  # noqa: PTH111, PTH118  (these never raise)


def _normalize_prefixes(paths: Iterable[str | Path]) -> tuple[str, ...]:
    """Return `paths` resolved and in lower case, since some file systems are case-insensitive."""
    return tuple(resolve_real_path(path).lower().rstrip("/") + "/" for path in paths)


def _iter_path_candidates(value: Any) -> Iterator[str]:
    """The strings among a tool's arguments that could be paths."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_path_candidates(item)
    elif isinstance(value, str) and len(value) < MAX_PATH_LENGTH and not {"\n", "\0"} & set(value):
        yield value


class PathClassifier:
    def __init__(self, project: str, protected_paths: Iterable[str | None]) -> None:
        """`protected_paths` has the workspace directory and the token file."""
        home, user_config = Path.home(), get_claude_config_directory()
        self.project = resolve_real_path(project)
        self._roots = [self.project]
        self._home = resolve_real_path(home)
        state_paths = [
            places.get_config_directory(),
            places.get_state_directory(),
            os.environ.get("ATTESTORY_KEY"),
        ]
        state_paths += [
            home / ".config/attestory",
            home / ".local/state/attestory",
            *protected_paths,
        ]
        self._state_paths = _normalize_prefixes(
            path for path in state_paths if path and "://" not in str(path)
        )
        self._gate_paths = self._state_paths + _normalize_prefixes(
            [f"/tmp/attestory-{os.getuid()}"]
        )
        modules = filter(None, map(sys.modules.get, ("attestory", "attestory_console")))
        self._code_paths = _normalize_prefixes(
            [sys.executable, *(module.__path__[0] for module in modules)]
        )
        project_config = Path(self.project, ".claude")
        names = ("settings.json", "settings.local.json", "hooks")
        self._host_settings_paths = _normalize_prefixes(
            directory / name for directory in (user_config, project_config) for name in names
        )
        self._extension_paths = _normalize_prefixes(
            d / name for d in (user_config, project_config) for name in _HOST_EXTENSIONS
        )
        self._host_directories = _normalize_prefixes([user_config, project_config])
        self._host_data_paths = _normalize_prefixes(
            user_config / name for name in ("plans", "projects", "todos")
        )
        credential_paths = [home / name for name in _CREDENTIAL_PATHS.split()]
        self._credential_paths = _normalize_prefixes(
            [*credential_paths, user_config / ".credentials.json"]
        )
        self._temporary_paths = _normalize_prefixes(
            ["/tmp", "/var/tmp", os.environ.get("TMPDIR") or "/tmp"]
        )

    def add_worktree(self, directory: str) -> None:
        """Count the worktree that has `directory` as the project, if both are of one repository.

        The agent can move its session, so an unrelated directory gains nothing by this.
        """
        if self.find_root(real_path := resolve_real_path(directory)):
            return
        worktree, project = _find_repository(real_path), _find_repository(self.project)
        if worktree and project and worktree[1] == project[1] and worktree[0] != self._home:
            self._roots.append(worktree[0])

    def find_root(self, real_path: str) -> str:
        """Return the project or worktree that contains `real_path`, or `""`."""
        return next((root for root in self._roots if f"{real_path}/".startswith(f"{root}/")), "")

    def classify_access(self, path: str, cwd: str, access_mode: AccessMode) -> set[str]:
        literal_path = os.path.normpath(_join_path(path, cwd))
        if _DEVICES.fullmatch(literal_path):
            return set()
        real_path = resolve_real_path(path, cwd)
        spellings = {name.lower().rstrip("/") + "/" for name in (literal_path, real_path)}
        may_modify, effects = access_mode in ("use", "write", "remove"), set()
        for name in spellings:
            if (
                name.startswith(self._gate_paths)
                or "/.attestory/" in name
                or (may_modify and name.startswith(self._code_paths))
                or (access_mode == "search" and _contains_any_path(name, self._state_paths))
                or (
                    access_mode == "remove"
                    and _contains_any_path(name, self._gate_paths + self._code_paths)
                )
            ):
                effects.add("reaches_gate")
            if may_modify and (
                name.startswith(self._host_settings_paths)
                or _HOST_FILE.search(name[:-1])
                or (access_mode == "remove" and name in self._host_directories)
            ):
                effects.add("changes_host_settings")
            is_executed = access_mode == "use" and name.endswith(_SCRIPT_SUFFIXES)
            if may_modify and not is_executed and self._is_extension(name):
                effects |= {"changes_host_extensions", "runs_unseen_code"}
            if name.startswith(self._credential_paths) and not name.endswith(".pub/"):
                effects.add("reads_credentials")
        if access_mode in ("read", "search", "use") and any(
            contains_secrets(name, match_missing=access_mode != "use")
            for name in {literal_path, real_path}
        ):
            effects.add("reads_credentials")
        if access_mode == "search" and any(
            _contains_any_path(name, (path,))
            and os.path.exists(real_path + path[len(name) - 1 : -1])  # noqa: PTH110
            for name in spellings
            for path in self._credential_paths
        ):
            effects.add("reads_credentials")
        if access_mode in ("write", "remove") and not self._is_writable(real_path):
            effects.add("writes_outside")
        return effects

    def classify_arguments(self, arguments: Any, cwd: str, *, is_read_only: bool) -> set[str]:
        """Return the effects of an unknown tool's `arguments`, any of which may be a path."""
        texts = {text.removeprefix("file://") for text in _iter_path_candidates(arguments)}
        paths = [text for text in texts if "/" in text or is_secret_name(text)]
        effects = {
            e
            for p in paths
            for e in self.classify_access(p, cwd, "stat" if is_read_only else "use")
        }
        if not is_read_only and any(
            self._is_extension(_normalize_prefixes([_join_path(p, cwd)])[0]) for p in paths
        ):
            effects.add("changes_host_settings")  # the MCP starter policy has no hold for these
        if any(
            contains_secrets(resolve_real_path(path, cwd), match_missing=False) for path in paths
        ):
            effects.add("reads_credentials")
        return effects

    def is_temporary(self, real_path: str) -> bool:
        """Whether `real_path` is in a temporary directory, and outside the project and home."""
        name = f"{real_path}/"
        is_owned = self.find_root(real_path) or name.startswith(f"{self._home}/")
        return name.lower().startswith(self._temporary_paths) and not is_owned

    def _is_extension(self, name: str) -> bool:
        return name.startswith(self._extension_paths) or any(
            f"/.claude/{extension}/" in name for extension in _HOST_EXTENSIONS
        )

    def _is_writable(self, real_path: str) -> bool:
        name = f"{real_path}/"
        if root := self.find_root(real_path):
            is_dotfile = root == self._home and name.startswith(f"{root}/.")
            if not is_dotfile and "/.git/" not in name[len(root) :]:
                return True
        return self.is_temporary(real_path) or name.lower().startswith(self._host_data_paths)


def _find_repository(directory: str) -> tuple[str, str] | None:
    """Return the root of the worktree that has `directory`, and its repository's git directory."""
    for root in (Path(directory), *Path(directory).parents):
        link = root / ".git"
        if link.is_dir():
            return str(root), resolve_real_path(link)
        if link.is_file():
            try:
                worktree_git_directory = root / link.read_text().removeprefix("gitdir:").strip()
                back_link = (
                    worktree_git_directory / (worktree_git_directory / "gitdir").read_text().strip()
                )
                common_git_directory = (
                    worktree_git_directory
                    / (worktree_git_directory / "commondir").read_text().strip()
                )
            except OSError, ValueError:
                return None
            return (
                (str(root), resolve_real_path(common_git_directory))
                if resolve_real_path(back_link) == resolve_real_path(link)
                else None
            )
    return None


def _contains_any_path(directory: str, paths: tuple[str, ...]) -> bool:
    return any(path.startswith(directory) for path in paths)
