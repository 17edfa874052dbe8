"""`vigil hook`'s help and settings. A tool call goes straight to `hook_process`, without click."""

import math
import os
import shlex
import sys

import click

from vigil.cli import hook_process
from vigil.cli.output import print_json, say
from vigil.times import SECOND, format_duration, parse_duration

_HOST_MARGIN = 60  # seconds by which Claude Code's own time-out comes after the hook's

timeout_option = click.option(
    "--timeout",
    default=hook_process.DEFAULT_TIMEOUT,
    show_default=True,
    metavar="DURATION",
    help="Block a call that is still undecided after this long.",
)


@click.group("hook", invoke_without_command=True)
@timeout_option
@click.pass_context
def command(context: click.Context, timeout: str) -> None:
    """Judge Claude Code's tool calls, as its PreToolUse hook.

    Reads the call from standard input, and VIGIL_URL and VIGIL_AGENT_KEY from the environment.
    Exits with 0 if the call may run, and with 2, which blocks it, in every other case.

    \b
    Example:
      vigil hook settings    # what to paste into Claude Code's settings
    """
    if context.invoked_subcommand is None:
        hook_process.run(["--timeout", timeout])


@command.command()
@timeout_option
def settings(timeout: str) -> None:
    """Print the settings that make Claude Code ask VIGIL.

    \b
    Example:
      vigil hook settings --timeout 30m > vigil-settings.json
      claude --settings vigil-settings.json
    """
    from vigil.client.address import server_url

    duration = parse_duration(timeout, "--timeout")
    words = [*_this_program(), "hook", "--timeout", format_duration(duration)]
    hook = {
        "type": "command",
        # The shell's part blocks the call even if VIGIL has been removed, or is killed.
        "command": f"{shlex.join(words)} || exit {hook_process.BLOCK}",
        "timeout": math.ceil(duration / SECOND) + _HOST_MARGIN,
        "onFailure": "block",  # older versions of Claude Code ignore this
    }
    hooks = {"PreToolUse": [{"matcher": "*", "hooks": [hook]}]}
    print_json({"env": {"VIGIL_URL": server_url()}, "hooks": hooks})
    say(
        "Merge this into ~/.claude/settings.json. "
        "Start Claude Code with VIGIL_AGENT_KEY set, and VIGIL_API_KEY unset.",
        err=True,
    )


def _this_program() -> list[str]:
    if os.path.basename(sys.argv[0]) == "vigil":
        return [os.path.abspath(sys.argv[0])]
    # Without -P, Python would import from the working directory, where the agent writes.
    return [sys.executable, "-P", "-m", "vigil"]
