import asyncio

import pytest

from vigil.errors import Conflict, Unavailable
from vigil.ledger.store import lock


def test_one_items_failure_spares_its_neighbours(vigil):
    def append(tx, org_id, items):
        results = []
        for item in items:
            if item == "refused":
                results.append(Conflict(item))
                continue
            results.append(lock(tx, org_id).append("test", {"item": item}))
            if item == "broken":
                tx.run("SELECT no_such_column FROM orgs")
        return results

    async def submit():
        items = ["a", "refused", "broken", "b"]
        writes = [vigil.services.db.write_grouped(append, 1, item) for item in items]
        return await asyncio.gather(*writes, return_exceptions=True)

    first, refused, broken, last = vigil.call(submit)

    assert (first, last) == (3, 4)
    assert isinstance(refused, Conflict) and "no_such_column" in str(broken)
    assert [entry["seq"] for entry in vigil.items("/ledger")] == [4, 3, 2, 1]


def test_waiting_work_shares_one_commit(vigil):
    async def submit():
        def group_size(tx, org_id, items):
            return [len(items)] * len(items)

        writes = [vigil.services.db.write_grouped(group_size, 1, n) for n in range(100)]
        return await asyncio.gather(*writes)

    assert vigil.call(submit) == [100] * 100


def test_the_line_of_waiting_work_is_bounded(vigil):
    async def submit():
        accepted = []
        try:
            for n in range(1000):
                write = vigil.services.db.write_grouped(lambda _tx, _org, ns: ns, 1, n, size=2**21)
                accepted.append(write)
        except Unavailable:
            return await asyncio.gather(*accepted)

    assert vigil.call(submit) == list(range(32))


def test_urgent_writes_pass_a_full_line(vigil):
    db, order = vigil.services.db, []

    def note(_tx, _org, items):
        order.extend(items)
        return items

    async def submit():
        writes = [db.write_grouped(note, 1, "flood", size=2**21) for _ in range(32)]
        with pytest.raises(Unavailable, match="overloaded"):
            db.write_grouped(note, 1, "one too many")
        writes.append(db.write_grouped(note, 1, "collapse", urgent=True))
        writes.append(db.write_urgent(note, 1, ["revoke"]))
        await asyncio.gather(*writes, db.probe())

    vigil.call(submit)

    assert order == ["collapse", "revoke", *["flood"] * 32]


def test_one_bad_job_costs_a_few_commits(vigil):
    tries = []

    def echo(_tx, _org, numbers):
        tries.append(numbers)
        if 100 in numbers:
            raise ValueError
        return numbers

    async def submit():
        writes = [vigil.services.db.write_grouped(echo, 1, n) for n in range(256)]
        return await asyncio.gather(*writes, return_exceptions=True)

    results = vigil.call(submit)

    assert isinstance(results.pop(100), ValueError) and results == [*range(100), *range(101, 256)]
    assert len(tries) == 1 + 2 * 8
