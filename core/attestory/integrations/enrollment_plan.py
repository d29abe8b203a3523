"""Plan and apply an integration's setup: workspace, key, agent, policy and mandate."""

from collections.abc import Callable, Iterator
from getpass import getuser
from pathlib import Path

from attestory.authority.names import check_names
from attestory.errors import BadInput
from attestory.integrations import enrollment
from attestory.integrations.starter_policy import get_action_pattern, merge_starter_policy
from attestory.paths import LEDGER_FILE, get_state_directory
from attestory.policy.document import Policy
from attestory.urls import is_url
from attestory.workspace import Workspace


def find_repository_root() -> Path | None:
    directories = (Path.cwd(), *Path.cwd().parents)
    root = next((directory for directory in directories if (directory / ".git").exists()), None)
    return None if root == Path.home().resolve() else root


def choose_workspace_location(requested: str | None) -> str:
    """Return a workspace location outside the repository, which the agent can write to."""
    location, root = enrollment.resolve_location(requested), find_repository_root()
    if root and Path(location).is_relative_to(root):
        if requested:
            raise BadInput(
                f"{location} is in the repository, where the agent works; use another -w"
            )
        return str((get_state_directory() / "workspace").resolve())
    return location


class EnrollmentPlan:
    """The installation steps, computed and printed before anything is written."""

    def __init__(
        self,
        location: str,
        starter: Policy | None,
        owner: str | None,
        key_path: Path,
        get_public_key: Callable[[], str],
        open_workspace: Callable[[], Workspace],
    ) -> None:
        """`get_public_key` loads or creates the key at `key_path`, for a new workspace.
        `open_workspace` returns the workspace at `location` once it is verified.
        """
        self.location, self._starter, self._owner = location, starter, owner or getuser()
        check_names("name", self._owner)
        self._key_path, self._get_public_key = key_path, get_public_key
        self._open_workspace = open_workspace
        self.is_new = not is_url(self.location) and not Path(self.location, LEDGER_FILE).exists()

    def describe_steps(self, agent: str, token_path: Path) -> Iterator[tuple[str, str]]:
        yield "workspace", self.location + f" (new, owned by {self._owner})" * self.is_new
        if self.is_new:
            yield "key", str(self._key_path) + " (new)" * (not self._key_path.exists())
        yield "agent", f"{agent}, with its token in {token_path}"
        if self._starter is None:
            return
        current, policy = self._get_policies(self._starter)
        if current is None:
            yield "policy", f"{policy.id} (new)"
        elif policy == current:
            yield (
                "policy",
                f"{current.id}, unchanged: it has rules for {get_action_pattern(self._starter)}",
            )
        else:
            yield "policy", f"{current.id}, with starter rules added; its open holds become stale"
        yield (
            "mandate",
            f"{get_action_pattern(self._starter)}, for {enrollment.MANDATE_LIFETIME_DAYS} days",
        )

    def _get_policies(self, starter: Policy) -> tuple[Policy | None, Policy]:
        current = None if self.is_new else enrollment.get_active_policy(self._open_workspace())
        return current, merge_starter_policy(current, starter)

    def apply_steps(self, agent: str, token_path: Path) -> str:
        """Create whatever is missing, write the agent's token file, and return the agent's id."""
        starter = self._starter
        if self.is_new:
            Workspace.init(self.location, self._owner, self._get_public_key())
            self.is_new = False
        workspace = self._open_workspace()
        if starter:
            current, policy = self._get_policies(starter)
            if policy != current:
                workspace.set_policy(policy)
        scope = get_action_pattern(starter) if starter else None
        return enrollment.enroll_agent(workspace, token_path, agent, scope)
