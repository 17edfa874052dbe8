"""`vigil policy`: write, check, try out and push policies."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from vigil.cli.exits import Failure
from vigil.cli.output import json_option, print_json, print_table, say
from vigil.client.api import Api
from vigil.errors import Conflict, Invalid

if TYPE_CHECKING:
    from vigil.gate.policy import Policy

_TOP = 15
_EXAMPLE_WIDTH = 70

policy_file = click.argument("file", type=click.File("rb"))


@click.group("policy")
def command() -> None:
    """Write, check, try out and push policies.

    \b
    Example:
      vigil policy init coding && vigil policy push policy.yaml
    """


@command.command()
@click.argument("kind", type=click.Choice(["coding", "assistant"]), default="coding")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="policy.yaml")
@json_option
def init(kind: str, file: str, as_json: bool) -> None:
    """Write a starter policy to FILE (policy.yaml; - prints it).

    \b
    Example:
      vigil policy init assistant
    """
    from vigil.gate.policy.starters import starter

    if file == "-":
        click.echo(starter(kind), nl=False)
        return
    try:
        with Path(file).open("xb") as target:
            target.write(starter(kind))
    except FileExistsError:
        raise Conflict(f"{file} already exists; name another file") from None
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}") from None
    if as_json:
        print_json({"starter": kind, "file": file})
    else:
        say(f"Wrote the {kind} starter to {file}. Edit it, then run: vigil policy push {file}")


@command.command()
@policy_file
@json_option
def check(file: BinaryIO, as_json: bool) -> None:
    """Check a policy and run its examples, without a server.

    \b
    Example:
      vigil policy check policy.yaml
    """
    policy = _load(file)
    rules, examples = len(policy.fields.rules), len(policy.fields.examples)
    if as_json:
        print_json({"policy_digest": policy.digest, "rules": rules, "examples": examples})
    else:
        say(f"Valid: {policy.digest} (rules: {rules}, examples passed: {examples})")


@command.command()
@policy_file
@json_option
def push(file: BinaryIO, as_json: bool) -> None:
    """Put a policy in force.

    \b
    Example:
      vigil policy push policy.yaml
    """
    with Api() as api:
        answer = api.put("/policy", file.read())
    if as_json:
        print_json(answer)
    else:
        say(f"In force: {answer['policy_digest']}")


@command.command()
@click.option("--digest", help="Show this version, not the one in force.")
@json_option
def show(digest: str | None, as_json: bool) -> None:
    """Print the policy in force, as it was written.

    \b
    Example:
      vigil policy show > policy.yaml
    """
    with Api() as api:
        answer = api.get("/policy", digest=digest)
    if as_json:
        print_json(answer)
    else:
        say(answer["policy_digest"], err=True)
        say(answer["source"].removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n"))


@command.command()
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

    from vigil.gate.policy.replay import replay

    if calls and agent:
        raise click.UsageError("--agent chooses among recorded actions; leave it out with --calls")
    policy = _load(file)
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
    from vigil.gate.policy.call_files import read_calls, read_folder

    if Path(path).is_dir():
        yield from read_folder(Path(path))
    else:
        with click.open_file(path, "rb") as lines:
            yield from read_calls(lines)


def _load(file: BinaryIO) -> "Policy":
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
