"""Signing in through the identity provider.

Nothing is stored until the provider has vouched for someone. What a later step needs travels sealed
in `state`, which any node can open, but only with the cookie of the browser that began.
"""

import re
import secrets
from typing import TYPE_CHECKING

from aiohttp import web
from msgspec import Struct

from vigil.db.tx import Tx
from vigil.errors import Forbidden, NotFound, Refusal, Unauthorized
from vigil.orgs import identities
from vigil.server.console import cookies, sessions
from vigil.server.console.views.sign_in import destination, signed_in
from vigil.server.console.visit import (
    HOME,
    Html,
    Notice,
    Reply,
    Visit,
    address,
    change,
    page,
)
from vigil.server.sso import access
from vigil.times import MINUTE

if TYPE_CHECKING:
    from vigil.server.sso.provider import Provider

_CALLBACK = "/console/sso/callback"
_ORGS = "/console/sso/orgs"
_STEP_LIFE = 10 * MINUTE
_LONGEST_DESTINATION = 300  # Providers limit the length of `state`.
_BROWSER_ID = re.compile(r"[0-9a-f]{32}")
_ACTION_PAGE = re.compile(r"/console/actions/([0-9]{1,18})(?![0-9])")
_VOUCHED_PURPOSE = b"console vouched"


class _Attempt(Struct, array_like=True):
    nonce: str
    verifier: str
    destination: str


class _Vouched(Struct, array_like=True):
    """Someone whom the provider has vouched for, and who has yet to choose an org."""

    handle: str
    nonce: str


@page("/console/sso/start", public=True)
async def start_sso(visit: Visit) -> Reply:
    """A link leads here, since the content security policy keeps a form on this site."""
    # Sign-ins in several tabs share the cookie, so that each of them can finish.
    browser = cookies.get_cookie(visit, cookies.BROWSER)
    browser = browser if _BROWSER_ID.fullmatch(browser) else secrets.token_hex(16)
    wanted = destination(visit)
    attempt = _Attempt(
        nonce=secrets.token_urlsafe(16),
        verifier=secrets.token_urlsafe(32),
        destination=wanted if len(wanted) <= _LONGEST_DESTINATION else HOME,
    )
    state = sessions.seal_briefly(visit.services, attempt, _state_purpose(browser), _STEP_LIFE)
    try:
        url = await _provider(visit).authorization_url(
            _callback(visit), state, attempt.nonce, attempt.verifier
        )
    except Refusal as refusal:
        return await _refused(visit, refusal, wanted)
    response = web.Response(status=303, headers={"Location": url})
    cookies.set_cookie(visit, response, cookies.BROWSER, browser, _STEP_LIFE)
    return response


@page(_CALLBACK, public=True)
async def finish_sso(visit: Visit) -> Reply:
    purpose = _state_purpose(cookies.get_cookie(visit, cookies.BROWSER))
    state = visit.request.query.get("state", "")
    attempt = sessions.unseal_brief(visit.services, state, purpose, _Attempt)
    try:
        if attempt is None:
            raise Unauthorized(
                "this sign-in's state is wrong: it began in another browser, at an address other "
                f"than {visit.services.public_url}, or over 10 minutes ago; start again"
            )
        return await _continue(visit, await _vouch(visit, attempt), attempt.destination)
    except Refusal as refusal:
        return await _refused(visit, refusal, attempt.destination if attempt else HOME)


@page(_ORGS, public=True)
async def orgs_page(visit: Visit) -> Reply:
    handle, _ = await _chooser(visit)
    orgs = await visit.services.db.read(access.open_orgs, handle)
    return Html("orgs.html", handle=handle, orgs=list(orgs), destination=destination(visit))


@change(_ORGS, orgs_page)
async def choose_org(visit: Visit) -> Reply:
    db, (handle, vouched) = visit.services.db, await _chooser(visit)
    org_id = (await db.read(access.open_orgs, handle)).get(visit.text("org") or "")
    if org_id is None:
        raise Forbidden("none of your groups has access to that org")
    if vouched:
        await db.write_urgent(identities.finish_once, vouched.nonce, _STEP_LIFE)
    earlier = None if vouched else cookies.get_cookie(visit, cookies.SESSION)
    session = await db.write_urgent(_start_session, org_id, handle, earlier)
    response = signed_in(visit, session, destination(visit))
    cookies.drop_cookie(visit, response, cookies.VOUCHED)
    return response


