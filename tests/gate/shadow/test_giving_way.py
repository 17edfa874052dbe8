import pytest

from vigil.gate.shadow import giving_way


@pytest.mark.parametrize(
    ("busy_until", "next_turn_at"), [(0, 1), (4, 4.25), (100, 10)], ids=["idle", "lull", "busy"]
)
async def test_the_next_turn_waits_only_while_the_server_is_busy(
    monkeypatch, busy_until, next_turn_at
):
    now = 0

    async def sleep(seconds):
        nonlocal now
        now += seconds

    monkeypatch.setattr(giving_way, "monotonic", lambda: now)
    monkeypatch.setattr(giving_way, "thread_time", lambda: min(now, busy_until))
    monkeypatch.setattr(giving_way, "sleep", sleep)
    turns = giving_way.GivingWay()
    async with turns.turn():
        await sleep(1)
    async with turns.turn():
        assert now == next_turn_at
