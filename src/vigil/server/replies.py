"""Turns results and errors into responses."""

import logging

from aiohttp import web
from msgspec import Struct

from vigil.errors import Refusal, TooManyRequests
from vigil.jsontext import encode
from vigil.server.routing import Text

log = logging.getLogger("vigil.api")

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_JSON_HEADERS = {"Content-Type": "application/json", **_HEADERS}
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Problem(Struct):
    code: str
    message: str


class ErrorBody(Struct):
    error: Problem


def reply(result: object, status: int) -> web.Response:
    if isinstance(result, Text):
        return web.Response(
            status=status, text=result.text, content_type=result.content_type, headers=_HEADERS
        )
    response = web.Response(status=status, body=encode(result), headers=_JSON_HEADERS)
    if etag := getattr(result, "etag", None):
        response.headers["ETag"] = etag
    return response


def error_reply(status: int, code: str, message: str) -> web.Response:
    # A message may quote input that is not valid Unicode.
    response = reply(ErrorBody(Problem(code, message.encode(errors="replace").decode())), status)
    response.headers.update(_ERROR_HEADERS.get(status, {}))
    return response


def refusal_reply(refusal: Refusal) -> web.Response:
    response = error_reply(refusal.status, refusal.code, str(refusal))
    if isinstance(refusal, TooManyRequests):
        response.headers["Retry-After"] = str(refusal.retry_after)
    return response


def fault_reply(route: str) -> web.Response:
    """For an `except` block."""
    log.exception("%s failed", route)
    return error_reply(500, "internal", "VIGIL failed; the server's log has the cause")
