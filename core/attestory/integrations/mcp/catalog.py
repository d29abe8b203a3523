"""The wrapped server's tool definitions, cached until the TTL that the server specifies expires."""

import math
import time
from contextlib import suppress
from typing import NamedTuple
from uuid import uuid4

from attestory.integrations.gate_client import JsonObject
from attestory.integrations.mcp.router import TIMEOUT_SECONDS, MessageRouter

_MAX_PAGE_COUNT = 1000


class _Listing(NamedTuple):
    tools: dict[str, JsonObject]
    generation: int
    deadline: float


class ToolCatalog:
    def __init__(self) -> None:
        self._generation = 0
        self._listing = _Listing({}, -1, 0)
        self._default_ttl_ms = 0.0
        """For a page with no `ttlMs`. Unlimited if the server promises to announce changes."""

    def invalidate_cache(self) -> None:
        self._generation += 1

    def observe_message(self, message: JsonObject) -> None:
        """Update the cache policy from a `message` of the server."""
        match message:
            case {"method": "notifications/tools/list_changed"}:
                self.invalidate_cache()
            case {"result": {"serverInfo": _, "capabilities": {"tools": {"listChanged": True}}}}:
                self._default_ttl_ms = math.inf

    def fetch_tools(self, router: MessageRouter, params: JsonObject) -> dict[str, JsonObject]:
        """Return the tools by name. One that the server fails to list has no annotations.

        `params` are those of the client's request, whose `_meta` names the protocol version.
        """
        listing, generation, now = self._listing, self._generation, time.monotonic()
        if listing.generation == generation and now < listing.deadline:
            return listing.tools
        meta = {k: v for k, v in (params.get("_meta") or {}).items() if k != "progressToken"}
        list_params: JsonObject = {"_meta": meta} if meta else {}
        tools: dict[str, JsonObject] = {}
        ttl_ms = math.inf
        with suppress(TimeoutError, KeyError, TypeError):
            for _ in range(_MAX_PAGE_COUNT):
                request = {"jsonrpc": "2.0", "id": f"attestory_{uuid4().hex}"}
                message = request | {"method": "tools/list", "params": list_params}
                page = (router.send_request(message, TIMEOUT_SECONDS) or {})["result"]
                tools |= {tool["name"]: tool for tool in page["tools"]}
                page_ttl_ms = page.get("ttlMs", self._default_ttl_ms)
                ttl_ms = min(ttl_ms, page_ttl_ms if isinstance(page_ttl_ms, int | float) else 0)
                if not (cursor := page.get("nextCursor")):
                    self._listing = _Listing(tools, generation, now + ttl_ms / 1000)
                    break
                list_params = list_params | {"cursor": cursor}
        return tools
