import random
from decimal import Decimal
from fractions import Fraction

import pytest

from vigil.gate.policy import Window
from vigil.times import DAY, HOUR


def since(added, start):
    return sum(Fraction(amount) for time, amount in added if time > start)


@pytest.mark.parametrize("over", [1, 7, 99, 100, 101, 199, 1050, 60_001, DAY])
def test_a_window_forgets_never_early_and_at_most_a_hundredth_late(over):
    chance = random.Random(over)
    window, added, now = Window(over), [], 1_800_000_000_000
    for _ in range(500):
        now += chance.choice(
            [0, 1, chance.randint(0, over // 150 + 1), chance.randint(0, over // 40)]
        )
        now += chance.choice([over - 1, over, 2 * over]) * (chance.random() < 0.005)
        added = [(time, amount) for time, amount in added if time > now - 2 * over]
        value = Fraction(window.value(now))
        assert since(added, now - over) <= value <= since(added, now - over - Fraction(over, 100))
        if chance.random() < 0.8:
            added.append((now, Decimal(chance.randint(1, 10**6)).scaleb(-chance.randint(0, 30))))
            window.add(added[-1][1], now)
            assert window.expires_at == now + over
        if chance.random() < 0.2:
            window = Window(over, window.encode())


def test_a_window_stays_small_however_many_calls_it_has_counted():
    window = Window(HOUR)
    for now in range(0, 3 * HOUR, 500):
        window.add(Decimal("0.1"), now)
        assert window.value(now) <= Decimal("727.2")
    assert len(window.encode()) < 2000
    assert window.value(now) >= 720


def test_without_a_window_a_count_lasts_30_days_from_its_last_change():
    window = Window(None)
    for day in (0, 29, 58):
        window.add(Decimal(1), day * DAY)
    window.add(Decimal(0), 80 * DAY)
    assert window.value(88 * DAY - 1) == 3
    assert window.value(88 * DAY) == 0


def test_a_changed_length_or_a_clock_that_steps_back_forgets_nothing_early():
    chance = random.Random(1)
    lengths = [HOUR, 3 * HOUR, DAY, None]
    window, added, now = Window(HOUR), [], DAY
    for _ in range(1000):
        now += chance.randint(-20_000, 60_000)
        window = Window(chance.choice(lengths), window.encode())
        added = [(time, amount) for time, amount in added if time > now - HOUR]
        assert window.value(now) >= len(added)
        added.append((now, 1))
        window.add(Decimal(1), now)
        assert window.encode().count(b"[") <= 104


def test_merged_copies_give_no_less_than_either_and_count_their_shared_past_once():
    backup = Window(HOUR)
    backup.add(Decimal(5), 0)
    later = Window(HOUR, backup.encode())
    later.add(Decimal(2), HOUR // 2)
    backup.merge(later)
    assert [backup.value(HOUR - 1), backup.value(HOUR)] == [7, 2]
