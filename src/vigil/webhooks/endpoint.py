"""A webhook as the sending side needs it, unsealed and ready to use."""

import fnmatch
import re
from collections import defaultdict

import msgspec
from yarl import URL

from vigil.db.tx import Tx
from vigil.orgs.orgs import org_slug
from vigil.webhooks.formats import Format
from vigil.webhooks.names import EventName

_PURPOSE = b"webhook"


class Config(msgspec.Struct):
    """Stored sealed, as a whole."""

    url: str
    events: list[EventName]
    format: Format
    secret: str
    description: str | None = None
    agents: list[str] | None = None
    max_concurrency: int = 64


class Endpoint:
    def __init__(
        self, webhook_id: int, org_id: int, org: str, revision: int, config: Config
    ) -> None:
        self.id = webhook_id
        self.org_id = org_id
        self.org = org
        self.revision = revision
        self.config = config
        self.url = URL(config.url)
        globs = config.agents
        self._agents = re.compile("|".join(map(fnmatch.translate, globs))) if globs else None

    def follows(self, agent_id: str | None) -> bool:
        return self._agents is None or agent_id is None or bool(self._agents.match(agent_id))


class Subscriptions:
    """An org's active webhooks. Get it through `head.cached(Subscriptions)`."""

    def __init__(self, tx: Tx, org_id: int) -> None:
        org = org_slug(tx, org_id)
        rows = tx.all(
            "SELECT id, revision, config FROM webhooks WHERE org_id = ? AND active ORDER BY id",
            org_id,
        )
        self.by_id = {
            webhook_id: Endpoint(webhook_id, org_id, org, revision, unseal_config(tx, sealed))
            for webhook_id, revision, sealed in rows
        }
        self._by_event: defaultdict[str, list[Endpoint]] = defaultdict(list)
        for endpoint in self.by_id.values():
            for name in set(endpoint.config.events):
                self._by_event[name].append(endpoint)

    def matching(self, name: str, agent_id: str | None) -> list[Endpoint]:
        return [endpoint for endpoint in self._by_event[name] if endpoint.follows(agent_id)]


class EndpointChanged(msgspec.Struct):
    """A notice: what this node has claimed ahead for the webhook is out of date."""

    webhook_id: int


def seal_config(tx: Tx, config: Config) -> bytes:
    return tx.sealer.seal(msgspec.json.encode(config), _PURPOSE)


def unseal_config(tx: Tx, sealed: bytes) -> Config:
    return msgspec.json.decode(tx.sealer.unseal(sealed, _PURPOSE), type=Config)
