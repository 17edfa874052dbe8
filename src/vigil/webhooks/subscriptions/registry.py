"""Registers, changes, rotates and deactivates webhooks."""

import secrets
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from vigil.db.tx import Tx
from vigil.errors import Conflict, Invalid
from vigil.fields import Note
from vigil.ledger.store import Head
from vigil.orgs.keys import Key, lock_as
from vigil.times import HOUR, format_time, parse_duration
from vigil.webhooks.addresses import Network
from vigil.webhooks.formats import FORMATS, FormatName
from vigil.webhooks.subscriptions.request_template import own_headers
from vigil.webhooks.subscriptions.settings import (
    UNREADABLE,
    Concurrency,
    Events,
    Globs,
    Headers,
    Tls,
    Token,
    Url,
    WebhookSettings,
    checked_headers,
    checked_tls,
    checked_token,
    seal_settings,
    unseal_settings,
)
from vigil.webhooks.subscriptions.urls import checked_url, has_secret_path, receiver_of, request_url
from vigil.webhooks.subscriptions.views import WebhookView, get_webhook
from vigil.webhooks.subscriptions.webhook import ActiveWebhooks, ClaimsOutdated, Webhook

MAX_ACTIVE = 1000
LONGEST_GRACE = 12 * HOUR


class NewWebhook(Struct, forbid_unknown_fields=True):
    url: Url
    events: Events
    format: FormatName = "json"
    description: Note | None = None
    token: Token | None = None
    headers: Headers | None = None
    tls: Tls | None = None
    agents: Globs | None = None
    rules: Globs | None = None
    max_concurrency: Concurrency = 64


class WebhookChange(Struct, forbid_unknown_fields=True):
    """A field that is given is replaced whole, and null clears it."""

    url: Url | UnsetType = UNSET
    events: Events | UnsetType = UNSET
    format: FormatName | UnsetType = UNSET
    description: Note | UnsetType | None = UNSET
    token: Token | UnsetType | None = UNSET
    headers: Headers | UnsetType | None = UNSET
    tls: Tls | UnsetType | None = UNSET
    agents: Globs | UnsetType | None = UNSET
    rules: Globs | UnsetType | None = UNSET
    max_concurrency: Concurrency | UnsetType = UNSET
    active: bool | UnsetType = UNSET


class Rotation(Struct, forbid_unknown_fields=True):
    grace: str | None = None


class CreatedWebhook(WebhookView):
    secret: str


def create_webhook(tx: Tx, key: Key, new: NewWebhook, allowed: Sequence[Network]) -> CreatedWebhook:
    settings = _checked_together(
        WebhookSettings(**_checked(asdict(new), allowed), secret=_new_secret())
    )
    head = lock_as(tx, key)
    _check_room(tx, key.org_id)
    webhook_id = head.next_object_id()
    tx.run(
        "INSERT INTO webhooks (id, org_id, active, revision, config, created_at) "
        "VALUES (?, ?, true, 1, ?, ?)",
        webhook_id,
        key.org_id,
        seal_settings(tx, settings),
        tx.now,
    )
    tx.run("INSERT INTO webhook_health (webhook_id) VALUES (?)", webhook_id)
    entry = {"by": key.name, "webhook_id": webhook_id, **_public_fields(settings)}
    head.record_change("webhook.created", entry)
    return CreatedWebhook(**asdict(get_webhook(tx, key.org_id, webhook_id)), secret=settings.secret)


def change_webhook(
    tx: Tx, key: Key, webhook_id: int, change: WebhookChange, allowed: Sequence[Network]
) -> WebhookView:
    head = lock_as(tx, key)
    before, old = _load(head, webhook_id)
    given = {name: value for name, value in asdict(change).items() if value is not UNSET}
    active = given.pop("active", before.active)
    if given or active:
        _check_readable(webhook_id, old)
    new = _changed_settings(old, _checked(given, allowed)) if given else old
    if changed := [name for name in given if getattr(new, name) != getattr(old, name)]:
        fields = {"changed": changed, **_public_fields(new)}
        _save(head, key, webhook_id, new, before.active, "webhook.changed", fields)
    if active and not before.active:
        if before.pending:
            raise Conflict(f"webhook {webhook_id}'s backlog is still being cancelled; try again")
        _check_room(tx, key.org_id)
        tx.run("UPDATE webhook_health SET failing_since = NULL WHERE webhook_id = ?", webhook_id)
        _save(head, key, webhook_id, new, True, "webhook.activated", {})
    if before.active and not active:
        _save(head, key, webhook_id, new, False, "webhook.deactivated", {})
    return get_webhook(tx, key.org_id, webhook_id)


