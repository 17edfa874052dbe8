"""The console's cookies."""

from aiohttp import web

from vigil.server.console.sessions import seal_briefly, unseal_brief
from vigil.server.console.visit import HOME, Notice, Visit
from vigil.times import MINUTE, SECOND

SESSION = "vigil_session"
NOTICE = "vigil_notice"  # on its way to the next page
BROWSER = "vigil_browser"  # ties the identity provider's answer to the browser that asked
VOUCHED = "vigil_vouched"  # who is choosing an org

_NOTICE_CHARACTERS = 600  # a cookie holds 4 KiB


def get_cookie(visit: Visit, name: str) -> str:
    return visit.request.cookies.get(_full_name(visit, name), "")


def set_cookie(visit: Visit, response: web.Response, name: str, value: str, life: int) -> None:
    # With Strict, a reviewer who follows a link from a chat message would not be signed in.
    response.set_cookie(
        _full_name(visit, name),
        value,
        max_age=life // SECOND,
        path="/" if _secure(visit) else HOME,
        secure=_secure(visit),
        httponly=True,
        samesite="Lax",
    )


def drop_cookie(visit: Visit, response: web.Response, name: str) -> None:
    set_cookie(visit, response, name, "", 0)


def send_notice(visit: Visit, response: web.Response, notice: Notice) -> None:
    if len(notice.text) > _NOTICE_CHARACTERS:
        notice.text = f"{notice.text[:_NOTICE_CHARACTERS]}…"
    sealed = seal_briefly(visit.services, notice, _purpose(visit), MINUTE)
    set_cookie(visit, response, NOTICE, sealed, MINUTE)


def received_notice(visit: Visit) -> Notice | None:
    return unseal_brief(visit.services, get_cookie(visit, NOTICE), _purpose(visit), Notice)


def _purpose(visit: Visit) -> bytes:
    return b"console notice " + visit.session.encode()


def _secure(visit: Visit) -> bool:
    return visit.services.public_url.lower().startswith("https:")


def _full_name(visit: Visit, name: str) -> str:
    # The prefix stops a neighbouring subdomain from planting a cookie of this name.
    return f"__Host-{name}" if _secure(visit) else name
