"""`vigil hook`'s help and set-up. A tool call goes straight to `hook_process`, without click."""

import os
import shlex
import sys
from pathlib import Path

import click

from vigil.adapters.hook.mapping import CLAUDE_CODE, CODEX, PROGRAMS
from vigil.cli import hook_process
from vigil.cli.output import json_text, print_json, say
from vigil.errors import Forbidden, Invalid
from vigil.times import MINUTE, parse_duration

_HTTP_TIMEOUT = "45s"  # Proxies commonly drop a request that is quiet for a minute.
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

program_option = click.option(
    "--for",
    "program",
    type=click.Choice(PROGRAMS),
    default=CLAUDE_CODE,
    show_default=True,
    help="The coding agent.",
)
timeout_option = click.option(
    "--timeout",
    default=hook_process.DEFAULT_TIMEOUT,
    show_default=True,
    metavar="DURATION",
    help="Block a call that is still undecided after this long.",
)


@click.group("hook", invoke_without_command=True)
@program_option
@timeout_option
@click.pass_context
def command(context: click.Context, program: str, timeout: str) -> None:
    """Judge a coding agent's tool calls, as its PreToolUse hook.

    Reads the call from standard input, and VIGIL_URL and VIGIL_AGENT_KEY from the environment.
    Exits with 0 if the call may run or the user is to be asked. Exits with 2, which blocks the
    call, in every other case.

    \b
    Example:
      vigil hook setup --key-file agent.key    # the settings that run this command
    """
    if context.invoked_subcommand is None:
        hook_process.run(["--for", program, "--timeout", timeout])


@command.command()
@program_option
@click.option("--key-file", type=_FILE, required=True, help="A file that holds the agent's key.")
@click.option("--url", metavar="URL", help="The server.  [default: VIGIL_URL]")
@click.option(
    "--ca",
    type=_FILE,
    default=lambda: os.environ.get("SSL_CERT_FILE") or None,
    help="A private authority's certificate, for an https server.  [default: SSL_CERT_FILE]",
)
@click.option("--http", is_flag=True, help="Let Claude Code call the server itself.")
@click.option(
    "--timeout",
    metavar="DURATION",
    help="Block a call that is still undecided after this long.  "
    f"[default: {hook_process.DEFAULT_TIMEOUT}, or {_HTTP_TIMEOUT} with --http]",
)
@click.option("--install", is_flag=True, help="Write the settings. This needs root.")
def setup(
    program: str,
    key_file: Path,
    url: str | None,
    ca: Path | None,
    http: bool,
    timeout: str | None,
    install: bool,
) -> None:
    """Print or install settings that no repository can switch off.

    They are the program's managed settings, which apply to the whole machine.

    \b
    Example:
      vigil hook setup --for codex --key-file agent.key
      vigil hook setup --url https://vigil.example.com --key-file agent.key --install
    """
    from vigil.adapters.keys import require_one_agents_key
    from vigil.cli.hook_setup import claude_code, codex
    from vigil.cli.hook_setup.hook import Hook, require_isolated_start, write_settings
    from vigil.client.api import Api
    from vigil.secret_settings import indirect

    timeout = timeout or (_HTTP_TIMEOUT if http else hook_process.DEFAULT_TIMEOUT)
    duration = parse_duration(timeout, "--timeout")
    if http and program == CODEX:
        raise Invalid("--http: Codex has no HTTP hook; leave the option out")
    if http and duration > MINUTE:
        raise Invalid("--timeout: an HTTP hook waits for at most 1m, and then the agent asks again")
    key = indirect(f"file:{key_file}", "--key-file")
    api = Api(url, key, key_variable="--key-file")
    hook = Hook(api.url, key_file.absolute(), ca and ca.absolute(), duration)
    if not http:
        require_isolated_start()
    if program == CODEX:
        path, text = codex.PATH, codex.requirements(hook)
    else:
        claude_code.refuse_old_version()
        managed = (
            claude_code.http_settings(hook, key) if http else claude_code.command_settings(hook)
        )
        path, text = claude_code.PATH, json_text(managed) + "\n"
    if not install:
        click.echo(text, nl=False)
        say(f"Save this as {path}, or run this command as root with --install.", err=True)
        return

    # With a wrong key or address, the installed hook would block every call.
    if ca:
        os.environ["SSL_CERT_FILE"] = str(ca)
    require_one_agents_key(api, "the key in --key-file")
    try:
        write_settings(path, text, only_group=key_file.stat().st_gid if http else None)
    except OSError as error:
        raise Forbidden(f"{path}: {error.strerror}. Run this command as root") from None
    say(f"Wrote {path}. Restart the agent. From now on, it runs only managed hooks.")


@command.command()
@timeout_option
def settings(timeout: str) -> None:
    """Print Claude Code settings for a trial without root.

    A repository can switch these off. `vigil hook setup` gives settings that it cannot.

    \b
    Example:
      vigil hook settings --timeout 30m > vigil-settings.json
      claude --settings vigil-settings.json
    """
    from vigil.cli.hook_setup.hook import waiting_fields
    from vigil.client.address import server_url
    from vigil.times import format_duration

    duration = parse_duration(timeout, "--timeout")
    words = [*_this_program(), "hook", "--timeout", format_duration(duration)]
    hook = {
        "type": "command",
        # The shell's part blocks the call even if VIGIL has been removed, or is killed.
        "command": f"{shlex.join(words)} || exit {hook_process.BLOCK}",
        **waiting_fields(server_url(), duration),
        "onFailure": "block",  # Older versions of Claude Code ignore this.
    }
    hooks = {"PreToolUse": [{"matcher": "*", "hooks": [hook]}]}
    print_json({"env": {"VIGIL_URL": server_url()}, "disableAllHooks": False, "hooks": hooks})
    say(
        "Give this to `claude --settings`, with VIGIL_AGENT_KEY set and VIGIL_API_KEY unset. "
        "For settings that no repository can switch off, use `vigil hook setup`.",
        err=True,
    )


def _this_program() -> list[str]:
    if os.path.basename(sys.argv[0]) == "vigil":
        return [os.path.abspath(sys.argv[0])]
    # Without -P, Python would import from the working directory, where the agent writes.
    return [sys.executable, "-P", "-m", "vigil"]
