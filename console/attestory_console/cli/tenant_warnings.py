"""Warn when facts are written to a tenant that has no agent."""

from collections.abc import Iterable
from contextlib import suppress

from attestory.errors import NotAllowed
from attestory_console.cli import output
from attestory_console.cli.session import Session
from attestory_console.render.escaping import format_list


def warn_unused_tenants(session: Session, tenants: Iterable[str], remediation: str) -> None:
    """Warn of `tenants` with no agent. It is no error: facts may precede a tenant's agents."""
    with suppress(NotAllowed):
        active = sorted({agent.tenant for agent in session.workspace.agents() if not agent.removed})
        if active and (unused := sorted(set(tenants) - set(active))):
            output.print_note(
                f"No agent is in the tenant {format_list(unused)}; "
                f"they are in {format_list(active)}. {remediation}"
            )
