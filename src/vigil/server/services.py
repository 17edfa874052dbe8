"""The running parts of a server, as routes and chores see them."""

from dataclasses import dataclass, field

from vigil.db.database import Database
from vigil.db.tx import Registry
from vigil.gate.gate import Gate
from vigil.server.door import Door
from vigil.server.settings import Settings
from vigil.times import Clock
from vigil.webhooks.dispatcher import Dispatcher
from vigil.webhooks.sender import Sender


@dataclass
class Services:
    settings: Settings
    public_url: str
    clock: Clock
    door: Door
    db: Database
    gate: Gate
    sender: Sender
    dispatcher: Dispatcher
    extras: Registry = field(default_factory=Registry)  # state that one feature keeps to itself
    running: bool = False
