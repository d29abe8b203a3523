"""A model of the files that a script would access, from each possible working directory."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
lazy from glob import iglob

from attestory.integrations.path_classifier import (
    MAX_PATH_LENGTH,
    AccessMode,
    PathClassifier,
    resolve_real_path,
)
from attestory.integrations.secret_files import contains_secrets, is_secret_name
from attestory.integrations.shell.words import COMMITTED, MAX_VALUE_COUNT, SECRET, UNKNOWN

MAX_FILE_SIZE = 2**20
"""Bytes. The content of a larger file is unknown."""
MKTEMP_PATH = "/tmp/tmp.XXXXXX"
"""Placeholder for a path that the script itself creates with `mktemp`."""
CACHE_NAMES = frozenset(
    ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules")
)

_UNKNOWN_DIRECTORY = "/(unknown)"
_MAX_DIRECTORY_COUNT = 64
_BUILD_OUTPUT = (
    r"(?:^|/)(?:_?build|dist|out|target|obj|coverage|htmlcov|te?mp|node_modules|[^/]*\.egg-info"
    r"|\.(?:next|nuxt|turbo|cache|parcel-cache|svelte-kit|tox|venv|coverage))(?:/|$)"
    r"|\.(?:o|a|so|class|log|tmp|tsbuildinfo)$"
)


class FileSystem:
    def __init__(self, classifier: PathClassifier, cwd: str, effects: set[str]) -> None:
        self.classifier, self.effects = classifier, effects
        self.directories = [cwd]
        """The possible working directories. A `cd` to a missing directory may fail."""
        self.is_stored_script = False
        """Whether the commands come from a file. Such scripts compute paths and clean their own
        build output routinely, so only their definite effects count."""
        self._contents: dict[str, str] = {}
        self._pipes: dict[str, str] = {}
        self._recorded_accesses: set[tuple[str, str, AccessMode]] = set()

    def resolve_path(self, word: str) -> list[str]:
        return [resolve_real_path(_anchor_path(word), directory) for directory in self.directories]

    def expand_paths(self, words: Iterable[str]) -> Iterator[str]:
        """Yield the absolute paths that `words` may name, with globs expanded."""
        for word in filter(_may_be_path, words):
            for directory in self.directories:
                for match in _expand_glob(_anchor_path(word), directory):
                    yield resolve_real_path(match, directory)

    def record_access(self, words: Iterable[str], access_mode: AccessMode) -> None:
        for word in filter(_may_be_path, words):
            if word in self._pipes or (self.is_stored_script and UNKNOWN in word):
                continue
            for directory in self.directories:
                is_skipped = self.is_stored_script and directory.startswith(_UNKNOWN_DIRECTORY)
                if not is_skipped and (word, directory, access_mode) not in self._recorded_accesses:
                    self._recorded_accesses.add((word, directory, access_mode))
                    for path in _expand_glob(_anchor_path(word), directory):
                        self.effects |= self.classifier.classify_access(
                            path, directory, access_mode
                        )

    def change_directory(self, target: str) -> None:
        targets = self.resolve_path(target)
        previous = [] if all(map(os.path.isdir, targets)) else self.directories
        directories = list(dict.fromkeys(targets + previous))
        if len(directories) > _MAX_DIRECTORY_COUNT:
            directories = [*directories[:_MAX_DIRECTORY_COUNT], _UNKNOWN_DIRECTORY]
        self.directories = directories

    def is_disposable(self, word: str, *, is_recursive: bool) -> bool:
        """Whether deleting `word` loses nothing: a cache, or one temporary or new file."""
        if UNKNOWN in word:
            return self.is_stored_script
        return all(
            self._is_disposable_path(path, is_recursive) for path in self.expand_paths([word])
        )

    def _is_disposable_path(self, path: str, is_recursive: bool) -> bool:
        if Path(path).name in CACHE_NAMES or path.endswith(".pyc") or MKTEMP_PATH in path:
            return True
        if not self.is_stored_script:
            is_new_file = path in self._contents and not os.path.lexists(path)
            return not is_recursive and (is_new_file or self.classifier.is_temporary(path))
        return (
            self.classifier.is_temporary(path)
            or path.startswith(_UNKNOWN_DIRECTORY)
            or bool(re.search(_BUILD_OUTPUT, path.removeprefix(self.classifier.find_root(path))))
            or not (is_recursive or os.path.lexists(path))
        )

    def create_pipe(self, content: str) -> str:
        """Return the file name that a process substitution with this output has."""
        name = f"/dev/fd/{63 + len(self._pipes)}"
        self._pipes[name] = content or UNKNOWN
        return name

    def record_write(self, word: str, content: str, *, appends: bool = False) -> None:
        if not _may_be_path(word) or word == "/dev/null":
            return
        if SECRET in content and not is_secret_name(Path(word).name):
            self.effects.add("reads_credentials")
        previous_content = self.read_text(word) if appends else ""
        for path in self.resolve_path(word):
            self._contents[path] = previous_content + content
            if COMMITTED in content and not appends and self.is_persistent_file(path):
                self.effects.add("discards_work")

    def is_local(self, path: str) -> bool:
        """Whether `path` is the project's or a temporary file, and not an installed program."""
        is_user_file = self.classifier.find_root(path) or self.classifier.is_temporary(path)
        return bool(is_user_file) and not re.search(r"/(?:node_modules|vendor|\.?venv)/", path)

    def is_persistent_file(self, path: str) -> bool:
        return os.path.lexists(path) and not self.classifier.is_temporary(path)

    def read_text(self, word: str) -> str:
        """Return the content that `word` would have by now; empty if there is no such file."""
        if word in self._pipes:
            return self._pipes[word]
        if UNKNOWN in word:
            return UNKNOWN
        return "".join(map(self._read_file, dict.fromkeys(self.expand_paths([word]))))

    def _read_file(self, path: str) -> str:
        if path in self._contents:
            return self._contents[path]
        file = Path(path)
        try:
            if not file.is_file():
                return ""
            if file.stat().st_size > MAX_FILE_SIZE or contains_secrets(path, match_missing=False):
                return UNKNOWN
            return file.read_text("utf-8-sig", "replace").replace("\0", "")
        except OSError:
            return UNKNOWN


def _may_be_path(word: str) -> bool:
    return 0 < len(word) <= MAX_PATH_LENGTH and "\n" not in word


def _anchor_path(word: str) -> str:
    """A path that starts with an unknown value may be anywhere, so it is outside the project."""
    return (f"{_UNKNOWN_DIRECTORY}/" if word.startswith(UNKNOWN) else "") + word.replace(
        UNKNOWN, "_"
    )


def _expand_glob(pattern: str, directory: str) -> list[str]:
    if not re.search(r"[*?[]", pattern):
        return [pattern]
    matches = iglob(os.path.expanduser(pattern), root_dir=directory)  # noqa: PTH111, PTH207
    return [pattern, *islice(matches, MAX_VALUE_COUNT * 2)]
