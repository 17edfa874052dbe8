"""Loads active webhooks as the sending side needs them, unsealed and ready to use."""

import fnmatch
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from weakref import WeakValueDictionary

import msgspec

from vigil.db.sealing import Sealer
from vigil.db.tx import Tx
from vigil.events.names import AWAITING_EVENTS, ENDING_EVENTS
from vigil.events.shapes import Event
from vigil.orgs.orgs import org_slug
from vigil.webhooks.formats import FORMATS
from vigil.webhooks.formats.base import Message
from vigil.webhooks.subscriptions.request_template import RequestTemplate
from vigil.webhooks.subscriptions.settings import UNREADABLE, WebhookSettings, unseal_settings

log = logging.getLogger("vigil.webhooks")


class Webhook:
    def __init__(
        self, webhook_id: int, org_id: int, org: str, revision: int, settings: WebhookSettings
    ) -> None:
        self.id = webhook_id
        self.org_id = org_id
        self.org = org
        self.revision = revision
        self.settings = settings
        self.format = FORMATS[settings.format]
        self.events: set[str] = set(settings.events)
        if self.format.opens_incidents and self.events & AWAITING_EVENTS:
            self.events |= ENDING_EVENTS  # Only these close a hold's incident.
        self._agents, self._rules = _pattern(settings.agents), _pattern(settings.rules)

    @cached_property
    def template(self) -> RequestTemplate:
        return RequestTemplate(self.settings)

    def render(self, delivery_id: str, event: Event, public_url: str) -> bytes:
        message = Message(delivery_id, event, self.org, self.settings.token, public_url)
        return self.format.render(message)

    def follows(self, agent_id: str | None, rules: Sequence[str]) -> bool:
        """An event that concerns no agent passes both filters."""
        return agent_id is None or (
            (self._agents is None or bool(self._agents.match(agent_id)))
            and (self._rules is None or any(map(self._rules.match, rules)))
        )


def _pattern(globs: list[str] | None) -> re.Pattern[str] | None:
    return re.compile("|".join(map(fnmatch.translate, globs))) if globs else None


# Every change seals the settings anew, so a webhook with the same bytes need not be unsealed again.
_unsealed: WeakValueDictionary[tuple[Sealer, int, bytes], Webhook] = WeakValueDictionary()


class ActiveWebhooks:
    """An org's active webhooks. Get them through `head.cached(ActiveWebhooks)`."""

    def __init__(self, tx: Tx, org_id: int) -> None:
        org = org_slug(tx, org_id)
        self.by_id: dict[int, Webhook] = {}
        self._by_event: defaultdict[str, list[Webhook]] = defaultdict(list)
        for id_, revision, sealed in tx.all(
            "SELECT id, revision, config FROM webhooks WHERE org_id = ? AND active ORDER BY id",
            org_id,
        ):
            webhook = _unsealed.get((tx.sealer, id_, sealed))
            if webhook is None:
                webhook = Webhook(id_, org_id, org, revision, unseal_settings(tx, sealed))
                _unsealed[tx.sealer, id_, sealed] = webhook
                if webhook.settings is UNREADABLE:
                    extra = {"fields": {"org": org, "webhook_id": id_}}
                    log.error("a webhook's stored settings cannot be read", extra=extra)
            self.by_id[id_] = webhook
            for name in webhook.events:
                self._by_event[name].append(webhook)
        self.read_by_people = [each for each in self.by_id.values() if each.format.read_by_people]

    def matching(self, name: str, agent_id: str | None, rules: Sequence[str] = ()) -> list[Webhook]:
        return [webhook for webhook in self._by_event[name] if webhook.follows(agent_id, rules)]


class ClaimsOutdated(msgspec.Struct):
    """Tells the webhook's lane, after the commit, to give back what it has claimed ahead."""

    webhook_id: int
