"""A restore brings back nothing that was taken away after the backup."""

import json
import shutil
import subprocess

import pytest

from tests.admin.commands import NEW_KEY, admin
from tests.support import approvals, grants
from tests.support.api import Api
from tests.support.commands import run
from tests.support.counters import budget, pay, spent
from tests.support.metrics import scrape
from tests.support.waiting import eventually
from vigil import verify
from vigil.errors import Conflict

POLICY = "hold_timeout: 1d\nrules: [{id: reads, when: tool == 'read', then: pass}]"


class Backup:
    """Taken and restored in each engine's own way."""

    def __init__(self, vigil, file, postgres):
        self.vigil, self.file, self.postgres = vigil, file, postgres
        if postgres:
            self._run("pg_dump", "-Fc", "-f", file, vigil.settings.database_url)
        else:
            admin(vigil, "backup", file)

    def restore(self, **env):
        """Returns what the command said. The server is left stopped."""
        self.vigil.stop()
        if not self.postgres:
            return admin(self.vigil, "restore", self.file, **env)
        old, self.url = self.vigil.settings.database_url, self.postgres.new_database()
        self._run("pg_restore", "-d", self.url, self.file)
        return admin(self.vigil, "restore", "--database-url", self.url, "--replaced", old, **env)

    def serve(self, **changes):
        self.vigil.restart(database_url=self.postgres and self.url, **changes)

    def _run(self, tool, *words):
        subprocess.run([self.postgres.binaries / tool, *words], check=True)


@pytest.fixture
def take_backup(vigil, tmp_path, request):
    postgres = vigil.settings.database_url and request.getfixturevalue("postgres")
    return lambda name="backup": Backup(vigil, tmp_path / name, postgres)


def call(agent, tool):
    return agent.post("/actions", {"tool": tool, "args": {}})


def entries(vigil, kind):
    everything = [json.loads(item["entry"]) for item in vigil.items("/ledger")]
    return [entry for entry in everything if entry["kind"] == kind]


def test_what_was_taken_away_stays_away(vigil, receiver, take_backup, tmp_path):
    vigil.put("/policy", POLICY)
    leaked, platform = vigil.new_key("admin", name="leaked"), vigil.agent("*")
    agent, rogue = vigil.agent(), vigil.agent("rogue")
    ended, rotated = (vigil.webhook(receiver.url, ["gate.alert"])["id"] for _ in range(2))
    tools = ["used", "used_later", "unused", "rejected", "escalated", "open"]
    holds = {tool: call(agent, tool)["action_id"] for tool in tools}
    rogues_hold = call(rogue, "pay")["action_id"]

    def review(tool, outcome):
        vigil.post(f"/actions/{holds[tool]}/review", {"outcome": outcome})

    review("used", "released")
    backup = take_backup()
    for tool in ("used_later", "unused"):
        review(tool, "released")
    assert call(agent, "used")["allowed"] and call(agent, "used_later")["allowed"]
    review("rejected", "rejected")
    review("escalated", "escalated")
    vigil.delete(f"/keys/{leaked.get('/keys/self')['id']}")
    for name in ("rogue", "newcomer"):
        vigil.post(f"/agents/{name}/collapse", {})
    vigil.delete(f"/webhooks/{ended}")
    secret = vigil.post(f"/webhooks/{rotated}/rotate", {})["secret"]
    digest = vigil.put("/policy", f"{POLICY}\ndefault: deny")["policy_digest"]
    said = backup.restore()
    backup.serve()

    assert leaked.request("GET", "/keys/self").status == 401
    assert not call(rogue, "read")["allowed"]
    assert not platform.post("/actions", {"agent_id": "newcomer", "tool": "read", "args": {}})[
        "allowed"
    ]
    assert vigil.get(f"/actions/{rogues_hold}")["review"] == "rejected"
    actions = {tool: vigil.get(f"/actions/{action_id}") for tool, action_id in holds.items()}
    assert {tool: (one["review"], bool(one["used_at"])) for tool, one in actions.items()} == {
        "used": ("released", True),
        "used_later": ("released", True),
        "unused": ("released", False),
        "rejected": ("rejected", False),
        "escalated": ("escalated", False),
        "open": ("pending", False),
    }
    state = vigil.get("/agents/assistant")
    assert (state["open_holds"], state["bii"]) == (2, 0.75)
    assert vigil.get("/policy")["policy_digest"] == digest
    assert not vigil.get(f"/webhooks/{ended}")["active"]
    vigil.publish()
    [request] = receiver.wait_for(1)
    assert verify(secret, request.headers["X-VIGIL-Signature"], request.body)
    assert not any(call(agent, tool)["allowed"] for tool in tools)

    [entry] = entries(vigil, "restore.carried_over")
    carried = {
        "revoked_keys": ["leaked"],
        "collapsed_agents": ["rogue", "newcomer"],
        "lowered_scores": ["assistant"],
        "used_releases": [holds["used"], holds["used_later"]],
        "rejected_holds": [holds["rejected"], rogues_hold],
        "escalated_holds": [holds["escalated"]],
        "voided_releases": [holds["unused"]],
        "newer_policy": [digest],
        "changed_webhooks": [ended, rotated],
        "deactivated_webhooks": [ended],
    }
    assert {kind: entry[kind] for kind in carried} == carried
    for kind, things in carried.items():
        assert f"{kind.replace('_', ' ')}: {', '.join(map(str, things))}" in said
    run(vigil.env, "ledger", "export", tmp_path / "export")
    assert run({}, "ledger", "verify", tmp_path / "export").exit_code == 0


