"""A pooler that stops forwarding on its open connections, while new ones work."""

import asyncio
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace

import pytest

from tests.faults.relay import Point, Relay
from tests.support.process import served

pytestmark = pytest.mark.postgres_only

ALERT = {"event": "gate.alert", "data": {"agent_id": "assistant"}}


@asynccontextmanager
async def behind_a_relay(settings, postgres, log):
    async with Relay(postgres.port) as relay:
        relayed = replace(settings, database_url=relay.instead_of(settings.database_url))
        with ExitStack() as stack:
            process, org = await asyncio.to_thread(stack.enter_context, served(relayed, log))
            await asyncio.to_thread(org.publish)
            yield relay, process, org


async def test_a_node_recovers_and_never_repeats_the_commit(settings, postgres, tmp_path):
    log = tmp_path / "log"
    async with behind_a_relay(settings, postgres, log) as (relay, _, org), asyncio.timeout(30):

        async def stick():
            relay.stick()

        relay.at(Point.AFTER_COMMIT, stick)
        unanswered = await asyncio.to_thread(org.request, "POST", "/events", ALERT)
        published = await asyncio.to_thread(org.publish)
        events = await asyncio.to_thread(org.items, "/events")

    assert unanswered.status == 503
    assert published["event_id"] == len(events) == 3
    assert "the database stopped answering" in log.read_text()


async def test_a_stuck_node_stops_on_sigterm(settings, postgres, tmp_path):
    async with behind_a_relay(settings, postgres, tmp_path / "log") as (relay, process, org):
        relay.stick()
        writing = asyncio.create_task(asyncio.to_thread(org.request, "POST", "/events", ALERT))
        await asyncio.sleep(0.5)
        process.terminate()

        assert await asyncio.to_thread(process.wait, 30) == 0
        await asyncio.gather(writing, return_exceptions=True)
