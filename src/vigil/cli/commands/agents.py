"""`vigil agents`: agents' records, and the switch that stops one."""

import time

import click

from vigil.cli.exits import Exit
from vigil.cli.options import OneOf, action_filters, json_object, note_option
from vigil.cli.output import (
    json_option,
    limit_option,
    print_detail,
    print_table,
    report,
    say,
    time_column,
)
from vigil.cli.remote import Remote, given
from vigil.client.api import segment
from vigil.client.patience import pause_for
from vigil.times import SECOND, parse_duration

agent_argument = click.argument("agent_id")


@click.group("agents")
def command() -> None:
    """See agents and their calls; collapse and restore them.

    \b
    Example:
      vigil agents collapse billing --note "Its key has leaked"
    """


@command.command("list")
@limit_option
@json_option
def list_agents(limit: int, as_json: bool) -> None:
    """List the agents that have acted.

    \b
    Example:
      vigil agents list
    """
    print_table(
        Remote().items("/agents", limit=limit),
        {"Agent": "agent_id", "State": "state", "BII": "bii", "Open holds": "open_holds"},
        as_json=as_json,
        empty="No agent has acted yet. `vigil keys create NAME --agent AGENT_ID` makes its key.",
    )


@command.command()
@agent_argument
@json_option
def show(agent_id: str, as_json: bool) -> None:
    """Show an agent's state, its score and the entries behind it.

    \b
    Example:
      vigil agents show billing
    """
    agent = Remote().get(f"/agents/{segment(agent_id)}")
    if as_json:
        print_detail(agent, as_json=True)
        return
    entries = agent.pop("entries")
    print_detail(agent)
    say("")
    print_table(
        entries,
        {
            "Entry": "ledger_seq",
            "Time": time_column("created_at"),
            "Kind": "kind",
            "Action": "action_id",
            "BII after": "bii",
        },
        empty="Nothing has moved its score.",
    )


@command.command()
@click.argument("agent_id", required=False)
@action_filters
@click.option("--gate-status", type=OneOf("vigil.gate.policy:Status"), help="Only this verdict.")
@limit_option
@json_option
def actions(agent_id: str | None, limit: int, as_json: bool, **filters: str | None) -> None:
    """List the calls of one agent or of all, newest first.

    `vigil reviews show` shows one, with its arguments.

    \b
    Example:
      vigil agents actions billing --limit 20
      vigil agents actions --tool refund --gate-status deny
    """
    print_table(
        Remote().items("/actions", limit=limit, agent_id=agent_id, **filters),
        {
            "ID": "action_id",
            "Time": time_column("created_at"),
            "Agent": "agent_id",
            "Tool": "tool",
            "Status": "gate_status",
            "Review": "review",
            "Rule": "rule",
        },
        as_json=as_json,
        empty="No calls.",
    )


@command.command()
@click.argument("tool")
@click.option("--args", metavar="JSON", help="The call's arguments: an object, or file:PATH.")
@click.option("--context", metavar="JSON", help="What the agent's harness knows, likewise.")
@click.option("--agent", metavar="AGENT_ID", help="The agent, if the key is for any ('*').")
@click.option("--wait", metavar="DURATION", help="Wait this long for a reviewer, up to 60s.")
@click.option("--can-ask", is_flag=True, help="Take `ask` for an answer, in place of a hold.")
@json_option
def ask(
    tool: str,
    args: str | None,
    context: str | None,
    agent: str | None,
    wait: str | None,
    can_ask: bool,
    as_json: bool,
) -> None:
    """Ask the gate about a call, as the agent of VIGIL_AGENT_KEY.

    The call is real: it is recorded, and uses up a release. Exits with 0 only if it is allowed.

    \b
    Example:
      vigil agents ask deploy --args '{"to": "production"}' --wait 60s && ./deploy
    """
    seconds = parse_duration(wait, "--wait") / SECOND if wait else 0
    call: dict[str, object] = {"tool": tool, "args": json_object(args, "--args"), "wait": seconds}
    call |= given(
        context=json_object(context, "--context"), agent_id=agent, can_ask=can_ask or None
    )
    api = Remote(key_variable="VIGIL_AGENT_KEY")
    deadline = time.monotonic() + seconds
    while True:
        decision = api.json("POST", "/actions", call, timeout=api.timeout + seconds)
        left = deadline - time.monotonic()
        if decision["allowed"] or decision["review"] not in ("pending", "escalated") or left <= 0:
            break
        # The server answers a wait at once while the key has too many open.
        time.sleep(min(pause_for(None), left))
        call["wait"] = round(max(deadline - time.monotonic(), 0), 3)
    allowed = decision["allowed"] is True
    state = decision["review"] or decision["gate_status"]
    message = f"action {decision['action_id']}, {state}. {decision['reason']}"
    report(decision, f"{'Allowed' if allowed else 'Not allowed'}: {message}", as_json=as_json)
    if not allowed:
        raise SystemExit(Exit.FAILED)


@command.command()
@agent_argument
@note_option
@json_option
def collapse(agent_id: str, note: str | None, as_json: bool) -> None:
    """Refuse all that an agent does, until it is restored.

    Its open holds are rejected, and its unused releases voided.

    \b
    Example:
      vigil agents collapse billing --note "Its key has leaked"
    """
    agent = Remote().post(f"/agents/{segment(agent_id)}/collapse", {"note": note})
    report(agent, f"Collapsed {agent_id}: all its calls are refused.", as_json=as_json)


@command.command()
@agent_argument
@note_option
@json_option
def restore(agent_id: str, note: str | None, as_json: bool) -> None:
    """End a collapse, and reset the agent's score.

    \b
    Example:
      vigil agents restore billing --note "It has a new key"
    """
    agent = Remote().post(f"/agents/{segment(agent_id)}/restore", {"note": note})
    report(agent, f"Restored {agent_id}.", as_json=as_json)
