import pytest

from tests.db.test_locks import locked
from tests.support.waiting import eventually

CALL = {"tool": "pay", "args": {}}


def hold(org):
    action_id = org.agent().post("/actions", CALL)["action_id"]
    return lambda: org.get(f"/actions/{action_id}")["review"] == "rejected"


def change(vigil, sql):
    vigil.call(vigil.services.db.write, lambda tx: tx.run(sql))


def test_one_orgs_damaged_row_stops_only_its_own_job_until_it_is_mended(vigil, caplog):
    other = vigil.new_org("globex")
    first_expired, other_expired = hold(vigil), hold(other)
    change(vigil, "UPDATE holds SET review = 'damaged' WHERE org_id = 1")
    vigil.advance("24h")

    def failures():
        return [line.fields for line in caplog.records if "background job" in line.message]

    eventually(other_expired, seconds=10)
    eventually(lambda: len(failures()) >= 2)
    assert failures()[:2] == [
        {"job": "expire_holds", "org_id": 1, "retry_seconds": seconds} for seconds in (0.5, 1)
    ]
    assert vigil.get("/healthz")

    change(vigil, "UPDATE holds SET review = 'pending' WHERE org_id = 1")
    eventually(first_expired)


@pytest.mark.postgres_only
def test_holds_time_out_while_another_org_is_locked(vigil):
    other = vigil.new_org("globex")
    first_expired, other_expired = hold(vigil), hold(other)
    with locked(vigil):
        vigil.advance("24h")
        eventually(other_expired, seconds=8)
        assert not first_expired()

    eventually(first_expired)


def test_a_job_that_cannot_even_look_for_work_ends_nothing(vigil, caplog):
    change(vigil, "ALTER TABLE remembered_answers RENAME TO mislaid")

    eventually(lambda: "remembered_answers" in caplog.text, seconds=10)
    assert vigil.get("/healthz") and vigil.publish()
