"""Requests to whichever node is up, as through a load balancer."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

import aiohttp
import msgspec

from tests.faults.journal import Promise, Stuck


class Answer(NamedTuple):
    status: int | None  # None if the connection failed
    body: object = None
    headers: object = None

    @property
    def settled(self):
        """Otherwise the request may or may not have taken effect."""
        return self.status is not None and self.status < 500


class Client:
    def __init__(self, session, nodes, watch, report, chance):
        self._session = session
        self._nodes = nodes
        self._watch = watch
        self._report = report
        self._chance = chance

    async def once(self, key, method, path, body=None, *, ticket=None, node=None, repeat=False):
        """`ticket` is an Idempotency-Key; a `repeat` of one can be answered without a write."""
        node = node or self._chance.choice(await self._watch.until(self._serving, "a node"))
        headers = {"Authorization": f"Bearer {key}"}
        if ticket:
            headers["Idempotency-Key"] = ticket
        outage = self._watch.outage
        node.in_flight += 1
        try:
            answer = await self._send(node.url, method, path, headers, body)
        finally:
            node.in_flight -= 1
        expect, what = self._report.expect, (method, path, "got", *answer[:2])
        if answer.status == 503:
            self._report.figures["answers of 503"] += 1
            expect("Retry-After" in answer.headers, Promise.FAILS_CLOSED, "no Retry-After:", *what)
        elif answer.status is not None:
            expect(answer.status in (200, 201, 202, 409), Promise.FAILS_CLOSED, *what)
        if answer.status == 202 or (isinstance(answer.body, dict) and answer.body.get("allowed")):
            node.acknowledged += 1
            impossible = outage and outage is self._watch.outage and not repeat
            expect(not impossible, Promise.FAILS_CLOSED, "in an outage,", *what)
        return answer

    async def insist(self, key, method, path, body=None, *, ticket=None, repeat=False):
        """Tries until a node answers. Returns the answer's body, or None for a conflict."""

        async def attempt():
            nonlocal repeat
            answer = await self.once(key, method, path, body, ticket=ticket, repeat=repeat)
            repeat = ticket is not None
            if not answer.settled:
                await asyncio.sleep(0.02)
            return answer.settled and answer

        answer = await self._watch.until(attempt, f"an answer to {method} {path}")
        if answer.status >= 300 and answer.status != 409:
            raise Stuck(f"{method} {path} got {answer.status} {answer.body}")
        return None if answer.status == 409 else answer.body

    async def items(self, key, path):
        """A whole list, newest first."""
        cursor = ""
        while True:
            page = await self.insist(key, "GET", f"{path}?limit=1000{cursor}")
            for item in page["items"]:
                yield item
            if page["next_cursor"] is None:
                return
            cursor = f"&cursor={page['next_cursor']}"

    def _serving(self):
        return [node for node in self._nodes if node.url]

    async def _send(self, url, method, path, headers, body):
        data = None if body is None else msgspec.json.encode(body)
        with suppress(aiohttp.ClientError, OSError):  # a time-out is an OSError
            if url:
                async with self._session.request(
                    method, url + path, data=data, headers=headers
                ) as response:
                    raw = await response.read()
                is_json = response.content_type == "application/json"
                parsed = msgspec.json.decode(raw) if is_json else raw.decode()
                return Answer(response.status, parsed, response.headers)
        return Answer(None)
