import pytest

pytestmark = pytest.mark.one_engine

POLICY = """\
agents: [support-*]
counters:
  refunds: {when: 'tool == "refund"', per: agent}
"""


def test_a_team_pushes_shows_lists_and_deletes_its_policy(cli, vigil):
    vigil.put("/policy?name=baseline", "default: abstain")
    made = cli("keys", "create", "team", "--policy", "support", "--agents", "support-*")
    team = {"VIGIL_API_KEY": made.stdout.strip()}
    push = ("policy", "push", "-", "--name", "support")

    assert "start at zero: refunds" in cli(*push, input=POLICY, **team).stdout
    shadow = cli(*push, input=f"{POLICY}mode: shadow\n", **team).stdout
    assert shadow.startswith("In shadow: sha256:") and "zero" not in shadow
    assert cli("policy", "show", "--name", "support", **team).stdout.startswith(POLICY)
    rows = [line.split()[:3] for line in cli("policy", "list").stdout.splitlines()[1:]]
    assert rows == [["baseline", "enforce", "*"], ["support", "shadow", "support-*"]]
    versions = cli.json("policy", "versions", "--name", "support", **team)
    assert [each["mode"] for each in versions] == ["shadow", "enforce"]
    assert "name one of support" in cli("policy", "show", code=4, **team).stderr
    cli("policy", "delete", code=2)
    cli("policy", "delete", "--name", "support", **team)
    assert cli.json("policy", "list", **team) == []


def test_if_match_keeps_a_push_from_undoing_another(cli, vigil):
    push = ("policy", "push", "-", "--if-match")
    first = cli.json(*push, "none", input="default: deny")["policy_digest"]
    second = cli.json(*push, first, input="default: alert")["policy_digest"]

    for stale in (first, "none"):
        assert second in cli(*push, stale, input="default: pass", code=6).stderr
    cli(*push, "", input="default: pass", code=2)
    cli("policy", "push", "-", "--name", "", input="default: pass", code=3)
    cli("policy", "delete", "--name", "default", "--if-match", first, code=6)
    assert vigil.get("/policy")["policy_digest"] == second


def test_keys_take_a_person_and_need_both_bindings(cli):
    key = cli.json("keys", "create", "bot", "--agent", "bot", "--person", "owner@example.com")

    assert (key["scopes"], key["person"]) == (["agent"], "owner@example.com")
    assert "owner@example.com" in cli("keys", "list").stdout
    for half in (["--policy", "support"], ["--scope", "policy"]):
        assert "--agents" in cli("keys", "create", "team", *half, code=2).stderr
