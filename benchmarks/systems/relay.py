"""The ceiling for aiohttp: parse, wrap, sign and send, with no key, no storage and no retry."""

import asyncio
import gc
import secrets
import ssl
import sys
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

import aiohttp
import msgspec
import uvloop
from aiohttp import web

from vigil import sign

SENDERS = 64


@dataclass
class Webhook:
    url: str
    secret: str
    tls: ssl.SSLContext | bool


class Relay:
    def __init__(self) -> None:
        self.webhooks: dict[str, Webhook] = {}
        self.waiting: asyncio.Queue[tuple[Webhook, str, object]] = asyncio.Queue()

    async def register(self, request: web.Request) -> web.Response:
        wanted = await request.json()
        tls = ssl.create_default_context(cadata=wanted["tls"]["ca"]) if "tls" in wanted else None
        name, secret = secrets.token_hex(8), f"whsec_{secrets.token_hex(24)}"
        self.webhooks[name] = Webhook(wanted["url"], secret, tls or True)
        return web.json_response({"id": name, "secret": secret}, status=201)

    async def remove(self, request: web.Request) -> web.Response:
        del self.webhooks[request.match_info["id"]]
        return web.Response()

    async def publish(self, request: web.Request) -> web.Response:
        published = msgspec.json.decode(await request.read())
        for webhook in self.webhooks.values():
            self.waiting.put_nowait((webhook, published["event"], published["data"]))
        return web.Response(status=202, body=b"{}", content_type="application/json")

    async def keep_sending(self, session: aiohttp.ClientSession) -> None:
        while True:
            webhook, event, data = await self.waiting.get()
            delivery = str(uuid.uuid4())
            envelope = {"id": delivery, "event": event, "org": "default"}
            body = msgspec.json.encode({**envelope, "created_at": datetime.now(UTC), "data": data})
            headers = {
                "Content-Type": "application/json",
                "X-VIGIL-Event": event,
                "X-VIGIL-Delivery": delivery,
                "X-VIGIL-Signature": sign(webhook.secret, body, int(time.time())),
            }
            async with session.post(
                webhook.url, data=body, headers=headers, ssl=webhook.tls
            ) as reply:
                await reply.read()


async def main(port: int) -> None:
    relay = Relay()
    app = web.Application()
    app.router.add_post("/events", relay.publish)
    app.router.add_post("/webhooks", relay.register)
    app.router.add_delete("/webhooks/{id}", relay.remove)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    await web.TCPSite(runner, "127.0.0.1", port).start()
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        await asyncio.gather(*(relay.keep_sending(session) for _ in range(SENDERS)))


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
