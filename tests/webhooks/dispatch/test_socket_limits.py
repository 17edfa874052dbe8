import asyncio

from vigil.webhooks.dispatch.lane import Lane
from vigil.webhooks.dispatch.socket_limits import SocketLimits


async def test_greedy_lanes_leave_sockets_for_a_newcomer():
    sockets, greedy = SocketLimits(100, lambda _: None), [Lane(1, number) for number in range(20)]
    for _ in range(50):
        for lane in greedy:
            sockets.take(lane)
        await asyncio.sleep(0)

    assert 20 < sum(lane.sending for lane in greedy) <= 50
    assert sockets.take(Lane(1, 99))


async def test_lanes_that_hang_start_one_at_a_time_and_healthy_ones_do_not_wait():
    resumed = asyncio.Queue()
    sockets = SocketLimits(100, resumed.put_nowait)
    first, second, healthy = Lane(1, 1), Lane(1, 2), Lane(1, 3)
    first.hanging = second.hanging = True

    assert [sockets.take(lane) for lane in (first, second, healthy)] == [True, False, True]
    assert await resumed.get() is second and sockets.take(second)
