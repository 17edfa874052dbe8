"""Breaks a call into what rules judge: the parts of its shell text, and the files that it names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from vigil.gate.policy import shell
from vigil.gate.policy.cel.runtime import AMPLE, Allowance
from vigil.gate.policy.guards import command_kind
from vigil.gate.policy.model import Call

PATCH = "patch"
FILE_USES = (*shell.ACCESSES, PATCH)
FILE_FIELDS = ("access", "path", "short", "inside", "beside", "known", "wildcard", "written_by")
COMMAND_FIELDS = tuple(shell.Fields.__annotations__)

_BRIEF_STEPS = 1500  # These take about as long as the brief allowance.
_MAX_PATCHED = 1000
_MAX_PATH = 4096
_SHOWN_TEXT = 500
# In the home, this is the folder of projects that holds a project, such as ~/code. A folder of
# personal files is not one, and nor is a hidden folder.
_PROJECTS = re.compile(
    r"(?i)(?:/(?:Documents|Desktop|Downloads|Dropbox))?+/(?!\.|Library/)[^/]+(?=/)"
)
# Codex trims a line before it looks for one of these headers.
_PATCH_HEADER = re.compile(r"^[^\S\n]*+\*\*\* ((?:Add|Update|Delete) File|Move to): (.*)", re.M)


class Subject(NamedTuple):
    """A part of shell text, or the whole call if it has no such text."""

    command: shell.Fields | None = None
    files: Sequence[dict[str, Any]] = ()
    text: str | None = None
    problem: str = ""  # This says why it cannot be judged, and never quotes the call.
    too_costly: bool = False
    kind: str = ""  # Guards remember their answers under this.


class Places:
    """The folders that a call's paths are measured from."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        self.home = _folder(context.get("home"))
        start = context.get("project_dir") or context.get("cwd")
        self.cwd = _folder(context.get("cwd") or start)
        self._project = _folder(start)
        # A conversation that began in the home, or above it, has no project to trust.
        if self._project == "/" or _below(self.home or "", self._project) is not None:
            self._project = None
        projects = _PROJECTS.match(_below(self._project or "", self.home) or "")
        self._projects = f"{self.home}{projects[0]}" if projects else None

    def describe(self, file: shell.File, written_by: Iterable[str] = ()) -> dict[str, Any]:
        known = shell.UNKNOWN_FOLDER not in file.path
        inside = known and _below(file.path, self._project) is not None
        return file._asdict() | {
            "short": self._short(file.path) if known else file.path,
            "inside": inside,
            "beside": known and not inside and bool(_below(file.path, self._projects)),
            "known": known,
            "written_by": list(written_by),
        }

    def _short(self, path: str) -> str:
        if (rest := _below(path, self._project)) is not None:
            return f".{rest}"
        if (rest := _below(path, self.home)) is not None:
            return f"~{rest}"
        # With a project in /tmp/a/b, a rule about /tmp must not cover /tmp/a.
        if self._project and path.split("/", 3)[:3] == self._project.split("/", 3)[:3]:
            return posixpath.relpath(path, self._project)
        return path

    def file(self, access: str, path: str) -> dict[str, Any]:
        path = path.strip()  # The agents' own tools do the same.
        if self.home and path.partition("/")[0] == "~":
            path = self.home + path[1:]
        wildcard = access in ("list", "search") and bool(re.search(r"[*?\[{]", path))
        return self.describe(shell.File(access, shell.absolute(path, self.cwd), wildcard))


def shell_parts(call: Call, argument: str, allowance: Allowance) -> list[Subject]:
    text, places = call.args.get(argument), Places(call.context)
    if not isinstance(text, str):
        return [Subject(problem="the shell text is missing, or is not text")]
    shown = _shown(text, 0, len(text))
    if len(text) > allowance.weight:
        return [Subject(text=shown, problem="the script is too long", too_costly=True)]
    steps = shell.MAX_STEPS if allowance is AMPLE else _BRIEF_STEPS
    try:
        parts = shell.parse(text, places.cwd, places.home, steps)
    except shell.Unparsable as error:
        costly = isinstance(error, shell.TooCostly)
        return [Subject(text=shown, problem=str(error), too_costly=costly)]
    writers: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for part in parts:
        for file in (file for file in part.files if file.access == "write"):
            writers[file.path][part.fields["name"]] = None
    subjects = []
    for fields, files, span, problem in parts:
        described = [
            places.describe(f, writers[f.path] if f.access == "run" else ()) for f in files
        ]
        command, shown = None if problem else fields, _shown(text, *span)
        subjects.append(Subject(command, described, shown, problem, kind=command_kind(command)))
    return subjects


def named_files(call: Call, uses: Mapping[str, str], allowance: Allowance) -> Subject:
    """The files in a tool's arguments. Without any, a search or a listing is of the folder."""
    named: list[tuple[str, str]] = []
    for argument, use in uses.items():
        value = call.args.get(argument)
        if value is None and use in ("list", "search"):
            value = "."
        if not isinstance(value, str):
            return Subject(problem="a file's name is missing, or is not text")
        found = _patched_files(value) if use == PATCH else [(use, value)]
        paths = [path for _, path in found]
        if not 0 < len(paths) <= _MAX_PATCHED:
            return Subject(problem=f"a patch must name from 1 to {_MAX_PATCHED:,} files")
        if any(len(path) > _MAX_PATH or "\0" in path for path in paths):
            return Subject(problem="a file's name is too long, or holds a NUL")
        if sum(len(path) + 64 for path in paths) > allowance.weight:
            return Subject(problem="the patch names too many files", too_costly=True)
        named += found
    places = Places(call.context)
    return Subject(files=[places.file(*each) for each in named])


def _patched_files(patch: str) -> list[tuple[str, str]]:
    headers = dict.fromkeys(_PATCH_HEADER.findall(patch))
    return [("delete" if header == "Delete File" else "write", path) for header, path in headers]


def _folder(path: object) -> str | None:
    usable = isinstance(path, str) and path.startswith("/") and len(path) < _MAX_PATH
    return shell.absolute(str(path), None) if usable else None


def _below(path: str, folder: str | None) -> str | None:
    """What follows the folder in the path, or None if the path lies elsewhere."""
    return path[len(folder) :] if folder and f"{path}/".startswith(f"{folder}/") else None


def _shown(text: str, start: int, end: int) -> str:
    return text[start : min(end, start + _SHOWN_TEXT)] + "…" * (end - start > _SHOWN_TEXT)
