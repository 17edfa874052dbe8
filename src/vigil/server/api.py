"""Serves the declared routes: the key, its share, the scope, the input, then the handler."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

from aiohttp import web

from vigil.errors import Invalid, NotFound, Refusal, TooManyRequests, Unavailable
from vigil.jsontext import parse, shape
from vigil.server.door.admission import Admission
from vigil.server.door.auth import NOBODY, Authenticator
from vigil.server.replies import error_reply, fault_reply, refusal_reply, reply
from vigil.server.routes import api_routes
from vigil.server.routing import Context, Route
from vigil.server.services import Services

AnyRoute = Route[..., Any]
Handler = Callable[[web.Request], Awaitable[web.Response]]

_LARGEST_ID = 2**63 - 1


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
    is_read = route.method == "GET" and bool(route.scopes)

    async def run(ctx: Context) -> web.Response:
        if route.scopes:
            ctx.key.require(*route.scopes)
        return reply(await route.handler(ctx, **await _inputs(route, ctx)), route.status)

    async def admit_and_run(request: web.Request, admission: Admission) -> web.Response:
        cached = authenticator.cached(request) if route.scopes else None
        key = cached or (await authenticator.current(request) if route.scopes else NOBODY)
        admission.admit(key, urgent=route.urgent)
        ctx = Context(services, key, request, admission)
        if cached and route.rechecks_key:
            try:
                return await run(ctx)
            except Refusal as refusal:
                if not isinstance(refusal, Unavailable | TooManyRequests):
                    async with admission.share.reads:
                        await authenticator.current(request)  # A revoked key gets 401 instead.
                raise
        async with admission.share.reads if is_read else nullcontext():
            if cached:
                await authenticator.current(request)
            return await run(ctx)

    async def serve(request: web.Request) -> web.Response:
        admission, response = Admission(services.door, request), None
        try:
            response = await admit_and_run(request, admission)
            if admission.wait_refused:
                response.headers["Retry-After"] = "1"
                await admission.space_out()
        except Refusal as refusal:
            response = refusal_reply(refusal)
            await admission.turn_away(refusal)
        except Exception:
            response = fault_reply(f"{route.method} {route.path}")
        finally:
            admission.leave(response)
        return response

    return serve


async def _inputs(route: AnyRoute, ctx: Context) -> dict[str, Any]:
    request, admission = ctx.request, ctx.admission
    inputs: dict[str, Any] = {}
    for name, kind in route.path_types.items():
        inputs[name] = _path_value(request.match_info[name], kind)
    if route.query:
        if len(dict(request.query)) < len(request.query):
            raise Invalid("a query parameter is given twice; give each once")
        inputs["query"] = shape(dict(request.query), route.query, from_text=True)
        for name in request.query:
            if getattr(inputs["query"], name) is None:  # msgspec reads the text "null" as None.
                raise Invalid(f"{name}: null is not a value here; leave the parameter out")
    if route.takes_bytes:
        inputs["body"] = await admission.read_body()
    elif route.body:
        text = await admission.read_body()
        admission.hold_parsed(text)
        inputs["body"] = await admission.processor.run(_parsed, route, text)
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


def _allowing(methods: list[str]) -> Handler:
    async def refuse(request: web.Request) -> web.Response:
        response = error_reply(405, "method_not_allowed", f"use {' or '.join(methods)} here")
        response.headers["Allow"] = ", ".join(methods)
        return response

    return refuse


async def _no_such_path(request: web.Request) -> web.Response:
    return refusal_reply(NotFound("there is no such route; /openapi.json lists them"))
