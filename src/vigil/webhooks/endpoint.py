"""A webhook as the sending side needs it, unsealed and ready to use."""

import fnmatch
import logging
import re
from collections import defaultdict
from functools import cached_property

import msgspec

from vigil.db.tx import Tx
from vigil.orgs.orgs import org_slug
from vigil.webhooks.config import UNREADABLE, Config, unseal_config
from vigil.webhooks.names import AWAITING_EVENTS, VERDICT_EVENTS
from vigil.webhooks.target import Target

log = logging.getLogger("vigil.webhooks")


class Endpoint:
    def __init__(
        self, webhook_id: int, org_id: int, org: str, revision: int, config: Config
    ) -> None:
        self.id = webhook_id
        self.org_id = org_id
        self.org = org
        self.revision = revision
        self.config = config
        self.read_by_people = config.format in ("slack", "pagerduty")
        self.opens_incidents = config.format == "pagerduty"
        self.events: set[str] = set(config.events)
        if self.opens_incidents and self.events & AWAITING_EVENTS:
            self.events |= VERDICT_EVENTS  # only a verdict closes a hold's incident
        globs = config.agents
        self._agents = re.compile("|".join(map(fnmatch.translate, globs))) if globs else None

    @cached_property
    def target(self) -> Target:
        return Target(self.config)

    def follows(self, agent_id: str | None) -> bool:
        return self._agents is None or agent_id is None or bool(self._agents.match(agent_id))


class _LastLoaded(dict[int, dict[tuple[int, bytes], Endpoint]]):
    """Each org's endpoints by their id and sealed form, which every change makes anew."""


class Subscriptions:
    """An org's active webhooks. Get it through `head.cached(Subscriptions)`."""

    def __init__(self, tx: Tx, org_id: int) -> None:
        org = org_slug(tx, org_id)
        rows = tx.all(
            "SELECT id, revision, config FROM webhooks WHERE org_id = ? AND active ORDER BY id",
            org_id,
        )
        known = tx.shared[_LastLoaded].get(org_id, {})
        loaded = tx.shared[_LastLoaded][org_id] = {
            (webhook_id, sealed): known.get((webhook_id, sealed))
            or Endpoint(webhook_id, org_id, org, revision, unseal_config(tx, sealed))
            for webhook_id, revision, sealed in rows
        }
        self.by_id = {endpoint.id: endpoint for endpoint in loaded.values()}
        self._by_event: defaultdict[str, list[Endpoint]] = defaultdict(list)
        self.read_by_people = [each for each in loaded.values() if each.read_by_people]
        for identity, endpoint in loaded.items():
            if endpoint.config is UNREADABLE and identity not in known:
                fields = {"org": org, "webhook_id": endpoint.id}
                log.error("a webhook's stored settings cannot be read", extra={"fields": fields})
            for name in endpoint.events:
                self._by_event[name].append(endpoint)

    def matching(self, name: str, agent_id: str | None) -> list[Endpoint]:
        return [endpoint for endpoint in self._by_event[name] if endpoint.follows(agent_id)]


class EndpointChanged(msgspec.Struct):
    """A notice: what this node has claimed ahead for the webhook is out of date."""

    webhook_id: int
