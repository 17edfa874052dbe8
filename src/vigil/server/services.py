"""The running parts of a server, as routes and jobs see them."""

from dataclasses import dataclass, field

from vigil.db.database import Database
from vigil.gate.decisions.gate import Gate
from vigil.gate.shadow.runner import ShadowRunner
from vigil.repeats import RepeatLog
from vigil.server.door.admission import Door
from vigil.server.metrics import Meters
from vigil.server.settings import Settings
from vigil.times import Clock
from vigil.webhooks.dispatch.dispatcher import Dispatcher
from vigil.webhooks.transport.sender import Sender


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
    running: bool = False