async def _vouch(visit: Visit, attempt: _Attempt) -> str:
    """Returns the handle of the person whom the provider has sent back."""
    db, provider, query = visit.services.db, _provider(visit), visit.request.query
    if query.get("iss", provider.settings.issuer) != provider.settings.issuer:
        raise Unauthorized("this answer is from another issuer than the identity provider")
    if not query.get("code"):
        said = f"{query.get('error', 'no code')[:100]} {query.get('error_description', '')[:300]}"
        raise Unauthorized(f"the identity provider did not sign you in, and said: {said.strip()}")
    # A provider that sees a code twice may withdraw the tokens that it gave for it.
    await db.read(identities.require_unfinished, attempt.nonce)
    tokens = await provider.redeem(_callback(visit), query["code"], attempt.verifier)
    account = await provider.account(tokens, nonce=attempt.nonce)

    def record(tx: Tx) -> None:
        identities.finish_once(tx, attempt.nonce, _STEP_LIFE)
        access.record_sign_in(tx, provider.settings, account, tokens.refresh_token)

    await db.write_urgent(record)
    return account.handle


async def _continue(visit: Visit, handle: str, wanted: str) -> Reply:
    db = visit.services.db
    org_ids = await db.read(_likely_orgs, handle, wanted)
    if len(org_ids) == 1:
        session = await db.write_urgent(_start_session, org_ids[0], handle, None)
        return signed_in(visit, session, wanted)
    vouched = _Vouched(handle, secrets.token_urlsafe(16))
    sealed = sessions.seal_briefly(visit.services, vouched, _VOUCHED_PURPOSE, _STEP_LIFE)
    response = web.Response(status=303, headers={"Location": address(_ORGS, next=wanted)})
    cookies.set_cookie(visit, response, cookies.VOUCHED, sealed, _STEP_LIFE)
    return response


async def _chooser(visit: Visit) -> tuple[str, _Vouched | None]:
    """The handle of someone who has just come from the provider, or is signed in through it."""
    db, sealed = visit.services.db, cookies.get_cookie(visit, cookies.VOUCHED)
    if vouched := sessions.unseal_brief(visit.services, sealed, _VOUCHED_PURPOSE, _Vouched):
        await db.read(identities.require_unfinished, vouched.nonce)
        return vouched.handle, vouched
    key = await db.read(sessions.key_of_session, cookies.get_cookie(visit, cookies.SESSION))
    if not key.signed_in:
        raise Forbidden("a key belongs to one org; to choose another, sign out first")
    return key.name, None


def _likely_orgs(tx: Tx, handle: str, wanted: str) -> list[int]:
    """A link to a call says which org is meant."""
    org_ids = list(access.open_orgs(tx, handle).values())
    link = _ACTION_PAGE.match(wanted)
    sql = "SELECT 1 FROM actions WHERE org_id = ? AND id = ?"
    return [each for each in org_ids if link and tx.one(sql, each, int(link[1]))] or org_ids


def _start_session(tx: Tx, org_id: int, handle: str, earlier: str | None) -> str:
    key = access.enter(tx, org_id, handle)
    if earlier:
        return sessions.move_session(tx, earlier, key)
    return sessions.start_session(tx, key, None)


async def _refused(visit: Visit, refusal: Refusal, wanted: str) -> Reply:
    await visit.admission.turn_away(refusal)
    visit.notice = Notice(str(refusal), "bad")
    return Html("sign_in.html", refusal.status, invited=None, destination=wanted)


def _provider(visit: Visit) -> "Provider":
    if visit.services.provider is None:
        raise NotFound("this server has no identity provider; sign in with a key")
    return visit.services.provider


def _callback(visit: Visit) -> str:
    return visit.services.public_url + _CALLBACK


def _state_purpose(browser: str) -> bytes:
    return b"console state " + browser.encode(errors="replace")
