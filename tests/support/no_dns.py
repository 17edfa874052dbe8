import socket

from aiohttp.abc import AbstractResolver


class NoDns(AbstractResolver):
    """Resolves no name, so that a URL such as https://example.com leads nowhere."""

    async def resolve(self, host, port=0, family=socket.AF_INET):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    async def close(self):
        pass
