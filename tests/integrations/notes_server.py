"""An MCP server for the tests and the benchmark. Its tools write to the working directory."""

import os
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("notes")
READ_ONLY = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ_ONLY)
async def measure(text: str, ratio: float | None = None, action: str = "") -> str:
    return f"{len(text)} {ratio} {os.environ.get('ATTESTORY_TOKEN')}"


@server.tool(annotations=READ_ONLY)
def recall() -> str:
    return "the server's own"


@server.tool()
def erase(name: str) -> str:
    with Path("erased").open("a") as log:
        log.write(name)
    return "erased"


@server.tool()
def fail(crash: bool = False) -> str:
    if crash:
        os._exit(3)
    raise ToolError("no such note")


@server.resource("notes://first")
def read_first_note() -> str:
    return "a resource"


if __name__ == "__main__":
    server.run()
