"""Says whose calls to skip when a shadow policy falls behind: those of whoever made it so."""

from collections import defaultdict

from vigil.times import SECOND

AGENT_PATIENCE = 10 * SECOND
# Agents behind a "*" key can change their names, so later the whole key is skipped.
KEY_PATIENCE = 30 * SECOND

_HALF_LIFE = 10 * SECOND
_SLIGHT_SECONDS = 0.1
_FORGOTTEN_SECONDS = 0.001


class _Usage:
    """The time that each of several callers has lately taken."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}
        self._most = 0.0

    def add(self, name: str, seconds: float) -> None:
        self._seconds[name] = self._seconds.get(name, 0) + seconds
        self._most = max(self._most, self._seconds[name])

    def fade(self, factor: float) -> None:
        faded = ((name, seconds * factor) for name, seconds in self._seconds.items())
        self._seconds = {name: left for name, left in faded if left > _FORGOTTEN_SECONDS}
        self._most *= factor

    def is_heavy(self, name: str) -> bool:
        return self._seconds.get(name, 0) > max(_SLIGHT_SECONDS, self._most / 2)


class Shares:
    def __init__(self) -> None:
        self._keys = _Usage()
        self._agents: defaultdict[str, _Usage] = defaultdict(_Usage)  # by key
        self._now = 0

    def move_to(self, now: int) -> None:
        factor = 0.5 ** (max(0, now - self._now) / _HALF_LIFE)
        self._now = now
        for usage in (self._keys, *self._agents.values()):
            usage.fade(factor)

    def charge(self, key_name: str, agent_id: str, seconds: float) -> None:
        self._keys.add(key_name, seconds)
        self._agents[key_name].add(agent_id, seconds)

    def refuses(self, key_name: str, agent_id: str, called_at: int) -> bool:
        waited = self._now - called_at
        return (
            waited > AGENT_PATIENCE
            and self._keys.is_heavy(key_name)
            and (waited > KEY_PATIENCE or self._agents[key_name].is_heavy(agent_id))
        )
