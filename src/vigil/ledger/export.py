"""The export file: a header line with a checkpoint and its key, then each entry's exact bytes."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse
from typing import BinaryIO

import msgspec

from vigil import jsontext
from vigil.errors import Invalid, Refusal
from vigil.ledger import merkle
from vigil.ledger.evidence import Mismatch, Moment

_ENTRIES_A_STEP = 1000  # of the progress bar
_LONGEST_LINE = 1 << 24


class Header(msgspec.Struct):
    checkpoint: str
    key: str


class Restore(msgspec.Struct):
    seq: int
    at: Moment
    previous_origin: str


@dataclass
class Scan:
    """What one pass over the entries keeps."""

    size: int = 0
    roots: dict[int, bytes] = field(default_factory=lambda: {0: merkle.EMPTY_ROOT})
    entries: dict[int, bytes] = field(default_factory=dict)
    restores: list[Restore] = field(default_factory=list)


def read_header(export: BinaryIO) -> Header:
    try:
        return jsontext.shape(jsontext.parse(export.readline(_LONGEST_LINE)), Header)
    except Refusal:
        raise Invalid(
            "not a ledger export: its first line must be the checkpoint and key, in UTF-8, "
            "as `vigil ledger export FILE` writes them"
        ) from None


def scan(
    export: BinaryIO, sizes: Collection[int], seqs: Collection[int], advance: Callable[[int], None]
) -> Scan:
    """Checks the numbering, and keeps the roots at `sizes` and the entries at `seqs`."""
    found = Scan()
    frontier: list[bytes] = []
    lines = iter(partial(export.readline, _LONGEST_LINE), b"")
    for seq, line in enumerate(filterfalse(bytes.isspace, lines), 1):
        entry = line.rstrip(b"\r\n")
        if not entry.startswith(b'{"seq":%d,' % seq):
            raise Mismatch(
                f"entry {seq} is missing, out of order or altered: "
                f"the line in its place starts with {entry[:24].decode(errors='replace')}"
            )
        merkle.append(frontier, found.size, entry)
        found.size = seq
        if seq in sizes:
            found.roots[seq] = merkle.root(frontier)
        if seq in seqs:
            found.entries[seq] = entry
        if b"ledger.restored" in entry:
            with suppress(Refusal):  # The entry was altered, which the roots will show.
                if (fields := jsontext.parse(entry)).get("kind") == "ledger.restored":
                    found.restores.append(jsontext.shape(fields, Restore))
        if seq % _ENTRIES_A_STEP == 0:
            advance(_ENTRIES_A_STEP)
    advance(found.size % _ENTRIES_A_STEP)
    return found
