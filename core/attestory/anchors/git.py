"""An object store on a git branch. Each commit contains one file, and the history retains all."""

import os
import re
import subprocess
from collections.abc import Sequence

from attestory.anchors.object_store import ObjectRef
from attestory.errors import Unavailable
from attestory.paths import compute_short_digest, get_state_directory
from attestory.storage.anchor_registry import lock_file

BRANCH = "refs/heads/attestory-anchor"
_TIMEOUT_SECONDS = 120
_WRITTEN_FILE_PATTERN = re.compile(r"^:\d+ 100\d+ \w+ (\w+) \w\t(.+)$", re.MULTILINE)
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class GitObjectStore:
    def __init__(self, remote: str) -> None:
        self._remote = remote
        self._mirror = get_state_directory() / "mirrors" / compute_short_digest(remote)
        self._lock_path = self._mirror.with_suffix(".lock")

    def _run_git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Run git without a terminal, so that it fails instead of prompting for a password."""
        environment = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
        try:
            process = subprocess.run(
                ["git", f"--git-dir={self._mirror}", "-c", "protocol.ext.allow=never", *arguments],
                input=stdin,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
                env=environment | {"GIT_TERMINAL_PROMPT": "0"},
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise Unavailable(
                f"git {arguments[0]} timed out after {_TIMEOUT_SECONDS} seconds"
            ) from None
        if process.returncode:
            stderr = " ".join(process.stderr.decode(errors="replace").split())
            raise Unavailable(f"git {arguments[0]} failed: {stderr[:300]}")
        return process.stdout

    def _fetch_branch(self) -> str | None:
        """Fetch the anchor branch and return its tip commit, or None if it does not exist."""
        if not (self._mirror / "HEAD").exists():
            self._run_git("init", "--quiet", "--bare", "--template=")
        self._run_git("fetch", "--quiet", "--prune", "--", self._remote, f"+{BRANCH}*:{BRANCH}*")
        return (
            self._run_git("for-each-ref", "--format=%(objectname)", BRANCH).decode().strip() or None
        )

    def prepare_store(self) -> None:
        """Do nothing, because only a push can test write access."""

    def list_objects(self) -> list[ObjectRef]:
        with lock_file(self._lock_path):
            tip = self._fetch_branch()
            commits = self._run_git("rev-list", tip) if tip else b""
            # `rev-list --objects` gives a file's latest name alone, so moving it would hide it.
            changes = self._run_git("diff-tree", "--stdin", "-r", "-m", "--root", stdin=commits)
        written = _WRITTEN_FILE_PATTERN.findall(changes.decode(errors="replace"))
        return list({ObjectRef(name, digest) for digest, name in written})

    def read_objects(self, objects: Sequence[ObjectRef]) -> list[bytes]:
        object_ids = "".join(f"{item.version}\n" for item in objects).encode()
        output = (
            self._run_git("cat-file", "--batch=%(objectsize)", stdin=object_ids) if objects else b""
        )
        contents, offset = [], 0
        for _ in objects:
            start = output.index(b"\n", offset) + 1
            end = start + int(output[offset:start])
            contents.append(output[start:end])
            offset = end + 1
        return contents

    def put_object(self, name: str, content: bytes) -> None:
        with lock_file(self._lock_path):
            tip = self._fetch_branch()
            commit = (
                "commit refs/next\ncommitter Attestory <> now\n"
                f"data {len(name)}\n{name}\n"
                + (f"from {tip}\n" if tip else "")
                + f"deleteall\nM 100644 inline {name}\ndata {len(content)}\n"
            )
            options = "--quiet", "--force", "--date-format=now"
            self._run_git("fast-import", *options, stdin=commit.encode() + content)
            self._run_git("push", "--quiet", "--", self._remote, f"refs/next:{BRANCH}")
