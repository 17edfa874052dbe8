"""Locks that another program holds, such as a forgotten `psql` or `sqlite3` session."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager

import apsw
import pytest

from tests.support.waiting import eventually

ALERT = {"event": "gate.alert", "data": {"agent_id": "assistant"}}
CALL = {"tool": "pay", "args": {}}


@contextmanager
def locked(vigil, rows="heads WHERE org_id = 1"):
    """On SQLite, every row."""
    if url := vigil.settings.database_url:
        import psycopg

        with psycopg.connect(url) as outsider:
            outsider.execute(f"SELECT FROM {rows} FOR UPDATE")
            yield
    else:
        with closing(apsw.Connection(str(vigil.settings.data_dir / "vigil.db"))) as outsider:
            outsider.set_busy_timeout(5000)
            outsider.execute("BEGIN IMMEDIATE")
            yield


def wait_until_blocked(postgres):
    eventually(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))


@pytest.mark.postgres_only
@pytest.mark.parametrize("rows", ["heads WHERE org_id = 1", "agents WHERE org_id = 1"])
def test_a_locked_org_holds_up_no_other(vigil, postgres, rows):
    other, agent = vigil.new_org("globex"), vigil.agent()
    agent.post("/actions", CALL)
    with ThreadPoolExecutor(20) as pool:
        with locked(vigil, rows):
            held_up = [pool.submit(vigil.post, "/agents/assistant/collapse")]
            wait_until_blocked(postgres)
            held_up += [pool.submit(vigil.publish) for _ in range(10)]
            held_up += [pool.submit(vigil.agent, f"agent-{n}") for n in range(5)]

            assert [other.publish()["ledger_seq"] for _ in range(3)] == [3, 4, 5]
            assert other.agent().post("/actions", CALL)["gate_status"] == "hold"
            assert vigil.get("/healthz") and not held_up[0].done()

        assert all(write.result() for write in held_up)
    assert len(vigil.items("/events?event=gate.alert")) == 10


@pytest.mark.postgres_only
def test_a_locked_orgs_backlog_takes_no_room_from_others(vigil, postgres):
    other = vigil.new_org("globex")
    large = {"event": "gate.alert", "data": {"agent_id": "assistant", "text": "x" * 50_000}}
    publishers = [vigil.new_key("admin") for _ in range(45)]
    with ThreadPoolExecutor(45) as pool, locked(vigil):
        flood = [pool.submit(one.request, "POST", "/events", [large] * 35) for one in publishers]
        refused, _ = wait(flood, return_when="FIRST_COMPLETED")

        assert refused.pop().result().status == 503
        assert other.publish() and not all(one.done() for one in flood)


@pytest.mark.one_engine
def test_reads_go_on_while_sqlite_is_locked(vigil):
    with ThreadPoolExecutor() as pool:
        with locked(vigil):
            publishing = pool.submit(vigil.publish)
            # A server that waited on its event loop would answer these only after giving up.
            for _ in range(100):
                assert vigil.items("/events") == []
            assert not publishing.done()

        assert publishing.result()["event_id"] == 1


def test_a_lasting_lock_ends_in_a_503_with_its_cause_logged(vigil, caplog, monkeypatch):
    monkeypatch.setattr("vigil.db.writer._PATIENCE_SECONDS", 0.3, raising=False)
    with locked(vigil):
        refused = vigil.request("POST", "/events", ALERT)

    assert refused.status == 503 and "locked by someone else" in refused.message
    cause = "org 1 has been locked" if vigil.settings.database_url else "holds the lock on"
    assert any(cause in str(getattr(line, "fields", "")) for line in caplog.records)
    assert vigil.publish()["event_id"] == 1
