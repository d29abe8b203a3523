"""Create and remove the agent, token file and mandate that an integration uses."""

import os
import sys
from collections.abc import Collection
from datetime import timedelta
from itertools import count
from pathlib import Path

import msgspec
from msgspec import Struct

from attestory.authority.agents import RemoveAgent
from attestory.authority.mandates import IssueMandate, Mandate, RevokeMandate
from attestory.client.discovery import find_workspace_directory, resolve_directory
from attestory.client.pin_store import ServerPinStore, is_pin_directory
from attestory.errors import NotFound
from attestory.operations import statements
from attestory.paths import compute_short_digest, get_config_directory, write_private_file
from attestory.policy.document import Policy
from attestory.workspace import Workspace

MANDATE_LIFETIME_DAYS = 90
_RENEWAL_WINDOW = timedelta(days=30)


class EnrollmentRecord(Struct, frozen=True):
    """Stored with the token, so that a reinstall and an uninstall find the same agent."""

    ledger: str
    agent_id: str


def resolve_location(location: str | None) -> str:
    """Return a server's URL, or the absolute directory of a workspace that need not exist yet."""
    try:
        directory = find_workspace_directory(location)
    except NotFound:
        directory = resolve_directory(location)
    return ServerPinStore(directory).url if is_pin_directory(directory) else str(directory)


def get_token_path(location: str, installation_name: str) -> Path:
    """`installation_name` distinguishes installations that use the same workspace."""
    return (
        get_config_directory().absolute()
        / "agents"
        / f"{compute_short_digest(f'{location} {installation_name}')}.token"
    )


def get_cli_command() -> list[str]:
    """Independent of the host's PATH. -P excludes the agent's directory from the import path."""
    return [sys.executable, "-P", "-m", "attestory_console.cli"]


def get_xdg_environment() -> dict[str, str]:
    """A server that a host starts must find the same pin and ledger key as this command."""
    names = ("XDG_CONFIG_HOME", "XDG_STATE_HOME")
    return {name: value for name in names if Path(value := os.environ.get(name, "")).is_absolute()}


def get_active_policy(workspace: Workspace) -> Policy | None:
    try:
        return workspace.policy().policy
    except NotFound:
        return None


def _get_record_path(token_path: Path) -> Path:
    return token_path.with_suffix(".json")


def is_enrolled(token_path: Path) -> bool:
    """Whether an install command created `token_path`, rather than the user."""
    return token_path.parent.name == "agents" and _get_record_path(token_path).exists()


def _find_enrolled_agent(workspace: Workspace, token_path: Path) -> str | None:
    if not is_enrolled(token_path):
        return None
    record = msgspec.json.decode(_get_record_path(token_path).read_bytes(), type=EnrollmentRecord)
    active_ids = [agent.id for agent in workspace.agents() if not agent.removed]
    is_current = record.ledger == workspace.status().ledger and record.agent_id in active_ids
    return record.agent_id if is_current else None


def _generate_unique_name(name: str, existing_names: Collection[str]) -> str:
    candidates = (name if n == 1 else f"{name}-{n}" for n in count(1))
    return next(candidate for candidate in candidates if candidate not in existing_names)


def enroll_agent(workspace: Workspace, token_path: Path, name: str, scope: str | None) -> str:
    """Return the agent's ID. A repeated call reuses the agent and renews its token and mandate."""
    if (agent_id := _find_enrolled_agent(workspace, token_path)) is None:
        agent_id = _generate_unique_name(name, {agent.id for agent in workspace.agents()})
        # The record is first, so that a rerun after a crash finds the agent and rotates its token.
        token_path.unlink(missing_ok=True)
        record = EnrollmentRecord(workspace.status().ledger, agent_id)
        write_private_file(_get_record_path(token_path), msgspec.json.encode(record))
        write_private_file(token_path, workspace.add_agent(agent_id).encode())
    elif not token_path.exists():
        write_private_file(token_path, workspace.rotate_token(agent_id).encode())
    if scope:
        _renew_mandate(workspace, agent_id, scope)
    return agent_id


def _renew_mandate(workspace: Workspace, agent_id: str, scope: str) -> None:
    now, mandates = workspace.moment().time, workspace.mandates()
    active_mandates = [m for m in mandates if m.agent_id == agent_id and m.state == "active"]
    if any(m.expires_at - now > _RENEWAL_WINDOW and not m.problem for m in active_mandates):
        return
    mandate_id = _generate_unique_name(f"{agent_id}-mandate", {mandate.id for mandate in mandates})
    expires_at = (now + timedelta(days=MANDATE_LIFETIME_DAYS)).replace(microsecond=0)
    mandate = Mandate(id=mandate_id, agent_id=agent_id, actions=(scope,), expires_at=expires_at)
    issue = IssueMandate(mandate.normalize_for_issuer(workspace.call(statements.get_terms).signer))
    workspace.submit_all(
        [issue, *(RevokeMandate(m.id, f"replaced by {mandate_id}") for m in active_mandates)]
    )


def unenroll_agent(workspace: Workspace, token_path: Path) -> str | None:
    """Revoke the mandates and remove the agent that `enroll_agent` created. Return its ID."""
    if agent_id := _find_enrolled_agent(workspace, token_path):
        revocations = [
            RevokeMandate(mandate.id, "uninstalled")
            for mandate in workspace.mandates()
            if mandate.agent_id == agent_id and mandate.state == "active"
        ]
        workspace.submit_all([*revocations, RemoveAgent(agent_id)])
    return agent_id


def delete_token_files(token_path: Path) -> None:
    if is_enrolled(token_path):
        token_path.unlink(missing_ok=True)
        _get_record_path(token_path).unlink()
