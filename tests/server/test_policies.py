"""Policies under names: pushing, reading and deleting them, and hearing of it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.grants import POLICY, entries, give, submit
from vigil.gate.records.policies.named_policies import MAX_POLICIES
from vigil.signing import verify


def push(api, name, policy):
    return api.put(f"/policy?name={name}", policy)["policy_digest"]


def names(api):
    return sorted(each["name"] for each in api.items("/policies?limit=2"))


def test_each_name_has_its_own_text_and_versions(vigil):
    unnamed = vigil.put("/policy", "default: hold # Ours.")["policy_digest"]
    first = push(vigil, "support", "default: deny")
    second = push(vigil, "support", "{default: pass, mode: shadow, agents: [support-*]}")
    push(vigil, "baseline", "default: abstain")

    assert names(vigil) == ["baseline", "default", "support"]
    assert vigil.get("/policy") == vigil.get("/policy?name=default")
    assert vigil.get("/policy")["source"] == "default: hold # Ours."
    assert [each["policy_digest"] for each in vigil.items("/policy/versions")] == [unnamed]
    now, before = vigil.items("/policy/versions?name=support&limit=1")
    assert (now["policy_digest"], now["mode"], now["agents"]) == (second, "shadow", ["support-*"])
    assert (before["policy_digest"], before["mode"], before["agents"]) == (first, "enforce", ["*"])
    assert (now["ended_at"], before["ended_at"]) == (None, now["created_at"])
    assert vigil.get(f"/policy?digest={first}")["name"] == "support"
    assert vigil.request("GET", f"/policy?digest={first}&name=baseline").status == 404
    assert vigil.new_org("other").items("/policies") == []


def test_a_deleted_policy_stops_judging_and_its_versions_stay(vigil):
    agent, call = vigil.agent(), {"tool": "read", "args": {}}
    push(vigil, "team", "default: pass")
    digest = push(vigil, "strict", "default: deny")
    assert agent.post("/actions", call)["gate_status"] == "deny"

    deleted = vigil.delete("/policy?name=strict")

    assert deleted["policy_digest"] == digest and deleted["ended_at"]
    assert agent.post("/actions", call)["gate_status"] == "pass"
    assert vigil.items("/policy/versions?name=strict") == [deleted]
    assert vigil.get(f"/policy?digest={digest}")["source"] == "default: deny"
    for method, name in [("GET", "strict"), ("DELETE", "strict"), ("GET", "default")]:
        assert vigil.request(method, f"/policy?name={name}").status == 404
    vigil.delete("/policy?name=team")
    assert agent.post("/actions", call)["gate_status"] == "hold"
    assert vigil.get("/policy")["created_at"] is None


def test_two_names_with_one_digest_keep_their_own_grants(vigil):
    agent = vigil.agent()
    digest = push(vigil, "one", POLICY)
    [grant] = give(vigil, agent, "gh pr comment 12")
    assert push(vigil, "two", POLICY) == digest
    assert not submit(agent, "gh pr comment 12 --body a")["allowed"]

    push(vigil, "two", "default: pass")
    push(vigil, "two", POLICY)
    vigil.delete("/policy?name=two")
    push(vigil, "one", f"{POLICY}# A comment changes no rule.")

    assert [each["id"] for each in vigil.items("/grants")] == [grant["id"]]
    assert submit(agent, "gh pr comment 12 --body b")["allowed"]
    assert vigil.get(f"/policy?digest={digest}")["name"] == "one"
    vigil.delete("/policy?name=one")
    push(vigil, "one", POLICY)
    assert vigil.items("/grants") == []


def test_a_push_says_which_counters_start_at_zero(vigil):
    def started(name="team", mode="enforce", **counters):
        counters = {each: {"when": "true", "per": "agent"} | how for each, how in counters.items()}
        answer = vigil.put(f"/policy?name={name}", {"mode": mode, "counters": counters})
        return answer["new_counters"]

    assert started(a={}, b={}) == ["a", "b"]
    assert started(a={}, b={}) == []
    assert started(mode="shadow", a={"over": "1h"}, b={"when": "tool == 'x'"}) == []
    assert started(a={"add": 2}, b={"per": "org"}) == ["a", "b"]
    assert started(a={"add": 2}) == []
    assert started(a={"add": 2}, b={"per": "org"}) == ["b"]
    assert started("other", a={"add": 2}) == ["a"]
    vigil.delete("/policy?name=team")
    assert started(a={"add": 2}, b={"per": "org"}) == ["a", "b"]


@pytest.mark.one_engine
@pytest.mark.parametrize("name", ["", "a%0A", "a%00", "a%20b", "-a", "..", "%C3%A9", "a" * 65])
def test_a_bad_name_is_refused(vigil, name):
    for method in ("PUT", "GET", "DELETE"):
        reply = vigil.request(method, f"/policy?name={name}", "default: pass")
        assert reply.status == 422 and "name" in reply.message and "regex" not in reply.message
    assert names(vigil) == []


@pytest.mark.one_engine
def test_the_number_of_policies_is_limited(vigil):
    for number in range(MAX_POLICIES):
        push(vigil, f"team-{number}", "default: hold")

    assert vigil.request("PUT", "/policy?name=one-more", "default: hold").status == 409
    push(vigil, "team-0", "default: deny")
    vigil.delete("/policy?name=team-1")
    push(vigil, "one-more", "default: hold")


@pytest.mark.one_engine
@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_preconditions(vigil, method):
    for header, value, status in [
        ("If-Match", '"{}"', 200),
        ("If-Match", "{}", 200),
        ("If-Match", '"other" ,, "{}"', 200),
        ("If-Match", "*", 200),
        ("If-Match", '"other"', 412),
        ("If-Match", '"other, {}, another"', 412),
        ("If-Match", 'W/"{}"', 412),
        ("If-Match", '"*"', 412),
        ("If-Match", "", 412),
        ("If-None-Match", "*", 412),
        ("If-None-Match", 'W/"{}"', 412),
        ("If-None-Match", '"other"', 200),
    ]:
        digest = push(vigil, "team", "default: deny")
        assert vigil.request("GET", "/policy?name=team").headers["ETag"] == f'"{digest}"'

        headers = {header: value.format(digest)}
        reply = vigil.request(method, "/policy?name=team", "default: pass", headers)

        unchanged = [each["policy_digest"] for each in vigil.items("/policies")] == [digest]
        assert (reply.status, unchanged) == (status, status == 412), headers


@pytest.mark.one_engine
@pytest.mark.parametrize("name", ["default", "team"])
def test_preconditions_where_nothing_is_in_force(vigil, name):
    path = f"/policy?name={name}"

    assert vigil.request("PUT", path, "not a policy", {"If-Match": "*"}).status == 412
    assert vigil.request("DELETE", path, None, {"If-Match": "*"}).status == 404
    assert vigil.request("PUT", path, "default: pass", {"If-None-Match": "*"}).status == 200


@pytest.mark.one_engine
def test_the_first_push_can_name_the_built_in_policy(vigil):
    seen = {"If-Match": vigil.request("GET", "/policy").headers["ETag"]}

    assert vigil.request("PUT", "/policy", "default: deny", seen).status == 200
    assert vigil.request("PUT", "/policy", "default: pass", seen).status == 412


def test_of_racing_pushes_exactly_one_wins(start_vigil, engine):
    nodes = [start_vigil() for _ in range(2 if engine == "postgres" else 1)]
    rules = [{"id": number, "when": f"args.n == {number}", "then": "deny"} for number in range(20)]

    def race(number):
        policy = {"hold_timeout": f"{number + 1}s", "rules": rules}
        return nodes[number % len(nodes)].request("PUT", "/policy?name=team", policy, expected)

    expected = {"If-None-Match": "*"}
    for round_ in range(3):
        with ThreadPoolExecutor(10) as pool:
            replies = list(pool.map(race, range(10 * round_, 10 * round_ + 10)))
        assert sorted(reply.status for reply in replies) == [200] + [412] * 9
        [winner] = [reply.json["policy_digest"] for reply in replies if reply.status == 200]
        assert nodes[-1].get("/policy?name=team")["policy_digest"] == winner
        expected = {"If-Match": f'"{winner}"'}


def test_each_change_is_an_event_for_those_who_ask_for_it(vigil, receiver):
    others = vigil.webhook(f"{receiver.url}/others")
    webhook = vigil.webhook(receiver.url, ["policy.changed"], agents=["nobody"])
    first = push(vigil, "team", "default: deny")
    push(vigil, "team", "default: deny")
    assert vigil.request("PUT", "/policy?name=team", "default: maybe").status == 422
    second = push(vigil.new_key("admin", name="security"), "team", "mode: shadow")
    vigil.delete("/policy?name=team")

    requests = receiver.wait_for(3)
    sent = sorted((each.json["data"] for each in requests), key=lambda data: data["event_id"])
    fields = ("name", "policy_digest", "previous_digest", "mode", "by")
    assert [tuple(map(data.get, fields)) for data in sent] == [
        ("team", first, None, "enforce", "admin"),
        ("team", second, first, "shadow", "security"),
        ("team", None, second, None, "admin"),
    ]
    for each in requests:
        assert verify(webhook["secret"], each.headers["X-VIGIL-Signature"], each.body)
    assert [entry["data"] for entry in entries(vigil, "policy.changed")] == sent
    for data in sent:
        assert json.loads(vigil.get(f"/ledger/{data['ledger_seq']}")["entry"])["data"] == data
    assert (len(vigil.deliveries(webhook)), vigil.deliveries(others)) == (3, [])
