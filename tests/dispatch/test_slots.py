import asyncio

from vigil.webhooks.lane import Lane
from vigil.webhooks.slots import Slots


async def test_greedy_lanes_leave_sockets_for_a_newcomer():
    slots, greedy = Slots(100, lambda _: None), [Lane(1, number) for number in range(20)]
    for _ in range(50):
        for lane in greedy:
            slots.take(lane)
        await asyncio.sleep(0)

    assert 20 < sum(lane.sending for lane in greedy) <= 50
    assert slots.take(Lane(1, 99))


async def test_lanes_that_hang_start_one_at_a_time_and_healthy_ones_do_not_wait():
    resumed = asyncio.Queue()
    slots = Slots(100, resumed.put_nowait)
    first, second, healthy = Lane(1, 1), Lane(1, 2), Lane(1, 3)
    first.hanging = second.hanging = True

    assert [slots.take(lane) for lane in (first, second, healthy)] == [True, False, True]
    assert await resumed.get() is second and slots.take(second)
