import asyncio

from vigil.webhooks.dispatch.pacer import Pacer


async def admitted_soon(task):
    for _ in range(5):
        await asyncio.sleep(0)
    return task.done()


async def test_behind_a_backlog_an_event_costs_as_many_deliveries_as_it_makes():
    pacer = Pacer()
    pacer.note_published(1, events=1, deliveries=10)
    pacer.note_backlog(True)
    await pacer.admit(1, 200)
    for _ in range(1000):
        pacer.note_delivered()
    early = asyncio.create_task(pacer.admit(1, 1))
    assert not await admitted_soon(early)

    early.cancel()
    for _ in range(1000):
        pacer.note_delivered()
    assert await admitted_soon(asyncio.create_task(pacer.admit(1, 1)))


async def test_pacing_ends_when_the_receiver_is_the_limit():
    pacer = Pacer()
    pacer.note_backlog(True)
    await pacer.admit(1, 10_000)
    await pacer.admit(1, 10_000)  # nothing is delivered, so only giving up can let this in
    pacer.note_backlog(True)

    assert await admitted_soon(asyncio.create_task(pacer.admit(1, 10_000)))
