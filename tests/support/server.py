"""A real server on a thread of the test's process, so that the test can move its clock."""

import asyncio
import base64
import itertools
import threading
from concurrent.futures import Future
from dataclasses import replace

import uvloop

from tests.support.api import Api
from vigil.orgs.orgs import create_org
from vigil.server.server import running_server
from vigil.times import Clock, parse_duration

ADMIN_KEY = "admin-key-used-only-in-tests"
MASTER_KEY = base64.b64encode(b"master key used only in tests...").decode()
GATE_EVENTS = ["gate.hold", "gate.alert", "gate.collapse"]
REVIEW_EVENTS = ["review.released", "review.rejected", "review.escalated"]

_numbers = itertools.count(1)


class Org(Api):
    """An admin's view of one org, with short ways to set things up."""

    def new_key(self, *scopes, name=None, **fields):
        body = {"name": name or f"key-{next(_numbers)}", "scopes": scopes, **fields}
        return Api(self.url, self.post("/keys", body)["key"])

    def agent(self, agent_id="assistant"):
        return self.new_key("agent", agent_id=agent_id)

    def webhook(self, url, events=GATE_EVENTS + REVIEW_EVENTS, **fields):
        return self.post("/webhooks", {"url": url, "events": events, **fields})

    def publish(self, event="gate.alert", **data):
        return self.post("/events", {"event": event, "data": {"agent_id": "assistant", **data}})

    def deliveries(self, webhook, query=""):
        return self.items(f"/webhooks/{webhook['id']}/deliveries?{query}")


class Vigil(Org):
    def __init__(self, settings, clock=None, resolver=None):
        """`resolver` makes an aiohttp resolver; it is called on the server's loop."""
        super().__init__(None, ADMIN_KEY)
        self.settings = settings
        self.clock = clock or Clock()
        self._resolver = resolver
        self._thread = None
        self.start()

    def start(self):
        started = Future()
        self._thread = threading.Thread(
            target=lambda: uvloop.run(self._serve(started)), daemon=True
        )
        self._thread.start()
        self.server = started.result()
        self.url = self.server.url
        self.services = self.server.services

    def stop(self):
        if self._thread and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    def restart(self, **changes):
        self.stop()
        port = int(self.url.rpartition(":")[2])
        self.settings = replace(self.settings, port=port, **changes)
        self.start()

    def advance(self, duration):
        self.clock.offset += parse_duration(duration, "duration")

    def call(self, function, *args):
        """Awaits `function(*args)` on the server's loop."""

        async def run():
            return await function(*args)

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def new_org(self, slug):
        return Org(self.url, self.call(self.services.db.write, create_org, slug).key)

    @property
    def env(self):
        return {"VIGIL_URL": self.url, "VIGIL_API_KEY": self.key}

    async def _serve(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        try:
            resolver = self._resolver and self._resolver()
            async with running_server(self.settings, self.clock, resolver) as server:
                started.set_result(server)
                await self._stop.wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)
