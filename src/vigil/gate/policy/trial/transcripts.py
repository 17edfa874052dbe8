"""Reads the tool calls in Claude Code's transcripts, which it keeps under ~/.claude/projects."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vigil import jsontext
from vigil.errors import Refusal
from vigil.gate.policy.trial.records import Records

_HOME = re.compile(r"/(?:Users|home)/[^/]+|/root(?![^/])")


def is_transcript(line: bytes) -> bool:
    """Whether a file that starts with this line is a transcript, and not a file of calls."""
    entry = _entry(line)
    return "type" in entry and not entry.keys() & {"tool", "calls", "args"}


def home_of(folder: str) -> str:
    """A transcript does not name the home, and may come from another machine."""
    found = _HOME.match(folder)
    return found[0] if found else str(Path.home())


class Transcripts:
    def __init__(self) -> None:
        self._projects: dict[str, str] = {}  # A subagent's file shares its session's project.
        self._seen: set[str] = set()  # A resumed session repeats the calls of the earlier one.

    def read(self, name: str, lines: Iterable[bytes]) -> Records:
        """A line that cannot be read, as when a session is still being written, is None."""
        for number, line in enumerate(lines, 1):
            place, entry = f"{name}line {number}", _entry(line)
            if not entry and b'"tool_use"' in line:
                yield place, None
            if not isinstance(cwd := entry.get("cwd"), str):
                continue
            session = str(entry.get("sessionId", name))
            project = self._projects.setdefault(session, cwd)
            context = {"cwd": cwd, "project_dir": project, "home": home_of(project)}
            context["conversation_id"] = session
            for block in _blocks(entry):
                match block:
                    case {"type": "tool_use", "name": str(tool), "input": dict(args)}:
                        if (key := str(block.get("id") or (place, block))) not in self._seen:
                            self._seen.add(key)
                            call = {"tool": tool, "args": args, "context": context}
                            yield place, call | {"now": entry.get("timestamp")}


def _entry(line: bytes) -> dict[str, Any]:
    try:
        entry = jsontext.parse(line)
    except Refusal:
        return {}
    return entry if isinstance(entry, dict) else {}


def _blocks(entry: dict[str, Any]) -> list[Any]:
    match entry:
        case {"type": "assistant", "message": {"content": list(blocks)}}:
            return blocks
    return []
