"""Declares routes. A handler's annotations say what it takes and gives.

After `ctx`, a handler may take `body`, `query` and its path's parameters. A body of the type
`Annotated[bytes, X]` is described as X, and the handler parses it. A `Route` can also be called
like its handler, as the console does, and then checks the same scopes.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import UnionType
from typing import (
    Annotated,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

from aiohttp import web

from vigil.orgs.keys import Key
from vigil.orgs.scopes import Scope
from vigil.server.door.admission import Admission
from vigil.server.services import Services

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(slots=True)
class Context:
    services: Services
    key: Key
    request: web.Request
    admission: Admission


@dataclass(frozen=True)
class Text:
    """A reply that is not JSON."""

    text: str
    content_type: str = "text/plain"


@dataclass(eq=False)
class Route(Generic[P, T]):
    method: str
    path: str
    scopes: tuple[Scope, ...]  # Any one of these is enough. With none, no key is needed.
    status: int
    rechecks_key: bool  # Its commit notices a revoked key, so a cached key may be used.
    urgent: bool  # It can stop an agent, so the key's share does not apply.
    handler: Callable[Concatenate[Context, P], Awaitable[T]]

    def __post_init__(self) -> None:
        hints = get_type_hints(self.handler, include_extras=True)
        self.returns: Any = hints.pop("return")
        self.body: Any = hints.pop("body", None)
        self.takes_bytes = self.body is bytes
        if get_origin(self.body) is Annotated:
            self.takes_bytes, self.body = True, get_args(self.body)[1]
        # `X | list[X]` is split here, since msgspec would analyse the union on every request.
        union = isinstance(self.body, UnionType)
        self.body_forms = get_args(self.body) if union else (self.body, self.body)
        self.query: Any = hints.pop("query", None)
        self.path_types = {name: kind for name, kind in hints.items() if name != "ctx"}

    def __call__(self, ctx: Context, /, *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
        if self.scopes:
            ctx.key.require(*self.scopes)
        return self.handler(ctx, *args, **kwargs)


def route(
    method: str,
    path: str,
    *scopes: Scope,
    status: int = 200,
    rechecks_key: bool = False,
    urgent: bool = False,
) -> Callable[[Callable[Concatenate[Context, P], Awaitable[T]]], Route[P, T]]:
    return lambda handler: Route(method, path, scopes, status, rechecks_key, urgent, handler)
