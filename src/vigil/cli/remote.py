"""The API for commands that show or send users' JSON: no number is rounded on the way."""

from decimal import Decimal
from json import loads
from typing import Any

from vigil.client.api import Api
from vigil.client.errors import ApiError


class Remote(Api):
    def json(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        from vigil.jsontext import encode

        payload = body if body is None or isinstance(body, bytes) else encode(body)
        reply = self.request(method, path, payload, **options)
        try:
            return loads(reply, parse_float=Decimal)
        except ValueError:
            raise ApiError(f"{self.url} did not answer with JSON. Check VIGIL_URL") from None


def given(**fields: object) -> dict[str, object]:
    """The fields whose options were used."""
    return {name: value for name, value in fields.items() if value not in (None, (), [], {})}
