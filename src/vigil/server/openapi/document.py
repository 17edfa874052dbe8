"""The OpenAPI 3.1 description, built from the routes and the types of their handlers."""

import inspect
import re
from collections.abc import Iterable
from importlib.metadata import metadata
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec import NODEFAULT, Raw

from vigil import errors
from vigil.events.shapes import ENVELOPES, PublishedData
from vigil.pages import PageQuery
from vigil.server.replies import ErrorBody
from vigil.server.routing import Route, Text
from vigil.webhooks.formats import FORMATS

Json = dict[str, Any]

_REFUSALS: dict[type[errors.Refusal], str] = {
    errors.NotJson: "The body is not JSON in UTF-8.",
    errors.Unauthorized: "The key is missing, unknown or revoked.",
    errors.Forbidden: "The key may not do this.",
    errors.NotFound: "The key's org has no such thing.",
    errors.TooSlow: "The body took too long to arrive.",
    errors.Conflict: "The present state does not allow it.",
    errors.PreconditionFailed: "The policy in force is not the one that the request expects.",
    errors.TooLarge: "The request is past a size limit.",
    errors.Invalid: "A value was refused; the message names it.",
    errors.TooManyRequests: "The key is past its share of the server. Wait, and try again.",
    errors.Unavailable: "Overloaded, or the database is down or nearly full. Try again.",
}
_REFUSAL_HEADERS: dict[int, Json] = {
    401: {"WWW-Authenticate": {"required": True, "schema": {"type": "string"}}},
    429: {"Retry-After": {"required": True, "schema": {"type": "integer"}}},
    503: {"Retry-After": {"required": True, "schema": {"type": "integer"}}},
}
_PRECONDITIONS = {
    "If-Match": "Change the policy only if it has this digest, as its `ETag` gives it.",
    "If-None-Match": "With `*`, change the policy only if none of this name is in force.",
}
_REQUEST_HEADERS = {
    "POST /events": {
        "Idempotency-Key": "For 24 hours, the same key and body give the first answer and publish "
        "nothing new. Another body gives 409."
    },
    "POST /actions": {
        "Idempotency-Key": "Covers a lost answer: repeats an `allowed: true` for 60 seconds, and "
        "remembers nothing else. Make a new one for each tool call."
    },
    "PUT /policy": _PRECONDITIONS,
    "DELETE /policy": _PRECONDITIONS,
}
_HEADER_LIMITS = {"Idempotency-Key": {"minLength": 1, "maxLength": 255}}
_ETAG = {"description": "The digest, in quotes.", "required": True, "schema": {"type": "string"}}
_KEY = {
    "type": "http",
    "scheme": "bearer",
    "description": "An API key. An operation lists the scopes of which it needs any one. `review` "
    "includes `read`; `admin` includes `read`, `publish`, `review` and `member`; `agent` and "
    "`policy` each stand alone. A `policy` key reaches only the policies and agents that it is "
    "bound to. A `member` reaches only their own agents and keys, and the holds that name them.",
}


class _Schemas:
    """Hands out empty schemas, then fills all at once, so that they share their components."""

    def __init__(self) -> None:
        self._wanted: list[tuple[Any, Json]] = []

    def of(self, kind: Any, **more: object) -> Json:
        self._wanted.append((kind, more))
        return more

    def fill(self) -> Json:
        kinds, blanks = zip(*self._wanted, strict=True)
        schemas, components = msgspec.json.schema_components(
            kinds, ref_template="#/components/schemas/{name}"
        )
        for blank, schema in zip(blanks, schemas, strict=True):
            blank.update(schema)
        return components


def describe(routes: Iterable[Route[..., Any]]) -> Json:
    schemas, package = _Schemas(), metadata("vigil-gate")
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    refusals = {
        refusal.code: {
            "description": description,
            "headers": _REFUSAL_HEADERS.get(refusal.status, {}),
            "content": _content(ErrorBody, schemas),
        }
        for refusal, description in _REFUSALS.items()
    }
    webhooks = {
        envelope.__struct_config__.tag: _webhook(envelope, schemas) for envelope in ENVELOPES
    }
    published_data = schemas.of(PublishedData)
    components = schemas.fill()
    # The handler takes any object, to pass further fields through, and checks these itself.
    components["NewEvent"]["properties"]["data"] = published_data
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "VIGIL",
            "version": package["Version"],
            "description": package["Summary"],
            "license": {"name": "MIT", "identifier": "MIT"},
        },
        "paths": paths,
        "webhooks": webhooks,
        "components": {
            "schemas": components,
            "responses": refusals,
            "securitySchemes": {"key": _KEY},
        },
    }


