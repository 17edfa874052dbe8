"""`vigil shadow`: what a policy in shadow mode would have changed."""

from typing import Any

import click

from vigil.cli.output import json_option, print_json, print_table, say
from vigil.cli.remote import Remote, given


@click.group("shadow")
def command() -> None:
    """See what a shadow policy would have changed.

    \b
    Example:
      vigil shadow report --name candidate
    """


@command.command()
@click.option("--name", default="default", show_default=True, help="The shadow policy's name.")
@click.option("--replaces", metavar="NAME", help="Suppose that this enforcing policy is removed.")
@click.option("--digest", help="Report on this version, and not on the newest in shadow mode.")
@json_option
def report(name: str, replaces: str | None, digest: str | None, as_json: bool) -> None:
    """Count the stricter and the looser verdicts, by rule.

    Without --replaces, the policy is taken as added to the enforcing ones, where the strictest
    verdict wins. `vigil reviews show` shows an example.

    \b
    Example:
      vigil shadow report --name candidate --replaces default
    """
    found = Remote().get("/policy/shadow", **given(name=name, replaces=replaces, digest=digest))
    if as_json:
        print_json(found)
        return
    changes = [{"kind": kind, **one} for kind in ("stricter", "looser") for one in found[kind]]
    say(_summary(found))
    print_table(
        changes,
        {
            "Change": "kind",
            "Was": "was",
            "Would be": "would_be",
            "Calls": "calls",
            "Rule": "rule",
            "In place of": "replaced_rule",
            "Examples": lambda change: " ".join(map(str, change["action_ids"])),
        },
        empty="No call that it judged would have changed.",
    )
    if found["enforcing"] and not replaces:
        others = ", ".join(found["enforcing"])
        say(f"To see it in place of one of these, add --replaces: {others}.", err=True)


def _summary(found: dict[str, Any]) -> str:
    stricter, looser = (sum(one["calls"] for one in found[kind]) for kind in ("stricter", "looser"))
    place = f"in place of {found['replaces']}" if found["replaces"] else "beside the others"
    return (
        f"{found['policy']}, {place}, since {found['since'][:19]}Z: {stricter:,} stricter, "
        f"{looser:,} looser, {found['unchanged']:,} unchanged, {found['skipped']:,} skipped, "
        f"{found['pending']:,} not judged yet."
    )
