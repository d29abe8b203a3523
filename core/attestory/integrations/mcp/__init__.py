"""A proxy that gates an MCP server's tool calls, and the memory operations as MCP tools."""
