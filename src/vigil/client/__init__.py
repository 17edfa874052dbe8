"""The `Gate` that an agent asks before each tool call, and the `Api`. It imports no server code."""

from typing import TYPE_CHECKING

from vigil.client.decision import Blocked, Decision
from vigil.client.gate import Gate
from vigil.client.prompts import user_said

if TYPE_CHECKING:
    from vigil.client.async_gate import AsyncGate
else:

    def __getattr__(name):
        # The hook starts for every tool call, and cannot afford asyncio and aiohttp.
        if name == "AsyncGate":
            from vigil.client.async_gate import AsyncGate

            return AsyncGate
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["AsyncGate", "Blocked", "Decision", "Gate", "user_said"]
