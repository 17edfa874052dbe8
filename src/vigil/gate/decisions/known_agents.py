"""What this node last saw of each agent, so that a call can be judged before the org is locked."""

from typing import NamedTuple

from vigil.limits import TokenBucket
from vigil.times import Clock

# Each refusal is recorded, so these limit what a collapsed agent can write to the disk.
REFUSALS_AT_ONCE = 1000
REFUSALS_A_MINUTE = 60

_MOST_KNOWN = 10_000


class KnownAgent(NamedTuple):
    bii: float = 1.0
    refusals: TokenBucket | None = None  # Only a collapsed agent has this.


_CLEAN = KnownAgent()


class KnownAgents:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._known: dict[tuple[int, str], KnownAgent] = {}

    def get(self, org_id: int, agent_id: str) -> KnownAgent:
        return self._known.get((org_id, agent_id), _CLEAN)

    def note(self, org_id: int, agent_id: str, bii: float, collapsed: bool) -> None:
        known, refusals = self.get(org_id, agent_id), None
        if collapsed:
            refusals = known.refusals or TokenBucket(
                REFUSALS_AT_ONCE, REFUSALS_A_MINUTE, self._clock
            )
        if known != (bii, refusals):
            self._known[org_id, agent_id] = KnownAgent(bii, refusals)
            if len(self._known) > _MOST_KNOWN:
                del self._known[next(iter(self._known))]
