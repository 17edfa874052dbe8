"""`vigil policy test`: replays calls under a policy, and prints what would change."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from vigil.cli.output import json_option, print_json, print_table, say
from vigil.client.api import Api
from vigil.errors import Invalid

if TYPE_CHECKING:
    from vigil.gate.policy import Policy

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
@click.option("--agent", help="Replay only this agent's recorded actions.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=10_000,
    show_default=True,
    help="How many of the newest recorded actions to replay.",
)
@json_option
def test(file: BinaryIO, calls: str | None, agent: str | None, limit: int, as_json: bool) -> None:
    """Show what a policy would change or interrupt.

    Replays the org's recorded actions, which needs a key with the review scope, or a file.

    \b
    Example:
      vigil policy test policy.yaml
      vigil policy test policy.yaml --calls calls.jsonl
      vigil policy test policy.yaml --calls ~/.claude/projects
    """
    import asyncio

    from vigil.gate.policy.trial.replay import replay

    if calls and agent:
        raise click.UsageError("--agent chooses among recorded actions; leave it out with --calls")
    policy = load_policy(file)
    records = _from_path(calls) if calls else _recorded(agent, limit)
    report = asyncio.run(replay(policy, records))
    if as_json:
        print_json(report)
        return
    if report["uncompared"] < report["calls"] or not report["interrupted"]:
        columns = {"Tool": "tool", "Was": "was", "Now": "now", "Rule": "rule", "Calls": "calls"}
        print_table(report["changes"], {**columns, "First": "first"}, empty="No change.")
    if report["interrupted"]:
        _print_interruptions(report)
    totals = ", ".join(f"{count} {status}" for status, count in report["verdicts"].items())
    say(f"Replayed {report['calls']} ({totals or 'nothing'}); {report['changed']} would change.")
    if report["uncompared"]:
        say(
            f"Not compared: {report['uncompared']} with no gate_status to say what they got before."
        )
    if report["unreadable"]:
        say(f"Left out {report['unreadable']}: transcript lines that are not valid JSON.")
    if report["skipped"]:
        say(f"Skipped {report['skipped']}: arguments erased, or not decided by the policy.")


def _print_interruptions(report: dict[str, Any]) -> None:
    for title, kind in (("Rule", "rule"), ("Program or tool", "program")):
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
    import asyncio

    from vigil.gate.policy import Evaluator

    async def load() -> "Policy":
        evaluator = Evaluator()
        try:
            return await evaluator.load(file.read())
        finally:
            await evaluator.close()

    try:
        return asyncio.run(load())
    except Invalid as error:
        raise Invalid(f"{getattr(file, 'name', '<stdin>')}: {error}") from None


def _recorded(agent: str | None, limit: int) -> Iterator[tuple[str, Any]]:
    from vigil import jsontext
    from vigil.errors import Forbidden

    with Api() as api:
        if not {"review", "admin"} & set(api.get("/keys/self")["scopes"]):
            raise Forbidden("replaying needs the actions' arguments; use a key with `review`")
        for action in api.items("/actions", limit=limit, agent_id=agent):
            # Rules take non-integers as Decimal, which is how the server read them.
            yield f"action {action['action_id']}", jsontext.parse(jsontext.encode(action))
