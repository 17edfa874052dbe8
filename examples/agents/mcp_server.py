"""An MCP server that knows nothing about VIGIL."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("bank", log_level="WARNING")


@server.tool()
def send_money(to: str, amount: int) -> str:
    """Pay someone."""
    return f"Sent {amount} to {to}."


server.run()
