"""The OpenID Connect client: discovery, the code flow with PKCE, and refreshing."""

import asyncio
from typing import Any, TypeVar

import msgspec
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from vigil.errors import Unauthorized
from vigil.orgs.identities import Account
from vigil.server.sso import claims
from vigil.server.sso.documents import Document
from vigil.server.sso.settings import ProviderSettings, is_protected
from vigil.server.sso.transport import REQUEST_SECONDS, ProviderFault, Transport
from vigil.times import Clock

T = TypeVar("T")

_USUAL_SCOPES = ("email", "profile", "groups", "offline_access")
# The standard's answer is `invalid_grant`, but Dex sends `invalid_request`.
_REFUSALS = ("invalid_grant", "invalid_request", "access_denied")
# Anyone can send a made-up code, and each costs the provider a request.
_CODES_AT_ONCE = 4


class Metadata(msgspec.Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    scopes_supported: list[str] = msgspec.field(default_factory=lambda: ["email", "profile"])
    token_endpoint_auth_methods_supported: list[str] = []


class Tokens(msgspec.Struct):
    access_token: str
    id_token: str | None = None
    refresh_token: str | None = None


class Provider:
    """Nothing is fetched until it is needed, so a server starts while its provider is down."""

    def __init__(self, settings: ProviderSettings, clock: Clock) -> None:
        self.settings = settings
        self._clock = clock
        self._transport = Transport(settings)
        self._metadata = Document(self._fetch_metadata, clock)
        self._keys = Document(self._fetch_keys, clock)
        self._codes = asyncio.Semaphore(_CODES_AT_ONCE)

    async def close(self) -> None:
        await self._transport.close()

    async def authorization_url(self, callback: str, state: str, nonce: str, verifier: str) -> str:
        metadata, settings = await self._metadata.get(), self.settings
        listed = [scope for scope in _USUAL_SCOPES if scope in metadata.scopes_supported]
        scopes = list(dict.fromkeys(["openid", *(settings.scopes or listed)]))
        return prepare_grant_uri(
            metadata.authorization_endpoint,
            settings.client_id,
            "code",
            callback,
            scopes,
            state,
            nonce=nonce,
            code_challenge=create_s256_code_challenge(verifier),
            code_challenge_method="S256",
            # The standard has a provider ignore `offline_access` unless consent is asked for.
            prompt=settings.prompt or ("consent" if "offline_access" in scopes else None),
        )

    async def redeem(self, callback: str, code: str, verifier: str) -> Tokens:
        form = prepare_token_request(
            "authorization_code", redirect_uri=callback, code=code, code_verifier=verifier
        )
        try:
            async with asyncio.timeout(2 * REQUEST_SECONDS), self._codes:
                tokens = await self._request_tokens(form)
        except TimeoutError:
            raise ProviderFault("too many sign-ins are waiting for it") from None
        if tokens is None:
            raise Unauthorized(
                "the identity provider refused this code, which has expired or was already used; "
                "start again"
            )
        if tokens.id_token is None:
            raise claims.BadToken("it is not an ID token")
        return tokens

    async def refresh(self, refresh_token: str) -> Tokens | None:
        """None means that the provider no longer honours the token."""
        form = prepare_token_request("refresh_token", refresh_token=refresh_token)
        return await self._request_tokens(form)

    async def account(
        self, tokens: Tokens, *, nonce: str | None = None, subject: str | None = None
    ) -> Account:
        """A sign-in's tokens must have its `nonce`, and a refresh's must be for its `subject`."""
        found = await self._token_claims(tokens, nonce)
        subject = subject or found.get("sub")
        if found.get("sub", subject) != subject:
            raise claims.BadToken("it is about someone else")
        endpoint = (await self._metadata.get()).userinfo_endpoint
        if endpoint and not claims.is_complete(found, self.settings):
            bearer = {"Authorization": f"Bearer {tokens.access_token}"}
            userinfo = await self._transport.get(endpoint, bearer)
            if userinfo.get("sub") != subject:
                raise claims.BadToken("its user info is about someone else")
            found = claims.merged(found, userinfo)
        if not found:
            raise ProviderFault("it sent no ID token, and has no userinfo endpoint")
        return claims.account_of(found, self.settings)

    async def _token_claims(self, tokens: Tokens, nonce: str | None) -> claims.Claims:
        if tokens.id_token is None:
            return {}
        try:
            token = claims.signed_token(tokens.id_token, await self._keys.get())
        except claims.UnknownSigner:
            token = claims.signed_token(tokens.id_token, await self._keys.get(anew=True))
        now = self._clock.now()
        return claims.checked_claims(token, self.settings, nonce, tokens.access_token, now)

    async def _request_tokens(self, form: str) -> Tokens | None:
        metadata = await self._metadata.get()
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        url, _, form = self._client_auth(metadata).prepare(
            "POST", metadata.token_endpoint, headers, form
        )
        status, body = await self._transport.send("POST", url, headers, form)
        if status == 200:
            return _shaped(body, Tokens, url)
        if status in (400, 401, 403) and body.get("error") in _REFUSALS:
            return None
        raise ProviderFault(f"{url} answered {status} {str(body.get('error', ''))[:100]}")

    def _client_auth(self, metadata: Metadata) -> ClientAuth:
        offered, secret = (
            metadata.token_endpoint_auth_methods_supported,
            self.settings.client_secret,
        )
        only_post = "client_secret_post" in offered and "client_secret_basic" not in offered
        method = "client_secret_post" if only_post else "client_secret_basic"
        return ClientAuth(self.settings.client_id, secret, method if secret else "none")

    async def _fetch_metadata(self) -> Metadata:
        url = f"{self.settings.issuer.removesuffix('/')}/.well-known/openid-configuration"
        metadata = _shaped(await self._transport.get(url), Metadata, url)
        if metadata.issuer != self.settings.issuer:
            raise ProviderFault(f"--oidc-issuer must be exactly its own, {metadata.issuer[:200]!r}")
        if not is_protected(metadata.authorization_endpoint):
            raise ProviderFault("its authorization_endpoint does not start with https")
        return metadata

    async def _fetch_keys(self) -> KeySet:
        url = (await self._metadata.get()).jwks_uri
        published: Any = await self._transport.get(url)
        try:
            return KeySet.import_key_set(published)
        except (JoseError, KeyError, TypeError, ValueError):
            raise ProviderFault(f"{url} has no set of keys") from None


def _shaped(body: dict[str, Any], kind: type[T], url: str) -> T:
    try:
        return msgspec.convert(body, kind)
    except msgspec.ValidationError as error:
        raise ProviderFault(f"{url}: {error}") from None