def rotate_secret(tx: Tx, key: Key, webhook_id: int, rotation: Rotation) -> CreatedWebhook:
    head = lock_as(tx, key)
    before, old = _load(head, webhook_id)
    _check_readable(webhook_id, old)
    new = replace(old, secret=_new_secret(), old_secret=None, grace_until=0)
    if rotation.grace is not None:
        grace = parse_duration(rotation.grace, "grace")
        if grace > LONGEST_GRACE:
            raise Invalid("grace: give at most 12h")
        if before.grace_until:
            raise Conflict(
                f"the last rotation's grace period runs until {before.grace_until}; "
                "wait, or rotate without `grace`, which ends both earlier secrets now"
            )
        new.old_secret, new.grace_until = old.secret, tx.now + grace
    fields = {"grace_until": format_time(new.grace_until) if new.old_secret else None}
    _save(head, key, webhook_id, new, before.active, "webhook.rotated", fields)
    return CreatedWebhook(**asdict(get_webhook(tx, key.org_id, webhook_id)), secret=new.secret)


def active_webhook(head: Head, webhook_id: int) -> Webhook:
    webhook = head.cached(ActiveWebhooks).by_id.get(webhook_id)
    if webhook is None:
        get_webhook(head.tx, head.org_id, webhook_id)
        raise Conflict(f"webhook {webhook_id} is inactive; set `active` to true first")
    return webhook


def _load(head: Head, webhook_id: int) -> tuple[WebhookView, WebhookSettings]:
    view = get_webhook(head.tx, head.org_id, webhook_id)
    sealed = head.tx.value("SELECT config FROM webhooks WHERE id = ?", webhook_id)
    return view, unseal_settings(head.tx, sealed)


def _check_readable(webhook_id: int, settings: WebhookSettings) -> None:
    if settings is UNREADABLE:
        raise Conflict(
            f"webhook {webhook_id}'s stored settings cannot be read; "
            "deactivate it, and register it again"
        )


def _save(
    head: Head,
    key: Key,
    webhook_id: int,
    settings: WebhookSettings,
    active: bool,
    kind: str,
    fields: dict[str, Any],
) -> None:
    head.tx.run(
        "UPDATE webhooks SET config = coalesce(?, config), active = ?, revision = revision + 1 "
        "WHERE id = ?",
        None if settings is UNREADABLE else seal_settings(head.tx, settings),
        active,
        webhook_id,
    )
    head.record_change(kind, {"by": key.name, "webhook_id": webhook_id, **fields})
    head.tx.notify(ClaimsOutdated(webhook_id))


def _checked(given: dict[str, Any], allowed: Sequence[Network]) -> dict[str, Any]:
    checks: dict[str, Any] = {
        "url": lambda url: checked_url(url, allowed),
        "events": lambda names: list(dict.fromkeys(names)),
        "token": checked_token,
        "headers": lambda headers: checked_headers(headers) or None,
        "tls": checked_tls,
        "agents": lambda globs: globs or None,
        "rules": lambda globs: globs or None,
    }
    return {
        name: checks[name](value) if name in checks and value is not None else value
        for name, value in given.items()
    }


def _changed_settings(old: WebhookSettings, given: dict[str, Any]) -> WebhookSettings:
    new = replace(old, **given)
    if new.url != old.url:
        new.secret_path = False
        if _origin(new.url) != _origin(old.url):
            for name in ("token", "headers"):
                if getattr(old, name) and name not in given:
                    raise Invalid(
                        f"{name}: the URL has a new origin; give `{name}` again, or null to drop it"
                    )
    return _checked_together(new)


def _checked_together(settings: WebhookSettings) -> WebhookSettings:
    """Makes the checks that involve more than one field."""
    own_headers(settings)
    settings.secret_path |= has_secret_path(settings.url, FORMATS[settings.format])
    return settings


def _origin(text: str) -> tuple[str, str | None, int | None]:
    url = request_url(text)
    return url.scheme, url.raw_host, url.port


def _public_fields(settings: WebhookSettings) -> dict[str, Any]:
    return {
        "receiver": receiver_of(settings.url),
        "events": settings.events,
        "format": settings.format,
        "agents": settings.agents,
        "rules": settings.rules,
    }


def _check_room(tx: Tx, org_id: int) -> None:
    if tx.value("SELECT count(*) FROM webhooks WHERE org_id = ? AND active", org_id) >= MAX_ACTIVE:
        raise Conflict(f"an org has at most {MAX_ACTIVE:,} active webhooks; deactivate one")


def _new_secret() -> str:
    return f"whsec_{secrets.token_urlsafe(32)}"
