"""Serves the declared routes: the key, the scope, the input, then the handler."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from vigil.errors import Invalid, NotFound, NotJson, Refusal, TooLarge, Unavailable
from vigil.jsontext import parse, shape
from vigil.server import collector, routes
from vigil.server.auth import NOBODY, Authenticator
from vigil.server.discovery import declared_in
from vigil.server.replies import error_reply, fault_reply, refusal_reply, reply
from vigil.server.routing import Context, Route
from vigil.server.services import Services

MAX_BODY_BYTES = 2 * 2**20

AnyRoute = Route[..., Any]
Handler = Callable[[web.Request], Awaitable[web.Response]]

_LARGEST_ID = 2**63 - 1
_LARGE_BODY_BYTES = 32 * 1024
# After a parse that took this long, other requests get as long before the body is worked on.
_SLOW_PARSE_SECONDS = 0.02


def api_routes() -> list[AnyRoute]:
    return declared_in(routes, Route)


def add_api(app: web.Application, services: Services) -> None:
    """Comes last: it also answers for every path that nothing else has."""
    authenticator = Authenticator(services.db)
    by_path: defaultdict[str, list[AnyRoute]] = defaultdict(list)
    for route in api_routes():
        by_path[route.path].append(route)
    for path, group in by_path.items():
        # aiohttp's own pattern would not match an id that has a brace in it.
        resource = app.router.add_resource(re.sub(r"\{(\w+)\}", r"{\1:[^/]+}", path))
        for route in group:
            handler = _serving(route, services, authenticator)
            for method in ("GET", "HEAD") if route.method == "GET" else (route.method,):
                resource.add_route(method, handler)
        resource.add_route("*", _allowing(sorted(route.method for route in group)))
    app.router.add_route("*", r"/{path:[\s\S]*}", _no_such_path)


def _serving(route: AnyRoute, services: Services, authenticator: Authenticator) -> Handler:
    async def run(ctx: Context) -> web.Response:
        if route.scopes:
            ctx.key.require(*route.scopes)
        return reply(await route.handler(ctx, **await _inputs(route, ctx.request)), route.status)

    async def serve(request: web.Request) -> web.Response:
        try:
            if route.rechecks_key and (key := authenticator.cached(request)):
                try:
                    return await run(Context(services, key, request))
                except Refusal as refusal:
                    if not isinstance(refusal, Unavailable):
                        await authenticator.current(request)  # a revoked key learns only that
                    raise
            key = await authenticator.current(request) if route.scopes else NOBODY
            return await run(Context(services, key, request))
        except Refusal as refusal:
            return refusal_reply(refusal)
        except Exception:
            return fault_reply(f"{route.method} {route.path}")

    return serve


async def _inputs(route: AnyRoute, request: web.Request) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    for name, kind in route.path_types.items():
        inputs[name] = _path_value(request.match_info[name], kind)
    if route.query:
        if len(dict(request.query)) < len(request.query):
            raise Invalid("a query parameter is given twice; give each once")
        inputs["query"] = shape(dict(request.query), route.query, from_text=True)
        for name in request.query:
            if getattr(inputs["query"], name) is None:  # msgspec reads the text "null" so
                raise Invalid(f"{name}: null is not a value here; leave the parameter out")
    if route.body is bytes:
        inputs["body"] = await read_body(request)
    elif route.body:
        text = await read_body(request)
        if len(text) < _LARGE_BODY_BYTES:
            inputs["body"] = _parsed(route, text)
        else:
            began = time.monotonic()
            with collector.overlooking():
                inputs["body"] = _parsed(route, text)
            if time.monotonic() - began > _SLOW_PARSE_SECONDS:
                await asyncio.sleep(_SLOW_PARSE_SECONDS)
    return inputs


def _parsed(route: AnyRoute, text: bytes) -> Any:
    value = parse(text or b"{}")
    return shape(value, route.body_forms[isinstance(value, list)])


def _path_value(text: str, kind: Any) -> Any:
    try:
        value = shape(text, kind, from_text=True)
    except Invalid:
        value = None
    if value is None or (isinstance(value, int) and abs(value) > _LARGEST_ID):
        raise NotFound(f"nothing has the id {text[:100]!r}")
    return value


async def read_body(request: web.Request) -> bytes:
    try:
        if (request.content_length or 0) <= MAX_BODY_BYTES:
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        pass
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise NotJson("the body was cut short or badly framed; send it again") from None
    raise TooLarge(f"the body is over {MAX_BODY_BYTES // 2**20} MiB; send less at a time")


def _allowing(methods: list[str]) -> Handler:
    async def refuse(request: web.Request) -> web.Response:
        response = error_reply(405, "method_not_allowed", f"use {' or '.join(methods)} here")
        response.headers["Allow"] = ", ".join(methods)
        return response

    return refuse


async def _no_such_path(request: web.Request) -> web.Response:
    return refusal_reply(NotFound("there is no such route; /openapi.json lists them"))
