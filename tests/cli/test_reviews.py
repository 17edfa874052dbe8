import pytest

from tests.support import approvals

pytestmark = pytest.mark.one_engine


@pytest.fixture
def cli(cli):
    cli.env["VIGIL_AGENT_KEY"] = cli("keys", "create", "bot", "--agent", "team/bot").stdout.strip()
    return cli


def hold(cli, args="{}"):
    return cli.json("agents", "ask", "pay", "--args", args, code=1)["action_id"]


def test_a_release_allows_the_call_once(cli):
    action_id = hold(cli)
    assert [row["action_id"] for row in cli.json("reviews", "list")] == [action_id]
    cli("reviews", "release", action_id, "--note", "Checked")
    assert cli.json("reviews", "list") == []
    assert cli("agents", "ask", "pay").stdout.startswith("Allowed")
    assert cli("agents", "ask", "pay", code=1).stdout.startswith("Not allowed")
    cli("reviews", "reject", action_id, code=6)


def test_whoever_escalates_leaves_the_verdict_to_another(cli, vigil):
    action_id = hold(cli)
    cli("reviews", "escalate", action_id)
    cli("reviews", "reject", action_id, code=4)
    cli("reviews", "reject", action_id, "--note", "No", VIGIL_API_KEY=vigil.new_key("review").key)
    assert cli.json("reviews", "list", "--state", "rejected")[0]["note"] == "No"
    assert "rejection" in cli("agents", "show", "team/bot").stdout


def test_show_gives_every_argument_exactly(cli):
    long = "x" * 100_000
    args = (
        r'{"to": "ac\u200bme\u202e ", "n": 1.00000000000000000001, "text": "5", "none": null, '
        rf'"id": 9007199254740993, "k\u001b": ["a, b", "\r\n[red]"], "long": "{long}"}}'
    )
    lines = cli("reviews", "show", hold(cli, args)).stdout.partition("\nargs ")[2].splitlines()
    assert [line.strip() for line in lines] == [
        "{",
        '"id": 9007199254740993,',
        r'"k\u001b": [',
        '"a, b",',
        r'"\r\n[red]"',
        "],",
        f'"long": "{long}",',
        '"n": 1.00000000000000000001,',
        '"none": null,',
        '"text": "5",',
        '"to": "ac⟨U+200B⟩me⟨U+202E⟩ "',
        "}",
    ]


def test_show_says_when_it_has_no_arguments_to_show(cli, vigil):
    result = cli("reviews", "show", hold(cli), VIGIL_API_KEY=vigil.new_key("read").key)
    assert "lacks the scope review" in result.stderr


def test_a_collapsed_agent_is_refused_until_it_is_restored(cli, vigil):
    vigil.put("/policy", "default: pass")
    cli("agents", "ask", "read")
    cli("agents", "collapse", "team/bot", "--note", "Leaked")
    assert "collapsed" in cli("agents", "list").stdout
    cli("agents", "ask", "read", code=1)
    cli("agents", "restore", "team/bot")
    cli("agents", "ask", "read")
    statuses = [row["gate_status"] for row in cli.json("agents", "actions", "team/bot")]
    assert statuses == ["pass", "collapse", "collapse", "pass"]


def test_show_gives_each_objections_policy_and_counters(cli, vigil):
    budget = {"id": "budget", "when": "counters.paid + args.amount > 5", "then": "hold"}
    policy = {"default": "pass", "counters": {"paid": {"add": "args.amount"}}, "rules": [budget]}
    vigil.put("/policy?name=finance", policy)
    cli("agents", "ask", "pay", "--args", '{"amount": 4.25}')
    shown = " ".join(cli("reviews", "show", hold(cli, '{"amount": 1}')).stdout.split())

    assert '"policy": "finance"' in shown and '"name": "paid", "value": 4.25' in shown


def test_lists_take_the_filters_of_the_api(cli, vigil):
    vigil.put("/policy", {"rules": [{"id": "no", "when": 'tool == "wipe"', "then": "deny"}]})
    paid = hold(cli)
    chat = ["--context", '{"conversation_id": "chat"}']
    mailed, wiped = (
        cli.json("agents", "ask", tool, *chat, code=1)["action_id"] for tool in ("mail", "wipe")
    )

    def listed(*words):
        return [row["action_id"] for row in cli.json(*words)]

    assert listed("agents", "actions", "--tool", "pay") == [paid]
    assert listed("agents", "actions", "--rule", "no") == [wiped]
    assert listed("agents", "actions", "team/bot", "--gate-status", "hold") == [mailed, paid]
    assert listed("reviews", "list", "--conversation-id", "chat") == [mailed]


def test_two_people_approve_and_one_withdraws(cli, vigil):
    vigil.put("/policy", approvals.POLICY)
    first = approvals.person(vigil, "first", "finance")
    action_id = approvals.refund(vigil.agent())["action_id"]
    assert "nobody could release it" in cli("reviews", "list").stdout
    assert "Nobody could release this hold" in cli("reviews", "show", action_id).stdout
    second = approvals.person(vigil, "second", "finance")

    said = cli("reviews", "release", action_id, VIGIL_API_KEY=first.key).stdout

    assert said.startswith("Approved") and "2 people from finance (1 of 2 so far)" in said
    shown = " ".join(cli("reviews", "show", action_id).stdout.split())
    assert "approved_by first cannot_release only a person" in shown
    assert "Released" in cli("reviews", "release", action_id, VIGIL_API_KEY=second.key).stdout
    assert cli.json("reviews", "withdraw", action_id, "--note", "No.")["review"] == "rejected"
