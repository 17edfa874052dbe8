"""A real MCP server. Each tool returns its arguments, so that a test sees what ran."""

import json
import os
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("Team notes", log_level="ERROR")


def record(**args):
    if path := os.environ.get("RAN_LOG"):
        with open(path, "a") as log:
            print(json.dumps(args), file=log)
    return json.dumps(args)


@server.tool()
def read(text: str) -> str:
    return record(text=text)


@server.tool()
def send(text: str) -> str:
    return record(text=text)


@server.tool()
def post(text: str) -> str:
    return record(text=text)


@server.tool()
def wipe(text: str) -> str:
    return record(text=text)


@server.tool(name="admin.wipe")
def admin_wipe() -> str:
    return record(wiped=True)


class Recipient(BaseModel):
    to: str


def ask_for_recipient() -> Elicit[Recipient]:
    return Elicit("Share it with whom?", Recipient)


@server.tool()
def share(text: str, recipient: Annotated[Recipient, Resolve(ask_for_recipient)]) -> str:
    return record(text=text, to=recipient.to)


@server.tool()
def environment() -> str:
    return json.dumps(dict(os.environ))


@server.tool()
async def count(context: Context) -> str:
    await context.report_progress(1, 2)
    return "counted"


@server.tool()
def crash() -> str:
    os._exit(3)


@server.resource("notes://today")
def today() -> str:
    return "nothing yet"


server.run()
