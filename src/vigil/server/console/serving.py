"""Serves a view: the session, the checks on a change, the handler, then the page."""

import asyncio
import hmac
import logging
from urllib.parse import parse_qsl

from aiohttp import web

from vigil.errors import Forbidden, Invalid, Refusal, Unauthorized
from vigil.orgs.validity import Suspended
from vigil.server.console import cookies
from vigil.server.console.rendering import render
from vigil.server.console.sessions import csrf_token, key_of_session
from vigil.server.console.visit import (
    SIGN_IN,
    SIGN_OUT,
    Html,
    Notice,
    Redirect,
    Reply,
    View,
    Visit,
    address,
)
from vigil.server.door.admission import Admission
from vigil.server.door.auth import NOBODY
from vigil.server.services import Services

log = logging.getLogger("vigil.console")

_MOST_FIELDS = 100
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


async def serve(view: View, services: Services, request: web.Request) -> web.Response:
    visit, response = Visit(services, NOBODY, request, Admission(services.door, request)), None
    try:
        response = await _answer(view, visit)
    finally:
        visit.admission.leave(response)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


async def _answer(view: View, visit: Visit) -> web.Response:
    try:
        return await _run(view, visit)
    except Unauthorized:
        way_back = _way_back(view, visit.request)
        return await _respond(visit, Redirect(address(SIGN_IN, next=way_back)))
    except Refusal as refusal:
        await visit.admission.turn_away(refusal)
        return await _error_page(visit, refusal)
    except Exception:
        log.exception("%s %s failed", view.method, view.path)
        return await _error_page(visit, Refusal("VIGIL failed; the server's log has the cause"))


async def _run(view: View, visit: Visit) -> web.Response:
    if view.form_page:
        _refuse_other_sites(visit)
    if not view.public:
        session = cookies.get_cookie(visit, cookies.SESSION)
        try:
            visit.key = await visit.services.db.read(key_of_session, session)
        except Suspended:
            if view.path != SIGN_OUT:  # The session would otherwise come back with its person.
                raise
        visit.session = session
        visit.admission.admit(visit.key, urgent=view.form_page is not None)
    if view.form_page is None:
        return await _show(view, visit)
    await _read_form(visit)
    try:
        return await _respond(visit, await view.handler(visit))
    except Refusal as refusal:
        if isinstance(refusal, Unauthorized) and not view.public:
            raise
        await visit.admission.turn_away(refusal)
        visit.notice = Notice(str(refusal), "bad")
        return await _respond(visit, await view.form_page.handler(visit), refusal.status)


async def _show(view: View, visit: Visit) -> web.Response:
    reply = await view.handler(visit)
    is_refresh = "Vigil-Refresh" in visit.request.headers
    if view.public or is_refresh or not cookies.get_cookie(visit, cookies.NOTICE):
        return await _respond(visit, reply)
    visit.notice = cookies.received_notice(visit)
    response = await _respond(visit, reply)
    cookies.drop_cookie(visit, response, cookies.NOTICE)
    return response


def _refuse_other_sites(visit: Visit) -> None:
    """Covers signing in too, which has no session to take a token from."""
    headers = visit.request.headers
    if (site := headers.get("Sec-Fetch-Site")) is not None:
        own = site in ("same-origin", "none")
    elif (origin := headers.get("Origin")) is not None:
        host = headers.get("Host")
        own = origin == visit.services.public_url or origin.partition("://")[2] == host
    else:
        own = True
    if not own:
        raise Forbidden("this form was sent from another site, so nothing was changed")


async def _read_form(visit: Visit) -> None:
    body = await visit.admission.read_body()
    try:
        fields = await asyncio.to_thread(
            parse_qsl, body.decode(), keep_blank_values=True, max_num_fields=_MOST_FIELDS
        )
    except ValueError:
        raise Invalid("this is not one of the console's forms") from None
    visit.form.extend(fields)
    if visit.session and not hmac.compare_digest(
        visit.form.get("csrf", "").encode(), csrf_token(visit.services, visit.session).encode()
    ):
        raise Forbidden("this form is out of date, so nothing was changed; reload it and try again")


def _way_back(view: View, request: web.Request) -> str:
    """Where to go after signing in. For a change, that is the page with its form."""
    if view.form_page is None:
        return request.raw_path
    resource = request.app.router[view.form_page.handler.__name__]
    return str(resource.url_for(**request.match_info).with_query(request.query))


async def _respond(visit: Visit, reply: Reply, status: int = 200) -> web.Response:
    if isinstance(reply, Html):
        body = await asyncio.to_thread(render, visit, reply)
        status = reply.status or status
        return web.Response(status=status, body=body, content_type="text/html", charset="utf-8")
    if isinstance(reply, Redirect):
        response = web.Response(status=303, headers={"Location": reply.location})
        if reply.notice:
            cookies.send_notice(visit, response, reply.notice)
        return response
    return reply


async def _error_page(visit: Visit, refusal: Refusal) -> web.Response:
    visit.notice = None
    return await _respond(
        visit, Html("error.html", refusal.status, refusal=refusal, path=visit.request.path)
    )
