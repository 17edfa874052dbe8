"""A key with the scope `policy` reaches its own policies and agents, and nothing else."""

import itertools
from fnmatch import fnmatchcase

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

OWN = "/policy?name=support"
OPEN = {"agents": ["support-*"], "default": "pass"}


@pytest.fixture
def team(vigil):
    return vigil.new_key("policy", policies=["support", "trial"], agents=["support-*", "helpdesk"])


def verdict(agent, tool="read"):
    return agent.post("/actions", {"tool": tool, "args": {}})["gate_status"]


def test_a_team_frees_its_own_agents_short_of_the_baseline(vigil, team):
    rule = {"id": "exports", "when": "tool == 'export'", "then": "deny"}
    vigil.put("/policy?name=baseline", {"default": "abstain", "rules": [rule]})
    ours, theirs = vigil.agent("support-eu"), vigil.agent("billing")

    team.put(OWN, OPEN)
    assert (verdict(ours), verdict(ours, "export"), verdict(theirs)) == ("pass", "deny", "hold")
    team.put(OWN, OPEN | {"mode": "shadow"})
    assert (verdict(ours), verdict(ours, "export")) == ("hold", "deny")
    team.delete(OWN)
    assert (verdict(ours, "write"), verdict(ours, "export")) == ("hold", "deny")


@pytest.mark.one_engine
@pytest.mark.parametrize("mode", ["enforce", "shadow"])
def test_a_policy_that_reaches_other_agents_is_refused(vigil, team, mode):
    for agents in [None, ["*"], ["support*"], ["*support-*"], ["helpdesk*"], ["support-a", "b"]]:
        reply = team.request("PUT", OWN, {"agents": agents, "default": "pass", "mode": mode})
        assert reply.status == 403 and "agents" in reply.message, agents
    for agents in [[], ["Support-*"], ["support?eu"], ["[s]upport-*"], ["support-a|b*", "|"]]:
        assert team.request("PUT", OWN, {"agents": agents, "mode": mode}).status in (403, 422)
    assert vigil.items("/policies") == []
    team.put(OWN, {"agents": ["support-*-eu*", "helpdesk", "support-"], "mode": mode})


@pytest.mark.one_engine
def test_a_glob_is_accepted_exactly_if_all_that_it_matches_is_the_keys(vigil):
    ids = ["".join(each) for size in range(1, 6) for each in itertools.product("abx", repeat=size)]
    glob = st.text("ab*", min_size=1, max_size=4)

    @settings(max_examples=60, suppress_health_check=[HealthCheck.too_slow])
    @given(st.lists(glob, min_size=1, max_size=2), glob)
    def check(bound, wanted):
        team = vigil.new_key("policy", policies=["support"], agents=bound)
        covered = [each for each in ids if fnmatchcase(each, wanted)]
        within = all(any(fnmatchcase(each, own) for own in bound) for each in covered)

        assert team.request("PUT", OWN, {"agents": [wanted]}).status == (200 if within else 403)
        vigil.request("DELETE", OWN)

    check()


@pytest.mark.parametrize("wider", [{}, {"agents": ["support-*", "billing"]}])
def test_a_policy_that_an_admin_widened_is_the_admins(vigil, team, wider):
    team.put(OWN, OPEN)
    digest = vigil.put(OWN, {"default": "deny"} | wider)["policy_digest"]

    for method, body in [("PUT", OPEN), ("PUT", OPEN | {"mode": "shadow"}), ("DELETE", None)]:
        reply = team.request(method, OWN, body)
        assert reply.status == 403 and "wider" in reply.message
    assert team.get(OWN)["policy_digest"] == digest


def test_other_policies_cannot_be_seen_or_changed(vigil, team):
    own = team.put(OWN, OPEN)["policy_digest"]
    vigil.put("/policy?name=twin", OPEN)
    vigil.put("/policy", OPEN)
    secret = vigil.put("/policy?name=baseline", "default: abstain")["policy_digest"]
    before = vigil.items("/policies")

    for query in ("", "?name=twin", "?name=baseline", "?name=absent"):
        for method in ("GET", "PUT", "DELETE"):
            reply = team.request(method, f"/policy{query}", OPEN, {"If-Match": '"other"'})
            assert reply.status == 403 and "sha256" not in reply.message, (method, query)
        assert team.request("GET", f"/policy/versions{query}").status == 403
    assert team.request("GET", f"/policy?digest={secret}").status == 404
    assert team.request("GET", f"{OWN}&digest={secret}").status == 404
    assert team.request("GET", f"/policy?name=twin&digest={own}").status == 403
    assert team.get(f"/policy?digest={own}")["name"] == "support"
    assert [each["name"] for each in team.items("/policies?limit=1")] == ["support"]
    assert [each["name"] for each in team.items("/policy/versions?name=support")] == ["support"]
    assert vigil.items("/policies") == before


def test_the_key_shows_what_it_is_bound_to(vigil, team):
    for shown in (team.get("/keys/self"), vigil.items("/keys")[0]):
        assert shown["policies"] == ["support", "trial"]
        assert shown["agents"] == ["support-*", "helpdesk"]
