"""The API, in one module for each resource. Routes may import `routing` and `services`."""

from typing import Any

from vigil.server.discovery import declared_in
from vigil.server.routing import Route


def api_routes() -> list[Route[..., Any]]:
    return declared_in(__name__, Route)
