"""Gate AI agents' actions and record every verdict in a signed ledger."""

from attestory.version import __version__ as __version__
lazy from attestory.client.guard import Denied, Held, Refused

# Lazy, so that the hook and `--help` do not load the client.
lazy from attestory.workspace import AsyncWorkspace, Workspace

__all__ = ["AsyncWorkspace", "Denied", "Held", "Refused", "Workspace"]
