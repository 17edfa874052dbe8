import pytest

from tests.support.grants import POLICY, submit

pytestmark = pytest.mark.one_engine


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY)
    return vigil.agent()


def test_a_grant_is_shown_before_it_is_given_then_listed_and_ended(cli, agent):
    action_id = submit(agent, "gh pr comment '7\u202e\nFor 1m'; make")["action_id"]
    for answer in ("", "n\n"):
        declined = cli("reviews", "release", action_id, "--grant", "90m", input=answer, code=1)
        assert cli.json("grants", "list") == [] and len(cli.json("reviews", "list")) == 1
    assert [" ".join(line.split()) for line in declined.stderr.splitlines()[1:6]] == [
        r'Allows "commenting on pull request 7⟨U+202E⟩\nFor 1m", under the rule comments',
        'Allows "running make", under the policy\'s default',
        'Agent "assistant"',
        'Conversation "first"',
        "For 1h30m",
    ]

    cli("reviews", "release", action_id, "--grant", "90m", input="y\n")
    assert submit(agent, "make test")["allowed"]
    assert "running make" in cli("grants", "list", "--agent", "assistant").stdout
    cli("grants", "end", cli.json("grants", "list")[0]["id"])
    assert not submit(agent, "make test")["allowed"]


def test_a_script_gives_a_grant_with_yes(cli, agent):
    action_id = submit(agent, "make")["action_id"]
    cli("reviews", "release", action_id, "--grant", "25h", "--yes", code=3)

    released = cli.json("reviews", "release", action_id, "--grant", "1h", "--yes")
    assert released["review"] == "released" and submit(agent, "make test")["allowed"]


def test_a_hold_that_offers_no_grant_is_left_open(cli, agent):
    action_id = submit(agent, "ls; deploy now")["action_id"]
    refused = cli("reviews", "release", action_id, "--grant", "1h", "--yes", code=3)

    assert "offers no grant" in refused.stderr and len(cli.json("reviews", "list")) == 1
    assert '"part": "deploy now"' in cli("reviews", "show", action_id).stdout


def test_can_ask(cli, agent):
    words = ("agents", "ask", "Bash", "--args", '{"command": "make"}')
    assert cli.json(*words, "--can-ask", code=1, VIGIL_AGENT_KEY=agent.key)["gate_status"] == "ask"
    assert cli.json(*words, code=1, VIGIL_AGENT_KEY=agent.key)["gate_status"] == "hold"
