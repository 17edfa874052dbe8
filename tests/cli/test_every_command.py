"""What holds for all commands, whoever adds one."""

import socket
import subprocess
import sys

import click
import pytest

from tests.support.commands import command_lines, misuse, walk

pytestmark = pytest.mark.one_engine

COMMANDS = dict(walk())
API_GROUPS = {
    *("webhooks", "deliveries", "events"),
    *("reviews", "grants", "agents", "policy", "keys", "ledger", "people", "groups"),
}
API_COMMANDS = [words for words in COMMANDS if len(words) == 2 and words[0] in API_GROUPS]
OWN_FORMAT = {"init", "export", "checkpoint", "key", "proof"}  # these print a file, for scripts too
ODD_VALUES = ["", " ", "0", "-1", "9" * 30, "\udcff", "\x1b[2J\n", "a/../b?c#d", "é" * 5000, "."]


def each(commands):
    return pytest.mark.parametrize("words", commands, ids=" ".join)


def examples(words):
    text = COMMANDS[words].help.partition("Example")[2]
    return list(command_lines(text))


@each(COMMANDS)
def test_help_has_an_example_that_parses(words):
    lines = examples(words)
    assert any(tuple(line[: len(words)]) == words for line in lines)
    assert [fault for line in lines if (fault := misuse(line))] == []


@each(COMMANDS)
def test_help_explains_every_option(words):
    options = [param for param in COMMANDS[words].params if isinstance(param, click.Option)]
    assert [option.name for option in options if not option.help] == []


@each(list(COMMANDS)[1:])
def test_the_summary_fits_its_line(words):
    assert not COMMANDS[words].get_short_help_str(62).endswith("...")


def test_every_help_page_prints(cli):
    for words in COMMANDS:
        assert cli(*words, "-h").stdout.startswith(" ".join(["Usage: vigil", *words]))


@each([words for words in API_COMMANDS if words[1] not in OWN_FORMAT])
def test_scripts_can_ask_for_json(words):
    assert any("--json" in param.opts for param in COMMANDS[words].params)


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from vigil.cli.root import root; root(['--help'], standalone_mode=False);"
        "print(*sys.modules, file=sys.stderr)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    heavy = {"aiohttp", "asyncio", "apsw", "cel", "cryptography", "rich", "yaml", "psycopg"}
    assert "vigil.cli.commands.serve" in loaded.stderr
    assert heavy & set(loaded.stderr.split()) == set()


@each(API_COMMANDS)
def test_no_value_causes_a_traceback_or_reaches_the_terminal(words, cli, vigil, receiver):
    vigil.webhook(receiver.url)
    env = cli.env | {"VIGIL_AGENT_KEY": vigil.agent().key}
    params = COMMANDS[words].params
    required = {param: _plain_value(param) for param in params if param.required}
    for param in [param for param in params if not getattr(param, "is_flag", False)]:
        for value in ODD_VALUES:
            given = required | {param: value}
            options = [f"{p.opts[0]}={v}" for p, v in given.items() if isinstance(p, click.Option)]
            values = [v for p, v in given.items() if isinstance(p, click.Argument)]
            result = cli(*words, *options, "--", *values, code=None, **env)
            assert "\x1b" not in result.output, (param.name, value)
            assert "VIGIL failed" not in result.output, (param.name, value)


def _plain_value(param):
    if isinstance(param.type, click.Choice):
        return param.type.choices[0]
    return {"url": "https://example.com", "since": "1h"}.get(param.name, "2")


@each([words for words in API_COMMANDS if words[1] == "list"])
def test_exit_codes_tell_an_absent_server_from_a_wrong_key(words, cli):
    arguments = [*words, *(["2"] if words[0] == "deliveries" else [])]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert "VIGIL_URL" in cli(*arguments, VIGIL_URL=url, code=7).stderr
    assert "VIGIL_URL must look like" in cli(*arguments, VIGIL_URL="vigil:8750", code=3).stderr
    assert "VIGIL_API_KEY is not set" in cli(*arguments, VIGIL_API_KEY=None, code=4).stderr
    assert cli(*arguments, VIGIL_API_KEY="wrong", code=4).stdout == ""
