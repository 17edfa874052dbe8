"""Reads the calls that `vigil policy test --calls` replays: JSON lines, JSON or transcripts."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

from vigil import jsontext
from vigil.errors import Invalid, Refusal
from vigil.gate.policy.trial.records import Records
from vigil.gate.policy.trial.transcripts import Transcripts, home_of, is_transcript

_FIELDS = ("tool", "args", "context", "agent_id", "bii_before", "gate_status", "prompt", "calls")
_CONTEXT_FIELDS = ("prompt", "project_dir", "cwd", "home")  # These may stand beside `context`.
_COUNTING_FIELDS = ("now", "created_at", "used_at", "owner")
_OTHER_NAMES = {
    "bii": "bii_before",
    "user_prompt": "prompt",
    **dict.fromkeys(("arguments", "input", "tool_input", "params", "parameters"), "args"),
    **dict.fromkeys(("expect", "status", "verdict"), "gate_status"),
}


def read_folder(folder: Path) -> Records:
    """The transcripts in a folder, at any depth. A session comes before its subagents."""
    transcripts, empty = Transcripts(), True
    for file in sorted(folder.rglob("*.jsonl"), key=lambda file: (len(file.parts), file)):
        try:
            with file.open("rb") as lines:
                for record in transcripts.read(f"{file.relative_to(folder)}, ", lines):
                    empty = False
                    yield record
        except OSError as error:
            raise Invalid(f"cannot read {file}: {error.strerror}") from None
    if empty:
        raise Invalid(f"{folder} has no Claude Code transcript with a tool call")


def read_calls(lines: Iterable[bytes]) -> Records:
    rest = iter(lines)
    first = next(rest, b"")
    lines = chain([first], rest)
    return Transcripts().read("", lines) if is_transcript(first) else _listed_calls(lines)


def _listed_calls(lines: Iterable[bytes]) -> Records:
    """Each entry is a call, or a run: one conversation's `calls` and the fields that they share."""
    empty = True
    for place, entry in _entries(iter(lines)):
        run = _fields(place, entry)
        conversation = {"conversation_id": place} if "calls" in run else {}
        calls = run.pop("calls", [{}])
        if not isinstance(calls, list):
            raise Invalid(f"{place}: calls must be a list")
        for own in calls:
            empty = False
            call = _call(place, run, _fields(place, own))
            yield place, call | {"context": conversation | call["context"]}
    if empty:
        raise Invalid('the file has no calls; write one a line, as {"tool": "pay", "args": {}}')


def _entries(lines: Iterator[bytes]) -> Records:
    first = True
    for number, line in enumerate(lines, 1):
        if not line.removeprefix(b"\xef\xbb\xbf").strip():
            continue
        try:
            value = _parse(f"line {number}", line)
        except Invalid:
            if not first or not line.rstrip().endswith((b"[", b"{", b",")):
                raise
            value = _parse(f"the JSON from line {number} on", b"".join(chain([line], lines)))
        first = False
        if isinstance(value, list):
            yield from ((f"item {at}", item) for at, item in enumerate(value, 1))
        else:
            yield f"line {number}", value


def _parse(place: str, text: bytes) -> Any:
    if b"\0" in text:
        raise Invalid(f"{place}: not UTF-8; save the calls as UTF-8 text")
    try:
        return jsontext.parse(text)
    except Refusal as error:
        byte = re.search(r"\(byte (\d+)\)$", str(error))
        near = byte and text[max(0, int(byte[1]) - 10) :][:24].decode(errors="replace")
        raise Invalid(f"{place}: {error}" + (f", near {near!r}" if near else "")) from None


def _fields(place: str, entry: object) -> dict[str, Any]:
    """Other fields are ignored, unless one seems to stand for a field that is missing."""
    if not isinstance(entry, dict):
        raise Invalid(f'{place}: a call must be an object, as in {{"tool": "pay", "args": {{}}}}')
    missing = [] if "action_id" in entry else [name for name in _FIELDS if name not in entry]
    for name in sorted(entry.keys() - _FIELDS):
        word = name[:64].lower()
        meant = get_close_matches(_OTHER_NAMES.get(word, word), missing, n=1, cutoff=0.76)
        if meant:
            raise Invalid(f"{place}: unknown field {name[:64]!r}; did you mean {meant[0]!r}?")
    return entry


def _call(place: str, run: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    call = run | own
    others = call.keys() - {*_FIELDS, *_CONTEXT_FIELDS, *_COUNTING_FIELDS, "rule"}
    if others and "tool" in call and not call.keys() & {"args", "action_id"}:
        raise Invalid(
            f"{place}: args is missing, and {min(others)[:64]!r} is not read in its place"
        )
    shared, context = run.get("context") or {}, own.get("context") or {}
    if not isinstance(shared, dict) or not isinstance(context, dict):
        raise Invalid(f"{place}: context must be an object")
    beside = {name: call[name] for name in _CONTEXT_FIELDS if name in call}
    if isinstance(project := beside.get("project_dir"), str):
        beside = {"cwd": project, "home": home_of(project)} | beside
    return call | {"context": beside | shared | context}
