"""The reference pages say what the code does: nothing missing, and nothing that is gone."""

import re

import click
import msgspec
import pytest

from tests.support.commands import command_lines, misuse, walk
from tests.support.manual import PAGES, blocks, page_id, tokens
from tests.support.node import REPOSITORY
from vigil import errors, jsontext
from vigil.cli.exits import Exit
from vigil.gate.decisions.holding import MAX_OPEN_HOLDS
from vigil.gate.records.policies.named_policies import MAX_POLICIES
from vigil.server.door.admission import MAX_BODY_BYTES
from vigil.server.routes import api_routes
from vigil.webhooks.outbox import publish
from vigil.webhooks.subscriptions import registry

API, CLI = REPOSITORY / "docs/api.md", REPOSITORY / "docs/cli.md"
COMMANDS = {
    " ".join(("vigil", *words)): command
    for words, command in walk()
    if not isinstance(command, click.Group) or command.invoke_without_command
}
EXPLAINED_ONCE = {"--json", "--limit", "--data-dir", "--database-url", "limit?", "cursor?"}


def rows(page, *headings):
    """The rows of every table that starts with `headings`."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text(), re.MULTILINE):
        head, _, *body = [
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
            for line in table.splitlines()
        ]
        found += body if tuple(head[: len(headings)]) == headings else []
    return found


def quoted(cell):
    return set(re.findall(r"`([^`]+)`", cell))


def inputs(route):
    kind = route.query or getattr(route.body, "__args__", [route.body])[0]
    fields = [] if kind in (None, bytes) else msgspec.structs.fields(kind)
    return {field.name + "?" * (not field.required) for field in fields} - EXPLAINED_ONCE


def options(command):
    return [param for param in command.params if isinstance(param, click.Option)]


def test_every_route_is_listed_with_its_scopes_inputs_and_status():
    documented = {
        route.strip("`"): (quoted(scopes), quoted(takes), int(re.match(r"\d*", does)[0] or 200))
        for route, scopes, takes, does in rows(API, "Route", "Scope")
    }
    assert documented == {
        f"{route.method} {route.path}": (set(route.scopes), inputs(route), route.status)
        for route in api_routes()
    }


def test_every_error_is_listed():
    kinds = [kind for kind in vars(errors).values() if isinstance(kind, type)]
    documented = {(int(status), code.strip("`")) for status, code, _ in rows(API, "Status")}
    assert documented >= {(kind.status, kind.code) for kind in kinds}


def test_the_limits_are_the_servers():
    documented = {what: most for what, most, _ in rows(API, "What", "Most")}
    actual = {
        "A request's body": f"{MAX_BODY_BYTES >> 20} MiB",
        "Nesting of JSON": f"{jsontext.MAX_NESTING}",
        "An event's `data`": f"{publish.MAX_DATA_BYTES >> 10} KiB",
        "Events in a batch": f"{publish.MAX_BATCH:,}",
        "Deliveries made by one request": f"{publish.MAX_DELIVERIES:,}",
        "Active webhooks of an org": f"{registry.MAX_ACTIVE:,}",
        "Policies of an org": f"{MAX_POLICIES:,}",
        "Open holds of an agent": f"{MAX_OPEN_HOLDS:,}",
    }
    assert {what: documented[what] for what in actual} == actual


def test_every_command_is_listed_with_its_options():
    documented = {
        re.match(r"`(vigil(?: [a-z][a-z-]*)*)", command)[1]: quoted(flags) - EXPLAINED_ONCE
        for command, flags, _ in rows(CLI, "Command", "Options")
    }
    actual = {
        name: {option.opts[0] for option in options(command)} - EXPLAINED_ONCE
        for name, command in COMMANDS.items()
    }
    assert documented == actual | {"vigil serve": set()}


def test_every_setting_is_listed_with_its_variable_and_default():
    documented = {
        flag.strip("`"): (variable.strip("`"), quoted(default))
        for flag, variable, default, _ in rows(CLI, "Flag", "Variable")
    }
    assert documented == {
        option.opts[0]: (option.envvar, {str(option.default)} if _is_plain(option) else set())
        for option in options(COMMANDS["vigil serve"])
    }


def _is_plain(option):
    return type(option.default) in (str, int)


def test_every_variable_is_listed():
    source = "".join(path.read_text() for path in REPOSITORY.glob("src/**/*.py"))
    read = {name.removesuffix("_FILE") for name in re.findall(r"\bVIGIL_[A-Z][A-Z_]*\b", source)}
    read |= {option.envvar for command in COMMANDS.values() for option in options(command)}
    cells = [row[0] for row in rows(CLI, "Variable")] + [row[1] for row in rows(CLI, "Flag")]
    assert {cell.strip("`") for cell in cells} == read - {None}


def test_every_exit_code_is_listed():
    assert [int(code) for code, _ in rows(CLI, "Code")] == list(Exit)


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_commands_in_prose_and_in_blocks_that_are_not_run_exist(page):
    spans = [
        part.content
        for token in tokens(page)
        for part in token.children or []
        if part.type == "code_inline"
    ]
    texts = spans + [block.text for block in blocks(page) if block.language == "sh"]
    lines = [line for text in texts for line in command_lines(text)]
    assert [(line, fault) for line in lines if (fault := misuse(line))] == []
