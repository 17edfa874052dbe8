"""Which file a word names, worked out as text. No link is followed."""

import posixpath
import re

from vigil.gate.policy.shell.expansion import Value, literal

# It is absolute, so that no rule can take an unknown path for one inside the project.
UNKNOWN_FOLDER = "/<unknown>"


def absolute(path: str, folder: str | None) -> str:
    return resolve(literal(path), folder or UNKNOWN_FOLDER)


def resolve(value: Value, folder: str) -> str:
    """An absolute path, worked out as text. Where the start is unknown, the known end is kept."""
    text = value.text
    if value.kind in ("unknown", "supplied"):
        kind, end = value.stretches[-1]
        return _under_unknown(end.partition("/")[2] if kind == "literal" else "")
    # `.*` matches `..` in older shells, and a program may expand a `~` that the shell has left.
    if text.startswith("~") or (value.kind == "glob" and _may_climb(text)):
        return _under_unknown(text.partition("/")[2])
    if folder.startswith(UNKNOWN_FOLDER) and not text.startswith("/"):
        return _under_unknown(f"{folder.removeprefix(UNKNOWN_FOLDER)}/{text}")
    return posixpath.normpath("/" + posixpath.join(folder, text).lstrip("/"))


def _under_unknown(end: str) -> str:
    return UNKNOWN_FOLDER + posixpath.normpath("/" + end.lstrip("/")).rstrip("/")


def _may_climb(glob: str) -> bool:
    names = glob.split("/")
    if "**" in glob and ".." in names:
        return True
    return any(re.fullmatch(r"\.(?:\*++|\**+[.?]\**+|\**+\[.*)", n) for n in names if n != "..")
