"""Each fault strikes a loaded cluster, makes sure that it has struck, and then goes away."""

import asyncio
import resource
import signal
import time
from email.utils import parsedate_to_datetime

from tests.faults.journal import Promise
from tests.faults.machine import fill, make_room
from tests.faults.relay import Cut, Point

_READ = {"agent_id": "probe", "tool": "read", "args": {}}
_ALERT = {"event": "gate.alert", "data": {"agent_id": "probe"}}
_HALF_THE_RESERVE = 16 * 2**20
_HOUR = 3600


async def kill(cluster):
    await asyncio.sleep(cluster.chance.uniform(0, 0.03))
    busy = await _busy_nodes(cluster)
    victims = busy if cluster.chance.random() < 0.1 else [cluster.chance.choice(busy)]
    await asyncio.gather(*(node.kill() for node in victims))
    cluster.report.figures["kills"] += len(victims)
    await asyncio.gather(*map(cluster.start_node, victims))


async def freeze(cluster):
    node = cluster.chance.choice(await _busy_nodes(cluster))
    node.freeze()
    await _stay_frozen(cluster, node)


async def freeze_holding_a_lock(cluster):
    await _freeze_at(cluster, Point.BEFORE_COMMIT)


async def freeze_in_mid_statement(cluster):
    await _freeze_at(cluster, Point.IN_STATEMENT)


async def cut_before_commit(cluster):
    await _cut_at(cluster, Point.BEFORE_COMMIT)


async def cut_after_commit(cluster):
    await _cut_at(cluster, Point.AFTER_COMMIT)


async def restart_postgres(cluster):
    await _stop_postgres(cluster, signal.SIGINT)


async def crash_postgres(cluster):
    await _stop_postgres(cluster, signal.SIGQUIT)


async def stick_pooler(cluster):
    cluster.relay.stick()


async def promote_standby(cluster):
    await asyncio.to_thread(cluster.postgres.stop)
    await _expect_refusals(cluster)
    cluster.postgres, cluster.standby = cluster.standby, None
    cluster.relay.target_port = cluster.postgres.port
    await asyncio.to_thread(cluster.postgres.promote)


async def fail_writes(cluster):
    """The kernel refuses SQLite's writes, on a disk that looks as if it had room."""
    [node] = cluster.nodes
    usual = resource.prlimit(node.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    await _expect_refusals(cluster)
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, usual)


async def nearly_fill_disk(cluster):
    await _fill_disk(cluster, _HALF_THE_RESERVE)


async def fill_disk(cluster):
    await _fill_disk(cluster, 0)


async def step_clock_forward(cluster):
    await _step_clocks(cluster, cluster.chance.randint(_HOUR, 2 * _HOUR))


async def step_clock_back(cluster):
    await _step_clocks(cluster, -cluster.chance.randint(_HOUR, 2 * _HOUR))


async def recover(cluster, nodes):
    """Each node must be healthy, and allow an action in each org."""
    for node in nodes:

        async def works(node=node):
            return [answer.status for answer in await _probe(cluster, node)] == [200, 200, 200]

        await cluster.watch.until(works, "a node to take writes again")


async def _busy_nodes(cluster):
    """Those that have acknowledged a write since they started, and have a request open."""
    return await cluster.watch.until(
        lambda: [node for node in cluster.nodes if node.acknowledged and node.in_flight],
        "a busy node",
    )


async def _probe(cluster, node):
    once = cluster.client.once
    return [
        await once("", "GET", "/healthz", node=node),
        *[
            await once(journal.agent_key, "POST", "/actions", _READ, node=node)
            for journal in cluster.journals
        ],
    ]


async def _expect_refusals(cluster, health_statuses=(503,)):
    with cluster.watch.writes_are_impossible():
        for node in cluster.nodes:
            key = cluster.journals[0].admin_key
            published = await cluster.client.once(key, "POST", "/events", _ALERT, node=node)
            health, *calls = await _probe(cluster, node)
            expected = health.status in health_statuses and (
                health.status == 503 or "nearly full" in health.body.get("warning", "")
            )
            cluster.report.expect(expected, Promise.FAILS_CLOSED, "/healthz", *health[:2])
            for answer in [published, *calls]:
                cluster.report.expect(answer.status == 503, Promise.FAILS_CLOSED, *answer[:2])
        await asyncio.sleep(0.3)


async def _stay_frozen(cluster, node):
    """Past its leases, and until the others have shown that they can do without it."""
    await asyncio.sleep(cluster.lease_seconds + 0.5)
    await recover(cluster, [other for other in cluster.nodes if other is not node])
    node.thaw()


async def _freeze_at(cluster, point):
    node, thawed = cluster.nodes[0], asyncio.Event()

    async def strike():
        node.freeze()
        await thawed.wait()

    cluster.relay.at(point, strike)
    await cluster.watch.until(lambda: node.url is None, "a write through the relay")
    await _stay_frozen(cluster, node)
    thawed.set()


async def _cut_at(cluster, point):
    struck = asyncio.Event()

    async def strike():
        struck.set()
        raise Cut

    cluster.relay.at(point, strike)
    await cluster.watch.until(struck.is_set, "a write through the relay")


async def _stop_postgres(cluster, how):
    await asyncio.to_thread(cluster.postgres.stop, how)
    await _expect_refusals(cluster)
    await asyncio.to_thread(cluster.postgres.start)


async def _fill_disk(cluster, leaving):
    figures, postgres = cluster.report.figures, cluster.postgres
    refusals = figures["answers of 503"]

    async def felt():
        await asyncio.to_thread(fill, cluster.folder, leaving)
        return figures["answers of 503"] > refusals + 20

    await cluster.watch.until(felt, "a full disk to be noticed")
    if postgres is None:  # even on a full disk, a probe may fit into space that the log already has
        await _expect_refusals(cluster, (200,) if leaving else (200, 503))
    else:  # it can still write wherever a page has room
        await asyncio.sleep(1)
    await asyncio.to_thread(make_room, cluster.folder)
    if postgres:
        await cluster.watch.until(lambda: _postgres_is_back(cluster), "PostgreSQL to come back")


async def _postgres_is_back(cluster):
    """PostgreSQL shuts itself down if it cannot write its log, and a supervisor starts it."""
    if cluster.postgres.process.poll() is not None:
        await asyncio.to_thread(cluster.postgres.start)
    return (await cluster.client.once("", "GET", "/healthz")).status == 200


async def _step_clocks(cluster, seconds):
    """The database's clock goes first, so that for a while it and the nodes' disagree."""

    async def database_time():
        sql = "SELECT extract(epoch FROM clock_timestamp())::float8"
        return (await asyncio.to_thread(cluster.postgres.execute, sql))[0][0]

    async def node_time():
        answer = await cluster.client.once("", "GET", "/healthz")
        return parsedate_to_datetime(answer.headers["Date"]).timestamp() if answer.status else 0

    for clock, read in [(cluster.database_clock, database_time), (cluster.node_clock, node_time)]:
        if clock:

            async def followed(read=read):
                return abs(await read() - time.time() - seconds) < 60

            clock.set(seconds)
            await cluster.watch.until(followed, "a clock to step")
            await asyncio.sleep(0.5)
