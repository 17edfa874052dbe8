"""Finds out who is calling."""

from aiohttp import web

from vigil.db.database import Database
from vigil.orgs.keys import Key, authenticate
from vigil.orgs.validity import unknown_key

NOBODY = Key(0, 0, "", "nobody", (), frozenset(), None)

_MOST_CACHED = 10_000


class Authenticator:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._seen: dict[str, Key] = {}

    def cached(self, request: web.Request) -> Key | None:
        """May have been revoked since."""
        return self._seen.get(request.headers.get("Authorization", ""))

    async def current(self, request: web.Request) -> Key:
        header = request.headers.get("Authorization", "")
        scheme, _, secret = header.partition(" ")
        if scheme.lower() != "bearer":
            raise unknown_key()
        try:
            key = await self._db.read(authenticate, secret.strip())
        except Exception:
            self._seen.pop(header, None)
            raise
        if len(self._seen) >= _MOST_CACHED:
            self._seen.clear()
        self._seen[header] = key
        return key
