"""HTTP requests to the identity provider, with a limit on their time and size."""

import ssl
from typing import Any

import aiohttp
import msgspec

from vigil.errors import Unavailable
from vigil.server.sso.settings import ProviderSettings, is_protected

REQUEST_SECONDS = 10

_LARGEST_REPLY = 2**20


class ProviderFault(Unavailable):
    """The provider did not say yes or no."""

    def __init__(self, detail: object) -> None:
        super().__init__(
            "the identity provider is not answering as it should, and the server's log says how; "
            "try again later, or sign in with a key",
            detail,
        )
        self.cause = f"the identity provider failed: {detail}"


class Transport:
    def __init__(self, settings: ProviderSettings) -> None:
        self._proxy = settings.proxy
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=settings.ca)),
            timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Accept": "application/json"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def get(self, url: str, headers: dict[str, str] | None = None) -> dict[str, Any]:
        status, body = await self.send("GET", url, headers or {})
        if status != 200:
            raise ProviderFault(f"{url} answered {status}")
        return body

    async def send(
        self, method: str, url: str, headers: dict[str, str], form: str | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Follows no redirect, which could carry a secret elsewhere."""
        if not is_protected(url):
            raise ProviderFault(f"{url} does not start with https")
        body = bytearray()
        try:
            async with self._session.request(
                method, url, headers=headers, data=form, proxy=self._proxy, allow_redirects=False
            ) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _LARGEST_REPLY:
                        raise ProviderFault(f"{url} sent over {_LARGEST_REPLY >> 20} MiB")
        except TimeoutError:
            raise ProviderFault(f"{url} took over {REQUEST_SECONDS} s") from None
        except aiohttp.ClientConnectorError as error:
            raise ProviderFault(f"{url}: {error}") from None
        except (aiohttp.ClientError, ValueError) as error:
            # The error's own text can quote a reply, or the proxy's password.
            raise ProviderFault(f"{url}: {type(error).__name__}") from None
        try:
            return response.status, msgspec.json.decode(body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError):
            raise ProviderFault(f"{url} answered {response.status}, with no JSON object") from None
