import asyncio
import sys

import pytest

from tests.faults.relay import Point, Relay
from tests.support.server import MASTER_KEY
from tests.support.waiting import eventually
from vigil.db.store import choose_engine, open_store
from vigil.errors import Unavailable
from vigil.ledger.store import lock
from vigil.times import Clock


@pytest.mark.one_engine
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's TCP_USER_TIMEOUT")
async def test_a_node_that_stops_reading_a_reply_loses_its_lock(start_vigil, postgres, tmp_path):
    """PostgreSQL does not count such a node as idle."""
    url = postgres.new_database()
    healthy = start_vigil(database_url=url, master_key=MASTER_KEY)
    frozen, thawed = asyncio.Event(), asyncio.Event()

    async def freeze():
        frozen.set()
        await thawed.wait()

    def read_much_under_the_lock(relayed_url):
        store = open_store(choose_engine(tmp_path, relayed_url, Clock()), MASTER_KEY)
        with pytest.raises(Unavailable), store.direct(write=True) as tx:
            lock(tx, 1)
            tx.all("SELECT repeat('x', 1000000) FROM generate_series(1, 64)")

    def publishes():
        event = {"event": "gate.alert", "data": {"agent_id": "assistant"}}
        return healthy.request("POST", "/events", event).status == 202

    async with Relay(postgres.port) as relay:
        relay.at(Point.IN_LONG_REPLY, freeze)
        reading = asyncio.create_task(
            asyncio.to_thread(read_much_under_the_lock, relay.instead_of(url))
        )
        await frozen.wait()
        await asyncio.to_thread(eventually, publishes)
        thawed.set()
        await reading
