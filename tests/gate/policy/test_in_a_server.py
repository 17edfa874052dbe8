import pytest

pytestmark = pytest.mark.one_engine


def test_a_call_that_kills_its_worker_is_denied_and_the_next_is_judged(vigil):
    growing = "[args.s]" + ".map(a, a + a + a + a + a + a + a + a)" * 7 + ".size() == 1"
    rules = [
        {"id": "growing", "when": f'tool == "grow" && {growing}', "then": "pass"},
        {"id": "large", "when": 'tool == "read" && args.s.endsWith("x")', "then": "pass"},
    ]
    vigil.put("/policy", {"default": "deny", "rules": rules})
    agent, args = vigil.agent(), {"s": "x" * 500_000}
    killed = agent.post("/actions", {"tool": "grow", "args": args})
    assert killed["gate_status"] == "deny"
    assert "too costly" in killed["reason"]
    assert agent.post("/actions", {"tool": "read", "args": args})["allowed"]


def test_a_policy_that_holds_everything_is_still_a_policy(vigil):
    digest = vigil.put("/policy", "default: hold")["policy_digest"]
    assert vigil.get("/policy")["policy_digest"] == digest
    assert "no rule matched" in vigil.agent().post("/actions", {"tool": "t", "args": {}})["reason"]
