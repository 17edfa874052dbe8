"""The pages that people use. They may import `routes`, whose scopes and rules then hold."""

from functools import partial

from aiohttp import web

from vigil.errors import NotFound
from vigil.server.console import views
from vigil.server.console.serving import serve
from vigil.server.console.sessions import sign_in_link
from vigil.server.console.visit import HOME, Redirect, Reply, View, Visit
from vigil.server.discovery import declared_in
from vigil.server.services import Services

__all__ = ["add_console", "console_views", "sign_in_link"]


def console_views() -> list[View]:
    return declared_in(views.__name__, View)


def add_console(app: web.Application, services: Services) -> None:
    fallbacks = [
        View("GET", "/", _go_home, public=True),
        View("*", HOME + r"/{rest:[\s\S]*}", _no_such_page, public=True),
    ]
    for view in [*console_views(), *fallbacks]:
        handler = partial(serve, view, services)
        app.router.add_route(view.method, view.path, handler, name=view.handler.__name__)


async def _go_home(visit: Visit) -> Reply:
    return Redirect(HOME)


async def _no_such_page(visit: Visit) -> Reply:
    if visit.request.path == f"{HOME}/":
        return Redirect(HOME)
    raise NotFound("the console has no such page")
