"""Loads what VIGIL knows about particular programs, from programs.toml and arguments.toml."""

import tomllib
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

ACCESSES = (
    "list",
    "history",
    "search",
    "read",
    "run",
    "enter",
    "create",
    "write",
    "move",
    "delete",
)
ROLES = (*ACCESSES, "text", "pattern", "glob")

_LISTS = ("switches", "operands", "rewrites", "names_only", "recursive", "instead")


@dataclass(frozen=True)
class Usage:
    """An entry of programs.toml, which explains each field."""

    runs: str = "command"
    subcommands: str = ""
    switches: str = ""
    values: str = ""
    folder: str = ""
    elsewhere: str = ""
    packages: str = ""
    idle: str = ""
    operands: int = 0
    dashes: str | None = None
    assignments: bool = False
    resets: bool = False
    builtin: bool = False
    appends: bool = False
    replaces: str = ""
    default: str = ""

    def takes_value(self, flag: str) -> bool:
        return flag in self.values.split() or flag in self.folder.split()

    def is_idle(self, flag: str) -> bool:
        return flag in ("--help", "--version", *self.idle.split())


@dataclass(frozen=True)
class Arguments:
    """An entry of arguments.toml, which explains each field."""

    subcommands: bool = False
    leading: bool = False
    whole: bool = False
    switches: tuple[str, ...] = ()
    operands: tuple[str, ...] = ("read",)
    others: str = "read"
    last: str = ""
    rewrites: tuple[str, ...] = ()
    names_only: tuple[str, ...] = ()
    recursive: tuple[str, ...] = ()
    instead: tuple[str, ...] = ()
    roles: dict[str, str] = field(default_factory=dict)  # of each flag's value


class Knowledge(NamedTuple):
    special_variables: str
    stays_in_folder: str
    installed_in: str
    environments: str
    aliases: dict[str, str]
    outputs: dict[str, str]
    arguments: dict[str, Arguments]
    guarded: dict[str, str]
    setters: dict[str, Usage]
    wrappers: dict[str, Usage]

    def usual_name(self, program: str) -> str:
        return self.aliases.get(program.rstrip("0123456789."), program)


@cache
def knowledge() -> Knowledge:
    data = _table("programs.toml")
    for table in ("guarded", "setters", "wrappers"):
        data[table] = {
            name: entry if table == "guarded" else Usage(**entry)
            for names, entry in data[table].items()
            for name in names.split()
        }
    entries = {
        name.strip(): entry
        for names, entry in _table("arguments.toml").items()
        for name in names.split(",")
    }
    arguments: dict[str, Arguments] = {}
    for name in sorted(entries):
        parent = arguments.get(name.rpartition(" ")[0], Arguments())
        arguments[name] = _arguments(entries[name], Arguments() if parent.leading else parent)
    return Knowledge(**data, arguments=arguments)


def _table(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / name).read_text("utf-8"))


def _arguments(entry: dict[str, Any], parent: Arguments) -> Arguments:
    fields: dict[str, Any] = {"roles": dict(parent.roles)}
    for key, value in entry.items():
        if key in ROLES:
            fields["roles"] |= dict.fromkeys(value.split(), key)
        else:
            fields[key] = tuple(value.split()) if key in _LISTS else value
    return replace(parent, **{"subcommands": False, **fields})
