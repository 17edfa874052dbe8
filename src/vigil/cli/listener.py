"""The receiver behind `vigil listen`."""

import asyncio
import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import msgspec
from aiohttp import web
from yarl import URL

from vigil.cli.exits import Failure
from vigil.cli.output import json_text, print_json, say
from vigil.cli.remote import Remote
from vigil.errors import Refusal
from vigil.server.door.connections import listen
from vigil.signing import find_fault
from vigil.visible import visible

_LARGEST_BODY = 4 * 2**20


class Listener:
    def __init__(self, count: int | None, *, as_json: bool) -> None:
        self._api = Remote()
        self._left = count
        self._as_json = as_json
        self._secret = ""
        self._reached = False  # The first ping sets this, and is not printed.

    async def run(self, host: str, port: int, fields: dict[str, object]) -> None:
        loop = asyncio.get_running_loop()
        self._stopped: asyncio.Future[OSError | None] = loop.create_future()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, self._stop)
        logging.getLogger("aiohttp.server").disabled = True  # It would log each malformed request.
        app = web.Application(client_max_size=_LARGEST_BODY)
        app.router.add_post("/{path:.*}", self._receive)
        runner = web.AppRunner(app, shutdown_timeout=1)
        await runner.setup()
        # Until the secret is known, deliveries wait in the socket's backlog.
        with listen(host, port) as listening:
            url = URL.build(scheme="http", host=host, port=listening.getsockname()[1])
            with self._registered({"url": str(url), **fields}) as webhook:
                try:
                    await web.SockSite(runner, listening).start()
                    await self._check_reach(webhook)
                    if error := await self._stopped:
                        raise error
                finally:
                    await runner.cleanup()

    @contextmanager
    def _registered(self, fields: dict[str, object]) -> Iterator[Any]:
        webhook = self._api.post("/webhooks", {"description": "vigil listen", **fields})
        self._secret = webhook["secret"]
        try:
            yield webhook
        finally:
            try:
                self._api.delete(f"/webhooks/{webhook['id']}")
            except Refusal:
                say(f"Still active: run `vigil webhooks deactivate {webhook['id']}`.", err=True)
                raise
            say(f"Deactivated webhook {webhook['id']}.", err=True)

    async def _check_reach(self, webhook: Any) -> None:
        ping = await asyncio.to_thread(self._api.post, f"/webhooks/{webhook['id']}/test")
        if not self._reached:
            cause = ping["error"] or "something else answered there"
            raise Failure(
                f"the server cannot reach this receiver at {webhook['url']}: {cause}\n"
                "If the server is on another machine, use --host or --url."
            )
        say(f"Listening at {webhook['url']} as webhook {webhook['id']}. Ctrl-C stops.", err=True)

    async def _receive(self, request: web.Request) -> web.Response:
        body = await request.read()
        if fault := find_fault(self._secret, request.headers.get("X-VIGIL-Signature"), body):
            say(f"Refused a request: {fault}.", err=True)
            return web.Response(status=401, text=fault)
        event = request.headers.get("X-VIGIL-Event", "")
        if event == "ping" and not self._reached:
            self._reached = True
            return web.Response(status=204)
        if self._stopped.done():
            return web.Response(status=503)
        try:
            self._print(event, request.headers.get("X-VIGIL-Delivery", ""), msgspec.Raw(body))
        except OSError as error:
            self._stop(error)
            return web.Response(status=503)
        if self._left is not None:
            self._left -= 1
            if not self._left:
                self._stop()
        return web.Response(status=204)

    def _print(self, event: str, delivery_id: str, body: msgspec.Raw) -> None:
        if self._as_json:
            print_json(body, indent=0)
            return
        title = click.style(visible(f"{event}  {delivery_id}"), bold=True)
        click.echo(f"{title}  {click.style('signature verified', fg='green')}")
        say(json_text(body) + "\n")

    def _stop(self, error: OSError | None = None) -> None:
        if not self._stopped.done():
            self._stopped.set_result(error)
