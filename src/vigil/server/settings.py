"""What a server is started with."""

from dataclasses import dataclass, field
from pathlib import Path

from vigil.server.door.shares import DEFAULT_STORAGE
from vigil.server.sso.settings import ProviderSettings
from vigil.times import SECOND
from vigil.webhooks.addresses import Network
from vigil.webhooks.outbox.lifecycle import DEFAULT_SCHEDULE, parse_schedule


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    database_url: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    port: int = 8750
    org: str = "default"
    allowed_networks: tuple[Network, ...] = ()
    retry_schedule: tuple[int, ...] = parse_schedule(DEFAULT_SCHEDULE)
    delivery_timeout: int = 15 * SECOND
    public_url: str | None = None
    proxy: str | None = field(default=None, repr=False)
    proxy_checks_addresses: bool = False
    keep_args: int | None = None
    key_storage: int = DEFAULT_STORAGE  # bytes that one key may store a minute
    provider: ProviderSettings | None = None
    admin_key: str | None = field(default=None, repr=False)
    master_key: str | None = field(default=None, repr=False)
