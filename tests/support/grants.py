"""A small shell policy with asks and grants, and short ways to use it."""

import json

POLICY = """\
default: ask
hold_timeout: 15m
shell: {Bash: command}
grant: 'command.program == "make" ? "running make" : ""'
rules:
  - {id: reads, when: 'command.program in ["ls", "echo"]', then: pass}
  - id: comments
    when: command.program == "gh" && command.args[0] == "pr" && command.args[1] == "comment"
    then: hold
    reason: Others will read this.
    grant: '"commenting on pull request " + command.args[2]'
  - id: push
    when: command.program == "git" && command.args[0] == "push"
    then: ask
    grant: '"pushing to " + command.args[1]'
  - {id: deploys, when: 'command.program == "deploy"', then: hold}
  - {id: wipes, when: 'command.program == "wipe"', then: deny}
  - {id: escapes, when: 'command.program == "escape"', then: collapse}
"""


def shell_call(command, conversation="first", **more):
    context = {} if conversation is None else {"conversation_id": conversation}
    return {"tool": "Bash", "args": {"command": command}, "context": context, **more}


def submit(agent, command, conversation="first", **more):
    return agent.post("/actions", shell_call(command, conversation, **more))


def review(api, held, outcome="released", **more):
    return api.request("POST", f"/actions/{held['action_id']}/review", {"outcome": outcome, **more})


def give(api, agent, command, conversation="first", duration="1h"):
    """Has the call held, releases it with a grant, uses the release, and returns the grants."""
    held = submit(agent, command, conversation)
    assert review(api, held, grant=duration).status == 200
    assert submit(agent, command, conversation)["action_id"] == held["action_id"]
    return api.items(f"/grants?action_id={held['action_id']}")


def entries(api, kind):
    """The ledger's entries of one kind, oldest first."""
    everything = [json.loads(item["entry"]) for item in api.items("/ledger")]
    return [entry for entry in reversed(everything) if entry["kind"] == kind]
