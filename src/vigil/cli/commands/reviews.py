"""`vigil reviews`: deciding the calls that the gate holds."""

import sys

import click

from vigil.cli.approval_lines import approval_facts, list_entry, still_needed
from vigil.cli.exits import Exit, Failure
from vigil.cli.grant_offer import offer_lines
from vigil.cli.options import OneOf, action_filters, note_option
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
from vigil.times import format_duration, parse_duration

action_argument = click.argument("action_id", type=int)

# In a terminal the end stays in view, so what will run comes last.
_LAST = ("grant_offer", "objections", "context", "tool", "args")


@click.group("reviews")
def command() -> None:
    """See held calls, and release, reject or escalate them.

    \b
    Example:
      vigil reviews list
      vigil reviews show 42
      vigil reviews release 42 --note "Checked the invoice"
    """


@command.command("list")
@click.option(
    "--state",
    type=OneOf("vigil.gate.records.hold:Review", "open"),
    default="open",
    show_default=True,
    help="Open is pending or escalated.",
)
@click.option("--agent", metavar="AGENT_ID", help="Only this agent's.")
@action_filters
@limit_option
@json_option
def list_reviews(
    state: str, agent: str | None, limit: int, as_json: bool, **filters: str | None
) -> None:
    """List holds, newest first.

    \b
    Example:
      vigil reviews list --agent billing
    """
    holds = list(Remote().items("/actions", limit=limit, review=state, agent_id=agent, **filters))
    print_table(
        holds,
        {
            "ID": "action_id",
            "Agent": "agent_id",
            "Tool": "tool",
            "Review": "review",
            "Expires": time_column("expires_at"),
            **({"Needs": list_entry} if any(map(list_entry, holds)) else {}),
            "Reason": "reason",
        },
        as_json=as_json,
        empty=f"No {state} holds.",
    )


@command.command()
@action_argument
@json_option
def show(action_id: int, as_json: bool) -> None:
    """Show an action, with every argument exactly as it will run.

    Nothing is cut or rounded. A character that is invisible, or that changes the direction of
    text, is shown by its number: U+202E in angle brackets.

    \b
    Example:
      vigil reviews show 42
    """
    action = Remote().get(f"/actions/{action_id}")
    if not as_json:
        facts = {name: value for name, value in action.items() if name not in (*_LAST, "salt")}
        facts |= {"approval": None} | approval_facts(action)
        action = {
            name: value
            for name, value in (facts | {name: action[name] for name in _LAST}).items()
            if value not in (None, [])
        }
    print_detail(action, as_json=as_json)
    if action.get("args") is None:
        say(
            "No arguments are shown: this key lacks the scope review, or they are erased.", err=True
        )


@command.command()
@action_argument
@note_option
@click.option("--grant", metavar="DURATION", help="Also allow calls of its kind, for up to 24h.")
@click.option("--yes", is_flag=True, help="Give the grant without being asked to confirm it.")
@json_option
def release(action_id: int, note: str | None, grant: str | None, yes: bool, as_json: bool) -> None:
    """Let a held call run, once.

    If its rule asks for several people, this is your approval. With --grant, it first shows what
    the grant would cover, and asks you to confirm.

    \b
    Example:
      vigil reviews release 42 --note "Checked the invoice"
      vigil reviews release 43 --grant 1h
    """
    if grant is not None:
        _show_offer(action_id, grant)
        if not yes:
            _confirm()
    _decide(action_id, "released", note, as_json, grant)


@command.command()
@action_argument
@note_option
@json_option
def reject(action_id: int, note: str | None, as_json: bool) -> None:
    """Refuse a held call. This lowers its agent's score.

    \b
    Example:
      vigil reviews reject 42 --note "Not one of our payees"
    """
    _decide(action_id, "rejected", note, as_json)


@command.command()
@action_argument
@note_option
@json_option
def escalate(action_id: int, note: str | None, as_json: bool) -> None:
    """Leave a hold to someone else, with a fresh timeout.

    \b
    Example:
      vigil reviews escalate 42 --note "Over my limit"
    """
    _decide(action_id, "escalated", note, as_json)


@command.command()
@action_argument
@note_option
@json_option
def withdraw(action_id: int, note: str | None, as_json: bool) -> None:
    """Take back a release that is not yet used. The call is then rejected.

    \b
    Example:
      vigil reviews withdraw 42 --note "The invoice was a duplicate"
    """
    action = Remote().post(f"/actions/{action_id}/withdraw", given(note=note))
    message = f"Withdrew the release of {action_id}: {action['tool']} by {action['agent_id']}."
    report(action, message, as_json=as_json)


def _show_offer(action_id: int, grant: str) -> None:
    duration = format_duration(parse_duration(grant, "--grant"))
    offer = Remote().get(f"/actions/{action_id}")["grant_offer"]
    if offer is None:
        raise Failure(
            f"action {action_id} offers no grant: it needs an open hold under today's policy, "
            "a rule with a `grant`, and a key with the scope review",
            Exit.INVALID,
        )
    say(f"This releases action {action_id}, and lets later calls run without a review:", err=True)
    for line in offer_lines(offer, duration):
        say(f"  {line}", err=True)


def _confirm() -> None:
    click.echo("Give this grant? [y/N] ", nl=False, err=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Failure("nothing was released. Answer y, or in a script, pass --yes")


def _decide(
    action_id: int, outcome: str, note: str | None, as_json: bool, grant: str | None = None
) -> None:
    review = given(outcome=outcome, note=note, grant=grant)
    action = Remote().post(f"/actions/{action_id}/review", review)
    call = f"{action_id}: {action['tool']} by {action['agent_id']}."
    message = f"{outcome.capitalize()} {call}"
    if outcome == "released" and (needed := still_needed(action)):
        message = f"Approved {call} It stays held, and needs {needed}."
    if action["approval"] and action["approval"]["unreleasable"]:
        message += f" {action['approval']['unreleasable']}"
    if grant:
        message += " The grant is in force: see `vigil grants list`."
    report(action, message, as_json=as_json)
