"""The tree of `vigil` commands, and running one in this process."""

import re
import shlex

import click
from click.testing import CliRunner

from vigil.cli.root import root


def walk(command=root, words=()):
    """Every command and group, with the words after `vigil` that name it."""
    yield words, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from walk(command.get_command(context, name), (*words, name))


def run(env, *arguments, input=None):
    """Raises whatever would have been a traceback."""
    arguments = [str(argument) for argument in arguments]
    return CliRunner().invoke(root, arguments, input=input, env=env, catch_exceptions=False)


def command_lines(text):
    """The arguments of each `vigil …` in shell text."""
    start = r"(?:^|[|(;&]) *(?:\$ )?(?:[A-Z_]+=\S+ +)*vigil +"
    rest = r"""((?:'[^']*'|"[^"]*"|\$\([^)]*\)|[^\n|;&<>()#'"])*)"""
    for line in re.findall(start + rest, text.replace("\\\n", " "), re.MULTILINE):
        yield shlex.split(re.sub(r" 2$", "", re.sub(r"\$\([^)]*\)", "VALUE", line)))


def misuse(arguments):
    """What is wrong with a command line's names and options, if anything. Values go unchecked."""
    command = root
    while True:
        context = click.Context(command, help_option_names=["-h", "--help"])
        context.allow_interspersed_args &= command.context_settings.get(
            "allow_interspersed_args", True
        )
        try:
            _, arguments, _ = command.make_parser(context).parse_args(list(arguments))
        except click.BadOptionUsage:
            return None  # prose names an option without a value
        except click.UsageError as error:
            return error.format_message()
        if not arguments:
            return None
        if not isinstance(command, click.Group):
            return f"too many arguments: {arguments}"
        name, *arguments = arguments
        if (command := command.get_command(context, name)) is None:
            return f"no command {name}"
