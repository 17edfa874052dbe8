"""Checks an ID token, and reads a handle and groups from the provider's claims."""

from typing import Any

from authlib.oidc.core import CodeIDToken
from joserfc import errors, jws, jwt
from joserfc.jwk import KeySet

from vigil.errors import Forbidden, Invalid, Unauthorized
from vigil.fields import Name
from vigil.jsontext import shape
from vigil.orgs.identities import Account, why_not_a_handle
from vigil.server.sso.settings import ProviderSettings
from vigil.times import SECOND

Claims = dict[str, Any]

# Only public-key signatures. With HS256, anyone who has the published key could sign.
_ALGORITHMS = [
    *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "Ed25519",
    "EdDSA",
]
_CLOCK_SKEW_SECONDS = 60
_MOST_GROUPS = 1000
_BAD_CLAIMS = {
    "iss": "it is from another issuer",
    "aud": "its audience is another client",
    "azp": "its audience is another client",
    "nonce": "its nonce is not this sign-in's",
    "exp": "it has expired, or this server's clock is wrong",
    "iat": "it is dated in the future, or this server's clock is wrong",
}


class BadToken(Unauthorized):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the identity provider's token was refused: {reason}")


class UnknownSigner(BadToken):
    """The provider may have a newer key."""


def signed_token(text: str, keys: KeySet) -> jwt.Token:
    registry = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
    try:
        return jwt.decode(text, keys, registry=registry)
    except (errors.BadSignatureError, errors.InvalidKeyIdError, errors.KeyParameterError):
        raise UnknownSigner("its signature is not the provider's") from None
    except errors.UnsupportedAlgorithmError:
        raise BadToken("it has no signature by one of the provider's public keys") from None
    except (errors.JoseError, ValueError, TypeError):
        raise BadToken("it is not a signed JWT") from None


def checked_claims(
    token: jwt.Token, settings: ProviderSettings, nonce: str | None, access_token: str, now: int
) -> Claims:
    if not isinstance(token.claims, dict):
        raise BadToken("it has no claims")
    claims = CodeIDToken(
        token.claims,
        token.header,
        options={"iss": {"essential": True, "value": settings.issuer}, "exp": {"essential": True}},
        params={"client_id": settings.client_id, "nonce": nonce, "access_token": access_token},
    )
    try:
        claims.validate(now // SECOND, _CLOCK_SKEW_SECONDS)
    except errors.ClaimError as error:
        reason = _BAD_CLAIMS.get(error.claim, f"its claim {error.claim!r} is missing or wrong")
        raise BadToken(reason) from None
    return claims


def is_complete(claims: Claims, settings: ProviderSettings) -> bool:
    wanted = {settings.handle_claim, settings.groups_claim}
    if settings.handle_claim == "email":
        wanted.add("email_verified")
    return wanted <= claims.keys()


def merged(from_token: Claims, from_userinfo: Claims) -> Claims:
    """`email_verified` counts only for the address that it came with."""
    claims = from_token | from_userinfo
    if from_userinfo.get("email", from_token.get("email")) != from_token.get("email"):
        claims["email_verified"] = from_userinfo.get("email_verified")
    return claims


def account_of(claims: Claims, settings: ProviderSettings) -> Account:
    handle = _name(claims.get(settings.handle_claim), settings.handle_claim)
    # Some providers send this claim as text.
    if settings.handle_claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise Forbidden(
            f"the identity provider does not say that {handle!r} is verified as your address; "
            "verify it there, and sign in again"
        )
    if why := why_not_a_handle(handle):
        raise Forbidden(f"your handle, {handle!r}, cannot be a person's name in VIGIL: {why}")
    given = claims.get(settings.groups_claim) or []
    groups = given if isinstance(given, list) else [given]
    if len(groups) > _MOST_GROUPS:
        raise Forbidden(f"the identity provider names over {_MOST_GROUPS:,} groups for you")
    names = {_name(group, settings.groups_claim) for group in groups}
    return Account(settings.issuer, _name(claims.get("sub"), "sub"), handle, tuple(sorted(names)))


def _name(value: object, claim: str) -> str:
    try:
        name: str = shape(value, Name)
        name.encode()
    except (Invalid, UnicodeError):
        raise Forbidden(
            f"the identity provider's claim {claim!r} is missing, or is not one line of text with "
            "up to 256 characters"
        ) from None
    return name
