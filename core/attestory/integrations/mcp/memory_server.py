"""A standalone MCP server for the memory tools, on standard input and output."""

import asyncio
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from attestory.integrations.mcp.memory_tools import MemoryTools, build_tool_definitions


async def serve_memory_tools(memory: MemoryTools) -> None:
    async def list_tools(_: Any, __: Any) -> types.ListToolsResult:
        schemas = await asyncio.to_thread(memory.list_schemas)
        return types.ListToolsResult.model_validate({"tools": build_tool_definitions(schemas)})

    async def call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        result = await asyncio.to_thread(memory.call_tool, call.name, call.arguments or {})
        return types.CallToolResult.model_validate(result)

    server: Server[Any] = Server("attestory", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
