"""The export file: a header line with a checkpoint and its key, then each entry's exact bytes."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from typing import BinaryIO

import msgspec

from vigil import jsontext
from vigil.errors import Invalid, Refusal
from vigil.ledger import merkle
from vigil.ledger.evidence import Mismatch, Moment

_BLOCK_BYTES = 1 << 18
_LONGEST_LINE = 1 << 24
_RESTORED = "ledger.restored"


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
    """Check the numbering, and keep the roots at `sizes` and the entries at `seqs`."""
    found = Scan()
    frontier: list[bytes] = []
    stops = sorted({*sizes, *seqs} - {0}, reverse=True)
    for block in _blocks(export):
        entries = [line.rstrip(b"\r\n") for line in BytesIO(block) if not line.isspace()]
        start, end = found.size, found.size + len(entries)
        _check_numbering(entries, start + 1)
        if _RESTORED.encode() in block:
            found.restores += _restores(entries)
        while stops and stops[-1] <= end:
            stop = stops.pop()
            if stop in seqs:
                found.entries[stop] = entries[stop - start - 1]
            if stop in sizes:
                merkle.extend(frontier, found.size, entries[found.size - start : stop - start])
                found.size, found.roots[stop] = stop, merkle.root(frontier)
        merkle.extend(frontier, found.size, entries[found.size - start :])
        found.size = end
        advance(len(entries))
    return found


def _blocks(export: BinaryIO) -> Iterator[bytes]:
    while block := export.read(_BLOCK_BYTES):
        yield block + export.readline(_LONGEST_LINE)


def _check_numbering(entries: list[bytes], first: int) -> None:
    for seq, entry in enumerate(entries, first):
        if not entry.startswith(b'{"seq":%d,' % seq):
            raise Mismatch(
                f"entry {seq} is missing, out of order or altered: "
                f"the line in its place starts with {entry[:24].decode(errors='replace')}"
            )


def _restores(entries: list[bytes]) -> Iterator[Restore]:
    for entry in entries:
        if _RESTORED.encode() in entry:
            try:
                fields = jsontext.parse(entry)
                if fields.get("kind") == _RESTORED:
                    yield jsontext.shape(fields, Restore)
            except Refusal:
                continue  # an altered entry, which the roots will show
