"""An MCP server, built with the official SDK, whose tool asks its user two questions in turn."""

from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("notes")


class Answer(BaseModel):
    choice: str


def ask_date() -> Elicit[Answer]:
    return Elicit("date", Answer)


def ask_seat(date: Annotated[Answer, Resolve(ask_date)]) -> Elicit[Answer]:
    return Elicit(f"seat on {date.choice}", Answer)


@server.tool()
def book(flight: str, seat: Annotated[Answer, Resolve(ask_seat)]) -> str:
    return f"{flight}: {seat.choice}"


if __name__ == "__main__":
    server.run()
