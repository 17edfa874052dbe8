"""`vigil policy`: write, check, try out and push policies."""

from pathlib import Path
from typing import BinaryIO

import click

from vigil.cli.exits import Failure
from vigil.cli.output import json_option, print_json, say
from vigil.cli.policy_trial import load_policy, policy_file, test
from vigil.client.api import Api
from vigil.errors import Conflict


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
    policy = load_policy(file)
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


command.add_command(test)
