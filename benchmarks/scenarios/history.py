"""What a long history costs at rest. Its cost in speed shows in the `publish` scenario."""

from collections.abc import AsyncIterator

from benchmarks.scenarios.base import Figure, Plan
from benchmarks.systems.history import VigilWithHistory
from benchmarks.systems.own import Vigil


async def footprint(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    yield Figure("Start-up, s", vigil.server.startup_seconds, more_is_better=False)
    if isinstance(vigil, VigilWithHistory):
        yield Figure("Events of history", vigil.events)
        each = vigil.disk_bytes / vigil.events
        yield Figure("Disk for an event with one delivery, bytes", each, more_is_better=False)