def test_the_count_of_events_does_not_jump_with_their_ids(vigil, take_backup):
    for count in (1, 2):
        vigil.publish()
        assert scrape(vigil)("vigil_events_total") == count
        backup = take_backup(f"backup-{count}")
        vigil.stop()
        admin(vigil, "restore", *[backup.file] * (not backup.postgres))
        vigil.restart()
        assert scrape(vigil)("vigil_events_total") == count


def test_a_second_restore_keeps_what_the_first_carried_over(vigil, take_backup):
    backup = take_backup()
    admin(vigil, "create-org", "later")
    vigil.delete(f"/keys/{vigil.get('/keys/self')['id']}")
    assert "are gone: later" in backup.restore()
    backup.serve()
    assert "run `vigil admin recover-key --org acme`" in backup.restore()
    backup.serve()

    assert vigil.request("GET", "/keys/self").status == 401
    assert Api(vigil.url, admin(vigil, "recover-key")).get("/keys/self")["org"] == "acme"


@pytest.mark.parametrize("at_hand", [True, False], ids=["both keys", "old key"])
def test_a_backup_from_before_a_new_master_key(vigil, receiver, take_backup, at_hand):
    key_file = vigil.settings.data_dir / "master.key"
    old = vigil.settings.master_key or key_file.read_text()
    key_file.unlink(missing_ok=True)
    vigil.restart(master_key=old)
    path, leaked = f"/webhooks/{vigil.webhook(receiver.url)['id']}", vigil.new_key("read")
    backup = take_backup()
    vigil.stop()
    admin(vigil, "rotate-master-key", VIGIL_NEW_MASTER_KEY=NEW_KEY)
    vigil.restart(master_key=NEW_KEY)
    secret = vigil.post(f"{path}/rotate", {})["secret"]
    vigil.delete(f"/keys/{leaked.get('/keys/self')['id']}")
    said = backup.restore(VIGIL_MASTER_KEY=old, VIGIL_NEW_MASTER_KEY=NEW_KEY * at_hand)
    backup.serve(master_key=NEW_KEY if at_hand else old)

    assert leaked.request("GET", "/keys/self").status == 401
    assert vigil.get(path)["active"] == at_hand
    assert ("with the newer one" if at_hand else "could not be carried over") in said
    if at_hand:
        vigil.publish()
        [request] = receiver.wait_for(1)
        assert verify(secret, request.headers["X-VIGIL-Signature"], request.body)


@pytest.mark.one_engine
def test_a_deactivated_webhooks_backlog_is_not_sent_again(vigil, receiver, take_backup):
    receiver.answer = 500
    webhook = vigil.webhook(receiver.url)
    vigil.publish()
    eventually(lambda: vigil.deliveries(webhook)[0]["attempts"])
    backup = take_backup()
    vigil.delete(f"/webhooks/{webhook['id']}")
    backup.restore()
    vigil.advance("1h")
    backup.serve()

    eventually(lambda: vigil.deliveries(webhook)[0]["status"] == "cancelled")
    assert len(receiver.requests) == 1


def test_nobody_is_called_to_a_hold_that_ended_after_the_backup(vigil, receiver, take_backup):
    vigil.put("/policy", POLICY)
    receiver.answer = 500
    webhook = vigil.webhook(receiver.url, ["gate.hold"], format="slack")
    action_id = call(vigil.agent(), "pay")["action_id"]
    eventually(lambda: vigil.deliveries(webhook)[0]["attempts"])
    backup = take_backup()
    vigil.post(f"/actions/{action_id}/review", {"outcome": "rejected"})
    backup.restore()
    receiver.answer = 200
    vigil.advance("1h")
    backup.serve()

    eventually(lambda: vigil.deliveries(webhook)[0]["status"] != "pending")
    assert vigil.deliveries(webhook)[0]["status"] == "cancelled"
    assert len(receiver.requests) == 1


@pytest.mark.one_engine
@pytest.mark.parametrize("loss", ["damaged", "deleted", "begun anew"])
def test_it_says_when_nothing_could_be_carried_over(vigil, take_backup, loss):
    backup, file = take_backup(), vigil.settings.data_dir / "vigil.db"
    vigil.stop()
    if loss == "damaged":
        file.write_bytes(file.read_bytes()[:6000])
    else:
        file.unlink()
    if loss == "begun anew":
        vigil.restart()
    said = backup.restore()
    backup.serve()

    assert "nothing could be carried over" in said and "work again" in said
    assert entries(vigil, "ledger.restored")[0]["replaced_size"] is None


