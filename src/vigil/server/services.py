"""The running parts of a server, as routes and jobs see them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from vigil.db.database import Database
from vigil.gate.decisions.gate import Gate
from vigil.gate.shadow.runner import ShadowRunner
from vigil.repeats import RepeatLog
from vigil.server.door.admission import Door
from vigil.server.metrics import Meters
from vigil.server.settings import Settings
from vigil.server.sso.checks import Checks
from vigil.times import Clock
from vigil.webhooks.dispatch.dispatcher import Dispatcher
from vigil.webhooks.transport.sender import Sender

if TYPE_CHECKING:
    from vigil.server.sso.provider import Provider


@dataclass
class Services:
    settings: Settings
    public_url: str
    clock: Clock
    door: Door
    db: Database
    gate: Gate
    shadow: ShadowRunner
    sender: Sender
    dispatcher: Dispatcher
    meters: Meters
    outage_log: RepeatLog = field(default_factory=lambda: RepeatLog("vigil.server"))
    # A server with no identity provider has neither of these.
    provider: "Provider | None" = None
    checks: Checks | None = None
    running: bool = False
