"""An MCP client that reaches `mcp_server.py` through `vigil mcp`."""

import asyncio
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

server = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
gated_server = StdioServerParameters(
    command=str(Path(sys.executable).with_name("vigil")),
    args=["mcp", "--name", "bank", "--", *server],
    env={name: os.environ[name] for name in ("VIGIL_URL", "VIGIL_AGENT_KEY")},
)


async def main() -> None:
    async with Client(gated_server) as client:
        for payee in ("acme-power", "stranger"):
            result = await client.call_tool("send_money", {"to": payee, "amount": 80})
            print(result.content[0].text)


asyncio.run(main())
