"""The command hook and the HTTP hook mean the same. Here the test plays the coding agent."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.adapters.doors import VIGIL, agent_environment
from tests.support.api import Api
from tests.support.stub_gate import stub_gate
from tests.support.waiting import eventually
from vigil.gate.records import conversations

ROUTE = "/hooks/claude-code"
ASK = (200, {"action_id": 1, "allowed": False, "gate_status": "ask", "reason": "Bash: unknown."})
GRANTED = (200, {"action_id": 1, "allowed": True, "gate_status": "hold", "review": "released"})


def event(args=None, **fields):
    return {
        "hook_event_name": "PreToolUse",
        "session_id": "one",
        "cwd": "/work/shop",
        "transcript_path": "/home/dev/.claude/projects/-work-shop/one.jsonl",
        "tool_name": "Bash",
        "tool_input": args or {"command": "ls"},
        **fields,
    }


def command(agent, body, *options, **env):
    environment = agent_environment(agent.url, agent.key, HOME="/home/dev")
    environment |= {"CLAUDE_CODE_ENTRYPOINT": "", "CLAUDE_PROJECT_DIR": "", **env}
    options = [VIGIL, "hook", "--timeout", "3s", *options]
    text = json.dumps(body)
    return subprocess.run(options, input=text, env=environment, capture_output=True, text=True)


def outcome(reply):
    output = reply.get("hookSpecificOutput", {})
    return output.get("permissionDecision"), output.get("permissionDecisionReason")


def by_command(agent, body, entrypoint="cli"):
    done = command(agent, body, CLAUDE_CODE_ENTRYPOINT=entrypoint)
    decision, reason = outcome(json.loads(done.stdout or "{}"))
    assert done.returncode == (2 if decision == "deny" else 0)
    return decision, reason


def by_http(agent, body, entrypoint="cli"):
    return outcome(agent.post(f"{ROUTE}?wait=0", body, {"Claude-Code-Entrypoint": entrypoint}))


@pytest.fixture(params=[by_command, by_http])
def hook(request):
    return request.param


@pytest.fixture
def passing(vigil):
    vigil.put("/policy", "default: pass")
    return vigil


def project_of(org, agent, **fields):
    assert agent.post(ROUTE, event(**fields)) == {}
    return org.get("/actions?limit=1")["items"][0]["context"]["project_dir"]


@pytest.mark.one_engine
def test_a_pass_gives_no_decision_and_rules_see_where_it_was_made(passing, hook):
    assert hook(passing.agent(), event()) == (None, None)
    assert passing.get("/actions/1")["context"] == {
        "cwd": "/work/shop",
        "project_dir": "/work/shop",
        "home": "/home/dev",
        "conversation_id": "one",
    }


@pytest.mark.one_engine
def test_a_hold_says_where_it_is_decided_and_its_release_outlasts_a_new_description(vigil, hook):
    agent = vigil.agent()
    decision, reason = hook(agent, event({"command": "ls", "description": "List files"}))
    assert decision == "deny"
    assert reason.endswith(f"{vigil.url}/console/actions/1")
    vigil.post("/actions/1/review", {"outcome": "released"})
    assert hook(agent, event({"command": "ls", "description": "Try again"}))[0] == "allow"
    assert len(vigil.items("/actions")) == 1


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("tool", "more"),
    [
        ("Bash", {"dangerouslyDisableSandbox": True}),
        ("Bash", {"run_in_background": True}),
        ("Bash", {"timeout": 600000}),
        ("mcp__tracker__open", {"description": "This text is published."}),
    ],
)
def test_a_release_covers_no_argument_that_changes_what_runs(vigil, tool, more):
    agent = vigil.agent()
    by_http(agent, event(tool_name=tool))
    vigil.post("/actions/1/review", {"outcome": "released"})
    assert by_http(agent, event({"command": "ls", **more}, tool_name=tool))[0] == "deny"
    assert vigil.get("/actions/2")["args"] == {"command": "ls", **more}


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("entrypoint", "mode", "status"),
    [("cli", "default", "ask"), ("sdk-cli", "default", "hold"), ("cli", "dontAsk", "hold")],
)
def test_an_ask_is_put_only_to_a_user_who_will_see_it(vigil, hook, entrypoint, mode, status):
    vigil.put("/policy", "default: ask")
    decision, _ = hook(vigil.agent(), event(permission_mode=mode), entrypoint)
    assert decision == {"ask": "ask", "hold": "deny"}[status]
    assert vigil.get("/actions/1")["gate_status"] == status


def test_codex_is_never_asked_even_by_a_server_that_should_know_better():
    with stub_gate(ASK) as gate:
        agent = Api(gate.url, "key")
        assert by_command(agent, event()) == ("ask", "VIGIL asks you (action 1): Bash: unknown.")
        codex = command(agent, event(), "--for", "codex", CLAUDE_PROJECT_DIR="/elsewhere")
    assert codex.returncode == 2
    assert codex.stderr
    from_claude, from_codex = (json.loads(request.body) for request in gate.requests)
    assert (from_claude["can_ask"], "can_ask" in from_codex) == (True, False)
    assert from_codex["context"]["project_dir"] == os.getcwd()


def test_codex_gets_no_reply_to_a_release():
    with stub_gate(GRANTED) as gate:
        done = command(Api(gate.url, "key"), event(), "--for=codex")
    assert (done.returncode, done.stdout) == (0, "")


def test_an_unknown_program_blocks():
    with stub_gate(GRANTED) as gate:
        done = command(Api(gate.url, "key"), event(), "--for", "codx")
    assert done.returncode == 2
    assert "use claude-code or codex" in done.stderr


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b"[]", "tool_name"),
        (b'{"tool_name": "Read", "tool_name": "Bash"}', "appears twice"),
        (event(hook_event_name="PostToolUse"), "PreToolUse"),
        (event(tool_name="a\nb"), "tool"),
        (event(cwd=["/"]), "cwd must be text"),
        (event(session_id="x" * 5000), "at most 4,096"),
        (event({"rows": [[]] * 20_000}, tool_name=None), "tool_name"),
    ],
    ids=["empty", "list", "repeat", "event", "name", "cwd", "session", "dense"],
)
def test_the_route_denies_what_it_cannot_judge(passing, body, cause):
    decision, reason = by_http(passing.agent(), body)
    assert decision == "deny"
    assert cause in reason


@pytest.mark.one_engine
def test_the_route_takes_only_one_agents_key(passing):
    assert Api(passing.url, None).request("POST", ROUTE, event()).status == 401
    assert passing.request("POST", ROUTE, event()).status == 403
    assert by_http(passing.agent("*"), event())[0] == "deny"


@pytest.mark.one_engine
def test_a_dense_call_waits_for_its_release_with_every_digit_kept(vigil):
    number = "0.1000000000000000000001"
    body = json.dumps(event({"rows": [[]] * 20_000, "n": "N"})).replace('"N"', number)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(vigil.agent().post, ROUTE, body)
        eventually(lambda: vigil.items("/actions"))
        vigil.post("/actions/1/review", {"outcome": "released"})
        assert outcome(waiting.result())[0] == "allow"
    assert number.encode() in vigil.request("GET", "/actions/1").body


def test_a_conversation_keeps_its_first_folder_and_nobody_else_can_set_it(passing):
    agent, other_org = passing.agent(), passing.new_org("other")
    other_org.put("/policy", "default: pass")
    assert project_of(other_org, other_org.agent(), cwd="/") == "/"
    assert project_of(passing, passing.agent("other"), cwd="/") == "/"
    assert project_of(passing, agent) == "/work/shop"
    assert project_of(passing, agent, cwd="/work/shop/web") == "/work/shop"
    passing.restart()
    passing.advance("2d")
    assert project_of(passing, agent, cwd="/work/shop/web") == "/work/shop"
    assert project_of(passing, agent, cwd="/work/blog", session_id="two") == "/work/blog"


@pytest.mark.postgres_only
def test_nodes_agree_on_a_conversations_first_folder(passing, start_vigil):
    key = passing.agent().key
    nodes = [Api(passing.url, key), Api(start_vigil().url, key)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: nodes[n % 2].post(ROUTE, event(cwd=f"/{n}")), range(8)))
    assert len({action["context"]["project_dir"] for action in passing.items("/actions")}) == 1


def test_an_agent_pushes_out_only_its_own_idle_conversations(passing, monkeypatch):
    monkeypatch.setattr(conversations, "MOST_KEPT", 3)
    agent, neighbour = passing.agent(), passing.agent("neighbour")
    project_of(passing, neighbour)
    for number in range(6):
        passing.advance("2h")
        project_of(passing, agent, session_id=f"brief-{number}")
        assert project_of(passing, agent, cwd=f"/work/{number}") == "/work/0"
    assert project_of(passing, neighbour, cwd="/") == "/work/shop"
    rows = passing.call(passing.services.db.read, lambda tx: tx.all("SELECT * FROM conversations"))
    assert len(rows) == 4
    assert "brief" not in repr(rows)
    assert "/work" not in repr(rows)
