"""The pages that people use."""

from aiohttp import web

from vigil.server.services import Services


def add_console(app: web.Application, services: Services) -> None:
    pass
