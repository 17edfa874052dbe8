"""Background work, one module a feature. Every node runs all of it, so a chore looks with a read
and checks again under the org's lock."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from vigil.errors import Unavailable
from vigil.server.services import Services

# Returns true to be run again at once.
Step = Callable[[Services], Awaitable[bool | None]]


@dataclass(frozen=True)
class Chore:
    step: Step
    seconds: float

    async def run(self, services: Services) -> None:
        while True:
            with suppress(Unavailable):
                if await self.step(services):
                    continue
            await asyncio.sleep(self.seconds)


def chore(*, every: float) -> Callable[[Step], Chore]:
    return lambda step: Chore(step, every)
