import re
from contextlib import suppress

from aiohttp import web

from vigil.errors import Unauthorized
from vigil.orgs.keys import Key, authenticate
from vigil.orgs.validity import Suspended
from vigil.server.console import cookies, sessions
from vigil.server.console.views.reviews import queue
from vigil.server.console.visit import (
    HOME,
    POLICIES,
    SIGN_IN,
    SIGN_OUT,
    Html,
    Notice,
    Redirect,
    Reply,
    Visit,
    change,
    page,
)

_OWN_PAGE = re.compile(r"/console(/[a-z0-9-]+)*(\?[!-~]*)?")


@page(SIGN_IN, public=True)
async def sign_in_page(visit: Visit) -> Reply:
    """A link only offers a button, so that a program which previews links cannot use it up."""
    db, link, invited = visit.services.db, visit.request.query.get("link"), None
    if link:
        try:
            invited = await db.read(sessions.key_of_link, sessions.read_link(visit.services, link))
        except Unauthorized as refusal:
            visit.notice = Notice(str(refusal), "bad")
    if invited is None and visit.request.method == "GET":
        with suppress(Unauthorized):
            key = await db.read(sessions.key_of_session, cookies.get_cookie(visit, cookies.SESSION))
            return Redirect(_first_page(visit, key))
    return Html("sign_in.html", invited=invited, link=link, destination=destination(visit))


@change(SIGN_IN, sign_in_page)
async def sign_in(visit: Visit) -> Reply:
    db, link = visit.services.db, None
    if token := visit.text("link"):
        link = sessions.read_link(visit.services, token)
        key = await db.read(sessions.key_of_link, link)
    else:
        try:
            key = await db.read(authenticate, visit.text("key") or "")
        except Suspended:
            raise
        except Unauthorized:
            raise Unauthorized(
                "that key is not known here, or it has expired or was revoked"
            ) from None
    key.require("read", "member", "policy")
    session = await db.write_urgent(sessions.start_session, key, link)
    return signed_in(visit, session, _first_page(visit, key))


@change(SIGN_OUT, queue)
async def sign_out(visit: Visit) -> Reply:
    await visit.services.db.write_urgent(sessions.end_session, visit.session)
    response = web.Response(status=303, headers={"Location": SIGN_IN})
    cookies.drop_cookie(visit, response, cookies.SESSION)
    return response


def signed_in(visit: Visit, session: str, location: str) -> web.Response:
    response = web.Response(status=303, headers={"Location": location})
    cookies.set_cookie(visit, response, cookies.SESSION, session, sessions.SESSION_LIFE)
    return response


def _first_page(visit: Visit, key: Key) -> str:
    """A key with the scope `policy` can open only the pages of its policies."""
    wanted = destination(visit)
    return POLICIES if key.policies and not wanted.startswith(POLICIES) else wanted


def destination(visit: Visit) -> str:
    wanted = visit.request.query.get("next", "")
    return wanted if _OWN_PAGE.fullmatch(wanted) else HOME
