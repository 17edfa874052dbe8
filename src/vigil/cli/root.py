"""Finds the commands, and imports only the one that runs."""

import pkgutil
from importlib import import_module

import click

from vigil.cli import commands
from vigil.cli.exits import Exit, Failure
from vigil.errors import Refusal


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Refusal as refusal:
            raise Failure.of(refusal) from None
        except KeyboardInterrupt:
            raise Failure("interrupted", Exit.INTERRUPTED) from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="vigil-gate")
def root() -> None:
    """A gate for AI agents' tool calls, with review, a ledger and signed webhooks."""
