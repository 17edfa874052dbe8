"""`vigil policy`: write, check, try out and push policies."""

import re
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

import click

from vigil.cli.exits import Failure
from vigil.cli.output import (
    Column,
    json_option,
    limit_option,
    print_json,
    print_table,
    report,
    say,
    time_column,
)
from vigil.cli.policy_trial import load_policy, policy_file, test
from vigil.cli.remote import Remote
from vigil.errors import Conflict

name_option = click.option("--name", metavar="NAME", help="The policy's name.  [default: default]")
if_match_option = click.option(
    "--if-match",
    metavar="DIGEST",
    help="Change nothing unless this version is in force. `none` means that no version is.",
)

_VERSION_COLUMNS: dict[str, Column] = {
    "Pushed": time_column("created_at"),
    "By": "created_by",
    "Digest": "policy_digest",
}


@click.group("policy")
def command() -> None:
    """Write, check, try out and push policies.

    \b
    Example:
      vigil policy init coding && vigil policy push policy.yaml
    """


@command.command()
@click.argument("kind", type=click.Choice(["coding", "assistant", "support"]), default="coding")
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
@name_option
@if_match_option
@json_option
def push(file: BinaryIO, name: str | None, if_match: str | None, as_json: bool) -> None:
    """Put a policy in force.

    It says which of the policy's counters start at zero.

    \b
    Examples:
      vigil policy push policy.yaml
      vigil policy push support.yaml --name support
    """
    with Remote() as api:
        if name:  # A server without this route would ignore the name, and replace its only policy.
            api.get("/policies", limit=1)
        headers = _if_match(if_match)
        answer = api.json("PUT", "/policy", file.read(), query={"name": name}, headers=headers)
    if as_json:
        print_json(answer)
        return
    state = "In shadow" if answer.get("mode") == "shadow" else "In force"
    say(f"{state}: {answer['policy_digest']}")
    if counters := answer.get("new_counters"):
        say(f"These counters start at zero: {', '.join(counters)}")


@command.command()
@name_option
@click.option("--digest", help="Show this version, not the one in force.")
@json_option
def show(name: str | None, digest: str | None, as_json: bool) -> None:
    """Print a policy in force, as it was written. Its digest goes to standard error.

    \b
    Example:
      vigil policy show > policy.yaml
    """
    with Remote() as api:
        answer = api.get("/policy", name=name, digest=digest)
    if as_json:
        print_json(answer)
    else:
        say(answer["policy_digest"], err=True)
        say(answer["source"].removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n"))


@command.command("list")
@json_option
def list_policies(as_json: bool) -> None:
    """List the policies in force.

    \b
    Example:
      vigil policy list
    """
    with Remote() as api:
        policies = sorted(api.items("/policies"), key=itemgetter("name"))
    columns = {"Name": "name", "Mode": "mode", "Agents": "agents", **_VERSION_COLUMNS}
    print_table(policies, columns, as_json=as_json, empty="No policies.")


@command.command()
@name_option
@limit_option
@json_option
def versions(name: str | None, limit: int, as_json: bool) -> None:
    """List a policy's versions, newest first.

    \b
    Example:
      vigil policy versions --name support
    """
    with Remote() as api:
        found = list(api.items("/policy/versions", name=name, limit=limit))
    columns = {"Mode": "mode", "Ended": time_column("ended_at"), **_VERSION_COLUMNS}
    print_table(found, columns, as_json=as_json, empty="No versions.")


@command.command()
@click.option("--name", required=True, metavar="NAME", help="The policy to delete.")
@if_match_option
@json_option
def delete(name: str, if_match: str | None, as_json: bool) -> None:
    """Take a policy out of force. Its grants and counters end, and its versions are kept.

    \b
    Example:
      vigil policy delete --name support
    """
    with Remote() as api:
        answer = api.json("DELETE", "/policy", query={"name": name}, headers=_if_match(if_match))
    report(answer, f"Deleted {name}, which was {answer['policy_digest']}", as_json=as_json)


def _if_match(digest: str | None) -> dict[str, str]:
    if digest is None:
        return {}
    if digest == "none":
        return {"If-None-Match": "*"}
    if not re.fullmatch("sha256:[0-9a-f]{64}", digest):
        raise click.BadParameter("give a whole digest, or `none`", param_hint="--if-match")
    return {"If-Match": f'"{digest}"'}


command.add_command(test)