@pytest.mark.one_engine
def test_a_snapshot_takes_over_from_the_directory_that_it_replaces(vigil, tmp_path):
    leaked, live, snapshot = vigil.new_key("read"), vigil.settings.data_dir, tmp_path / "snapshot"
    vigil.stop()
    shutil.copytree(live, snapshot)
    vigil.restart()
    vigil.delete(f"/keys/{leaked.get('/keys/self')['id']}")
    words = ["restore", "--data-dir", snapshot, "--replaced"]
    assert "stop it first" in admin(vigil, *words, live, succeeds=False)
    assert "--replaced: there is no" in admin(vigil, *words, tmp_path / "typo", succeeds=False)
    vigil.stop()
    admin(vigil, *words, live)

    with pytest.raises(Conflict, match="was replaced"):
        vigil.restart()
    vigil.restart(data_dir=snapshot)
    assert leaked.request("GET", "/keys/self").status == 401


@pytest.mark.one_engine
def test_going_back_to_sqlite_takes_over_from_postgres(vigil, take_backup, postgres):
    url, key = postgres.new_database(), (vigil.settings.data_dir / "master.key").read_text()
    leaked, backup = vigil.new_key("read"), take_backup()
    vigil.stop()
    admin(vigil, "copy-to-postgres", "--database-url", url)
    vigil.restart(database_url=url, master_key=key)
    vigil.delete(f"/keys/{leaked.get('/keys/self')['id']}")
    assert "--replaced URL" in backup.restore(VIGIL_DATABASE_URL="")
    admin(vigil, "restore", "--replaced", url, VIGIL_DATABASE_URL="")

    with pytest.raises(Conflict, match="was replaced"):
        vigil.restart()
    vigil.restart(database_url=None)
    assert leaked.request("GET", "/keys/self").status == 401


def test_a_database_does_not_replace_itself(vigil):
    vigil.stop()
    itself = vigil.settings.database_url or vigil.settings.data_dir
    assert "Nothing was restored" in admin(vigil, "restore", "--replaced", itself, succeeds=False)
    vigil.restart()
    assert entries(vigil, "ledger.restored") == []


def test_a_restore_ends_every_grant_and_keeps_a_rejected_call_out_of_new_ones(vigil, take_backup):
    vigil.put("/policy", grants.POLICY)
    agent = vigil.agent()
    held = grants.submit(agent, "make unwanted")
    [grant] = grants.give(vigil, agent, "make", duration="24h")
    backup = take_backup()
    grants.review(vigil, held, "rejected")

    backup.restore()
    backup.serve()

    assert vigil.items("/grants") == []
    assert [entry["grant_ids"] for entry in entries(vigil, "grants.ended")] == [[grant["id"]]]
    grants.give(vigil, agent, "make")
    vigil.advance("15m")
    assert grants.submit(agent, "make unwanted")["review"] == "pending"


def test_a_budget_is_not_handed_out_again(vigil, take_backup):
    agent, newcomer = vigil.agent(), vigil.agent("newcomer")
    vigil.put("/policy", budget(10))
    vigil.put("/policy?name=removed", {"agents": ["newcomer"], "default": "deny"})
    pay(agent, 2)
    backup = take_backup()
    vigil.delete("/policy?name=removed")
    pay(agent, 3)
    vigil.put("/policy?name=later", budget(4, per="org"))
    pay(newcomer, 1)

    said = backup.restore()
    backup.serve()

    assert "raised counters: default/spent, later/spent" in said
    assert "removed policies: removed" in said
    assert not pay(agent, 3.5)["allowed"] and pay(agent, 3)["allowed"]
    vigil.delete("/policy?name=later")
    assert (spent(vigil, agent), spent(vigil, newcomer)) == (8, 1)


@pytest.mark.one_engine
def test_counters_move_to_postgres(vigil, postgres):
    agent, url = vigil.agent(), postgres.new_database()
    vigil.put("/policy", budget(5, "hold"))
    pay(agent, 4)
    grants.review(vigil, pay(agent, 2))
    vigil.stop()
    admin(vigil, "copy-to-postgres", "--database-url", url)
    vigil.restart(database_url=url, master_key=(vigil.settings.data_dir / "master.key").read_text())

    assert pay(agent, 2)["allowed"] and spent(vigil, agent) == 6


def test_no_approval_or_withdrawn_release_comes_back(vigil, take_backup):
    vigil.put("/policy", approvals.POLICY)
    agent = vigil.agent()
    first, second = (approvals.person(vigil, name, "finance") for name in ("first", "second"))
    half, withdrawn = approvals.refund(agent), approvals.refund(agent, 9001)
    for key, held in ((first, half), (first, withdrawn), (second, withdrawn)):
        approvals.approve(key, held)
    backup = take_backup()
    approvals.withdraw(vigil, withdrawn)

    backup.restore()
    backup.serve()

    assert vigil.get(f"/actions/{withdrawn['action_id']}")["review"] == "rejected"
    assert not approvals.refund(agent, 9001)["allowed"]
    assert [approvals.approve(key, half) for key in (second, first)] == ["pending", "released"]
