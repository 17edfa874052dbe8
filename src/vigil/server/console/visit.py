"""What a console handler is given, what it returns, and how it is declared."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar
from urllib.parse import urlencode

from aiohttp import web
from msgspec import Struct
from multidict import MultiDict

from vigil.jsontext import shape
from vigil.server.routing import Context

Query = TypeVar("Query", bound=Struct)

HOME = "/console"
POLICIES = "/console/policy"
SIGN_IN = "/console/sign-in"
SIGN_OUT = "/console/sign-out"
ID = r"{id:[0-9]{1,18}}"


class Notice(Struct, array_like=True):
    """Said once, at the top of a page."""

    text: str
    tone: Literal["good", "bad"] = "good"
    secret: str | None = None


@dataclass(slots=True)
class Visit(Context):
    """A `Context`, so that a handler can pass it to the API's routes."""

    session: str = ""
    form: MultiDict[str] = field(default_factory=MultiDict)
    notice: Notice | None = None

    @property
    def id(self) -> int:
        return int(self.request.match_info["id"])

    def query(self, kind: type[Query]) -> Query:
        """Leaves out blank fields, and those that chat and mail programs add to links."""
        given = self.request.query
        wanted = {name: given[name] for name in kind.__struct_fields__ if given.get(name)}
        return shape(wanted, kind, from_text=True)

    def text(self, name: str) -> str | None:
        return self.form.get(name, "").replace("\r\n", "\n").strip() or None

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in (self.text(name) or "").split("\n") if line.strip()]


class Html:
    def __init__(self, template: str, status: int | None = None, /, **values: Any) -> None:
        self.template = template
        self.status = status
        self.values = values


@dataclass
class Redirect:
    location: str
    notice: Notice | None = None


Reply = Html | Redirect | web.Response
Handler = Callable[[Visit], Awaitable[Reply]]


@dataclass(eq=False)
class View:
    method: str
    path: str
    handler: Handler
    public: bool = False
    form_page: "View | None" = None  # shown again, with what was typed, when the change is refused


def page(path: str, *, public: bool = False) -> Callable[[Handler], View]:
    return lambda handler: View("GET", path, handler, public)


def change(path: str, form_page: View) -> Callable[[Handler], View]:
    return lambda handler: View("POST", path, handler, form_page.public, form_page)


def address(path: str, query: Mapping[str, str] | None = None, /, **changes: object) -> str:
    given = {name: value for name, value in {**(query or {}), **changes}.items() if value}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path
