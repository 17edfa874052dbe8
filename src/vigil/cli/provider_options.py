"""The options of `vigil serve` that set up single sign-on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vigil.cli.options import SecretSetting, setting
from vigil.errors import Invalid
from vigil.secret_settings import read_text
from vigil.times import SECOND, parse_duration

if TYPE_CHECKING:
    from vigil.server.sso.settings import ProviderSettings

_OPTIONS = [
    setting("--oidc-issuer", "The OpenID provider that people sign in with.", metavar="URL"),
    setting("--oidc-client-id", "VIGIL's client id at that provider.", metavar="ID"),
    setting("--oidc-client-secret", "That client's secret.", SecretSetting, metavar="SECRET"),
    setting("--oidc-ca", "A private CA to trust for the provider, as PEM.", metavar="PATH"),
    setting("--oidc-proxy", "Reach it through this HTTP proxy.", SecretSetting, metavar="URL"),
    setting("--oidc-handle-claim", "The claim that names a person.", default="email"),
    setting("--oidc-groups-claim", "The claim that lists their groups.", default="groups"),
    setting("--oidc-scopes", "What to ask the provider for, in place of the usual scopes."),
    setting("--oidc-prompt", "The `prompt` to send it, in place of consent."),
    setting("--oidc-check-every", "How often to ask it about each person.", default="1m"),
    setting("--oidc-trust-for", "How long its last answer counts.", default="15m"),
]


def provider_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def provider_settings(given: dict[str, Any]) -> "ProviderSettings | None":
    """`given` has the options' values, under their names without `oidc_`."""
    from vigil.server.sso.settings import ProviderSettings, is_protected

    issuer = given["issuer"]
    if not issuer:
        if given["client_id"] or given["client_secret"]:
            raise Invalid("--oidc-issuer: give it too, or leave out the client's id and secret")
        return None
    if not is_protected(issuer) or "?" in issuer or "#" in issuer or "/.well-known/" in issuer:
        raise Invalid(
            "--oidc-issuer: give the provider's issuer, like https://id.example.com; "
            "only one on this machine may use http"
        )
    if not given["client_id"]:
        raise Invalid("--oidc-client-id: give the id that VIGIL has at the provider")
    check_every = parse_duration(given["check_every"], "--oidc-check-every")
    trust_for = parse_duration(given["trust_for"], "--oidc-trust-for")
    if trust_for < 2 * max(check_every, 2 * SECOND):
        raise Invalid(
            "--oidc-trust-for: it must be at least 4s and twice --oidc-check-every, "
            "or access would lapse between two checks"
        )
    parsed: dict[str, Any] = {
        "ca": given["ca"] and _certificates(given["ca"]),
        "scopes": given["scopes"] and tuple(given["scopes"].replace(",", " ").split()),
        "check_every": check_every,
        "trust_for": trust_for,
    }
    return ProviderSettings(**given | parsed)


def _certificates(path: str) -> str:
    import ssl

    try:
        # A bundle's comments can have any letters, and Python takes only ASCII.
        pem = read_text(path.removeprefix("file:")).encode("ascii", "ignore").decode()
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except Invalid as refusal:
        raise Invalid(f"--oidc-ca: {refusal}") from None
    except (ssl.SSLError, ValueError):
        raise Invalid(f"--oidc-ca: {path} has no certificate in the PEM format") from None
    return pem
