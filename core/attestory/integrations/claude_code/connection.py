"""Call the server without the Python client, whose import time is too long for a hook."""

import json
from pathlib import Path

from attestory.client.flow import run_flow
from attestory.client.http_messages import build_headers
from attestory.client.local_connection import LocalConnection
from attestory.integrations.gate_client import (
    OperationCaller,
    create_workspace_caller,
    open_as_agent,
)
from attestory.paths import LEDGER_FILE, get_default_workspace, is_writable
from attestory.urls import is_url
lazy from attestory.client.pin_store import ServerPinStore
lazy from attestory.client.pinned_connection import PinnedConnection


def create_caller(location: str | None, token: str) -> OperationCaller:
    target = location or get_default_workspace()
    connection: LocalConnection | PinnedConnection
    if is_url(target):
        connection = PinnedConnection(ServerPinStore.from_url(target))
    elif ((directory := Path(target).expanduser()) / LEDGER_FILE).exists() and is_writable(
        directory
    ):
        connection = LocalConnection(directory.resolve(), attempt_count=1)
    else:
        return create_workspace_caller(open_as_agent(location, token))
    headers = build_headers(token)
    return lambda name, arguments: run_flow(
        connection.call_operation(name, json.dumps(arguments).encode(), headers)
    )
