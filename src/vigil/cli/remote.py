"""The API for commands that show or send users' JSON: no number is rounded on the way."""

from decimal import Decimal
from json import loads
from typing import Any, NoReturn

from vigil.client.api import Api
from vigil.client.errors import ApiError


class _Object(dict[str, Any]):
    def __missing__(self, field: str) -> NoReturn:
        raise ApiError(f"the answer has no `{field}`. Check VIGIL_URL, and the server's version")


class Remote(Api):
    def json(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        from vigil.jsontext import encode

        payload = body if body is None or isinstance(body, bytes) else encode(body)
        reply = self.request(method, path, payload, **options)
        try:
            answer = loads(reply, parse_float=Decimal, object_hook=_Object)
        except ValueError:
            answer = None
        if not isinstance(answer, dict | list if method == "POST" else dict):
            raise ApiError(f"{self.url} did not answer as VIGIL does. Check VIGIL_URL")
        return answer


def given(**fields: object) -> dict[str, object]:
    """The fields whose options were used."""
    return {name: value for name, value in fields.items() if value not in (None, (), [], {})}
