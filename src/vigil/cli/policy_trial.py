"""`vigil policy test`: replays calls under a policy, and prints what would change."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from vigil.cli.output import json_option, print_json, print_table, say
from vigil.client.api import Api
from vigil.errors import Forbidden, Invalid

if TYPE_CHECKING:
    from vigil.gate.policy import Policy
    from vigil.gate.policy.trial.replay import Trial

_TOP = 15
_EXAMPLE_WIDTH = 70

policy_file = click.argument("file", type=click.File("rb"))


@click.command()
@policy_file
@click.option(
    "--calls",
    type=click.Path(exists=True, allow_dash=True),
    help="Replay this file of calls, or Claude Code's transcripts (a file or a folder), offline.",
)
@click.option(
    "--name",
    default="default",
    help="The name that you would push it under. The org's other policies judge beside it.",
)
@click.option("--agent", help="Replay only this agent's recorded actions.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=10_000,
    show_default=True,
    help="How many of the newest recorded actions to replay.",
)
@json_option
def test(
    file: BinaryIO, calls: str | None, name: str, agent: str | None, limit: int, as_json: bool
) -> None:
    """Show what a policy would change or interrupt.

    Replays the org's recorded actions, which needs a key with the review scope, or a file.

    \b
    Example:
      vigil policy test policy.yaml
      vigil policy test support.yaml --name support
      vigil policy test policy.yaml --calls calls.jsonl
      vigil policy test policy.yaml --calls ~/.claude/projects
    """
    import asyncio

    from vigil.gate.policy.trial.replay import Trial, replay

    if calls and agent:
        raise click.UsageError("--agent chooses among recorded actions; leave it out with --calls")
    policy = load_policy(file)
    if calls:
        trial = Trial(name, policy)
        report = asyncio.run(replay(trial, _from_path(calls)))
    else:
        with Api() as api:
            _require_review_scope(api)
            trial = Trial(name, policy, _enforced(api), agent)
            report = asyncio.run(replay(trial, _recorded(api, trial, limit)))
    if as_json:
        print_json(report)
        return
    if report["uncompared"] < report["calls"] or not report["interrupted"]:
        columns = {"Tool": "tool", "Was": "was", "Now": "now", "Rule": "rule"}
        columns |= {"Policy": "policy"} if len(trial.policies) > 1 else {}
        columns |= {"Calls": "calls", "First": "first"}
        print_table(report["changes"], columns, empty="No change.")
    if report["interrupted"]:
        _print_interruptions(report)
    totals = ", ".join(f"{count} {status}" for status, count in report["verdicts"].items())
    say(f"Replayed {report['calls']} ({totals or 'nothing'}); {report['changed']} would change.")
    if report["uncompared"]:
        say(
            f"Not compared: {report['uncompared']} with no gate_status to say what they got before."
        )
    if any(each.fields.counters for each in trial.policies.values()):
        say("Counters started at zero with the oldest call that was replayed.")
    if report["uncovered"]:
        say(f"Left out {report['uncovered']}: by agents that the policy does not cover.")
    if report["unreadable"]:
        say(f"Left out {report['unreadable']}: transcript lines that are not valid JSON.")
    if report["skipped"]:
        say(f"Skipped {report['skipped']}: arguments erased, or not decided by the policy.")


def _print_interruptions(report: dict[str, Any]) -> None:
    titles = {"rule": "Rule", "program": "Program or tool"}
    titles |= {"review": "Must be approved by"} if report["reviews"] else {}
    for kind, title in titles.items():
        rows = [
            row | {kind: row[kind] or "(no rule)", "example": row["example"][:_EXAMPLE_WIDTH]}
            for row in report[f"{kind}s"][:_TOP]
        ]
        print_table(rows, {title: kind, "Interrupts": "calls", "For example": "example"}, empty="")
        say("")
    share = report["interrupted"] / report["calls"]
    say(f"Would interrupt {report['interrupted']} ({share:.1%}): asked, held or denied.")


def _from_path(path: str) -> Iterator[tuple[str, Any]]:
    from vigil.gate.policy.trial.call_files import read_calls, read_folder

    if Path(path).is_dir():
        yield from read_folder(Path(path))
    else:
        with click.open_file(path, "rb") as lines:
            yield from read_calls(lines)


def load_policy(file: BinaryIO) -> "Policy":
    try:
        return _load(file.read(), run_examples=True)
    except Invalid as error:
        raise Invalid(f"{getattr(file, 'name', '<stdin>')}: {error}") from None


def _load(source: bytes, *, run_examples: bool) -> "Policy":
    import asyncio

    from vigil.gate.policy import Evaluator

    async def load() -> "Policy":
        evaluator = Evaluator()
        try:
            return await evaluator.load(source, run_examples=run_examples)
        finally:
            await evaluator.close()

    return asyncio.run(load())


def _require_review_scope(api: Api) -> None:
    if not {"review", "admin"} & set(api.get("/keys/self")["scopes"]):
        raise Forbidden("replaying needs the actions' arguments; use a key with `review`")


def _enforced(api: Api) -> dict[str, "Policy"]:
    names = [each["name"] for each in api.items("/policies") if each["mode"] == "enforce"]
    return {
        name: _load(api.get("/policy", name=name)["source"].encode(), run_examples=False)
        for name in names
    }


def _recorded(api: Api, trial: "Trial", limit: int) -> Iterator[tuple[str, Any]]:
    from vigil import jsontext

    keys = {
        one.per for policy in trial.policies.values() for one in policy.fields.counters.values()
    }
    agents = api.items("/agents") if "owner" in keys else ()
    owners = {agent["agent_id"]: agent["owner"] for agent in agents}
    # A counter that agents share needs the actions of them all.
    agent_id = trial.agent_id if keys <= {"agent", "conversation"} else None
    for action in api.items("/actions", limit=limit, agent_id=agent_id):
        action["owner"] = owners.get(action["agent_id"])
        # Rules take non-integers as Decimal, which is how the server read them.
        yield f"action {action['action_id']}", jsontext.parse(jsontext.encode(action))
