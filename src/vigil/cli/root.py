"""Finds the commands, imports only the one that runs, and turns users' mistakes into messages."""

import io
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from vigil.cli import commands
from vigil.cli.exits import Exit, Failure
from vigil.errors import Refusal

_SECTIONS = {
    "Run a server": ("demo", "serve", "admin", "keys", "people", "groups"),
    "Gate agents": ("policy", "shadow", "reviews", "grants", "agents", "hook", "mcp", "ledger"),
    "Send and receive webhooks": ("webhooks", "deliveries", "events", "listen", "sign", "verify"),
}
_WRITE_DRAFTS = ("admin", "ledger")


@contextmanager
def _stopped_as_by_ctrl_c() -> Iterator[None]:
    """By default these signals end the process at once, and a half-written file would stay."""
    stops = [signal.SIGTERM, signal.SIGHUP]
    fatal = [number for number in stops if signal.getsignal(number) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Failure.of(refusal) from None
    except (KeyboardInterrupt, click.Abort):
        raise Failure("interrupted", Exit.INTERRUPTED) from None
    except BrokenPipeError:
        _discard_output()
        raise SystemExit(Exit.PIPE_CLOSED) from None
    except OSError as error:
        if error.filename is not None:
            raise Failure(f"{error.filename}: {error.strerror}", Exit.INVALID) from None
        _discard_output()
        raise Failure(error.strerror or str(error)) from None
    except UnicodeError:
        raise Failure("an argument, variable or file is not UTF-8 text", Exit.INVALID) from None


def _discard_output() -> None:
    """Python flushes as it exits, and would fail again, aloud."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            names = self.list_commands(ctx)
            # For a misspelt name, click suggests one from those that are loaded.
            for name in [cmd_name] if cmd_name in names else names:
                self.add_command(import_module(f"{commands.__name__}.{name}").command, name)
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {
            name: (f"{name:10}", command.get_short_help_str(formatter.width - 14))
            for name in self.list_commands(ctx)
            if (command := self.get_command(ctx, name))
        }
        for title, names in [*_SECTIONS.items(), ("Other", rows)]:
            with formatter.section(title):
                formatter.write_dl([rows.pop(name) for name in list(names) if name in rows])

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may not be UTF-8
        with _without_traceback():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> object:
        with _without_traceback():
            return super().invoke(ctx)


@click.group("vigil", cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="vigil-gate")
@click.pass_context
def root(ctx: click.Context) -> None:
    """A gate for AI agents' tool calls, with review, a ledger and signed webhooks.

    Commands that use a server read VIGIL_URL and VIGIL_API_KEY.

    \b
    Examples:
      vigil demo
      vigil webhooks create --help
    """
    if ctx.invoked_subcommand in _WRITE_DRAFTS:
        ctx.with_resource(_stopped_as_by_ctrl_c())