def _operation(route: Route[..., Any], schemas: _Schemas) -> Json:
    description = inspect.getdoc(route.handler) or ""
    success = {"description": "Success.", "content": _content(route.returns, schemas)}
    if hasattr(route.returns, "etag"):
        success["headers"] = {"ETag": _ETAG}
    responses: Json = {str(route.status): success}
    for refusal in _refusals(route):
        responses[str(refusal.status)] = {"$ref": f"#/components/responses/{refusal.code}"}
    operation = {
        "operationId": route.handler.__name__,
        "tags": [route.handler.__module__.rpartition(".")[2]],
        "summary": " ".join(re.split(r"(?<=\.)\s", description)[0].split()),
        "description": description,
        "security": [{"key": [scope]} for scope in route.scopes],
        "parameters": _parameters(route, schemas),
        "responses": responses,
    }
    if route.body:
        required = not _may_be_empty(route.body)
        operation["requestBody"] = {"required": required, "content": _content(route.body, schemas)}
    return operation


def _refusals(route: Route[..., Any]) -> list[type[errors.Refusal]]:
    looks_up = route.query and not issubclass(route.query, PageQuery)
    possible: dict[type[errors.Refusal], object] = {
        errors.NotJson: route.body,
        errors.Unauthorized: route.scopes,
        errors.Forbidden: route.scopes,
        errors.NotFound: route.path_types or looks_up,
        errors.TooSlow: route.body,
        errors.Conflict: route.method != "GET",
        errors.PreconditionFailed: "If-Match" in _request_headers(route),
        errors.TooLarge: route.body,
        errors.Invalid: route.body or route.query,
        errors.TooManyRequests: route.scopes,
        errors.Unavailable: True,
    }
    return [refusal for refusal, applies in possible.items() if applies]


def _parameters(route: Route[..., Any], schemas: _Schemas) -> list[Json]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schemas.of(kind)}
        for name, kind in route.path_types.items()
    ]
    for field in msgspec.structs.fields(route.query) if route.query else ():
        default = {} if field.default in (None, NODEFAULT) else {"default": field.default}
        schema = schemas.of(_without_none(field.type), **default)
        parameters.append(
            {"name": field.encode_name, "in": "query", "required": field.required, "schema": schema}
        )
    for name, text in _request_headers(route).items():
        schema = {"type": "string", **_HEADER_LIMITS.get(name, {})}
        parameters.append({"name": name, "in": "header", "description": text, "schema": schema})
    return parameters


def _request_headers(route: Route[..., Any]) -> dict[str, str]:
    return _REQUEST_HEADERS.get(f"{route.method} {route.path}", {})


def _content(kind: Any, schemas: _Schemas) -> Json:
    if kind is Text:
        return {"text/plain": {"schema": {"type": "string"}}}
    if kind is bytes:
        document = {"schema": {"type": "object"}}
        return {"application/yaml": document, "application/json": document}
    if get_origin(kind) is Annotated and get_args(kind)[0] is Raw:
        kind = get_args(kind)[1]  # already encoded
    return {"application/json": {"schema": schemas.of(kind)}}


def _webhook(envelope: type[msgspec.Struct], schemas: _Schemas) -> Json:
    name = str(envelope.__struct_config__.tag)
    headers = [
        {"name": header, "in": "header", "required": True, "description": text, "schema": schema}
        for header, text, schema in _headers(name)
    ]
    bodies = [schemas.of(format.body or envelope) for format in FORMATS.values()]
    return {
        "post": {
            "operationId": f"on_{name.replace('.', '_')}",
            "summary": inspect.getdoc(envelope),
            "security": [],
            "parameters": headers,
            "requestBody": {
                "required": True,
                "description": "The envelope, or what the webhook's `format` makes of it.",
                "content": {"application/json": {"schema": {"anyOf": bodies}}},
            },
            "responses": {
                "2XX": {"description": "Delivered."},
                "default": {"description": "A failed attempt. All but a test ping are retried."},
            },
        }
    }


def _headers(event: str) -> list[tuple[str, str, dict[str, str]]]:
    """Returns each header's name, description and schema."""
    return [
        ("X-VIGIL-Event", "The event's name.", {"type": "string", "const": event}),
        (
            "X-VIGIL-Delivery",
            "The envelope's id, the same on every retry.",
            {"type": "string", "format": "uuid"},
        ),
        (
            "X-VIGIL-Signature",
            '`t=<unix seconds>,v1=<hex HMAC-SHA256(secret, "{t}.{body}")>`, with a second `v1` '
            "during a rotation's grace period.",
            {"type": "string", "pattern": "^t=[0-9]+(,v1=[0-9a-f]{64}){1,2}$"},
        ),
    ]


def _may_be_empty(body: Any) -> bool:
    try:
        msgspec.convert({}, body)
    except msgspec.ValidationError:
        return False
    return True


def _without_none(kind: Any) -> Any:
    """A query has no null: the parameter is left out."""
    if get_origin(kind) not in (Union, UnionType):
        return kind
    return Union[tuple(part for part in get_args(kind) if part is not NoneType)]  # noqa: UP007
