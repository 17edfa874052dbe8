"""The ledger over the API: downloading it, and checking it by its proofs."""

from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import click

from vigil.client.api import LARGEST_PAGE, Api
from vigil.errors import Invalid
from vigil.ledger import merkle
from vigil.ledger.audit import Findings
from vigil.ledger.checkpoint import Checkpoint
from vigil.ledger.evidence import Evidence, Mismatch, check_envelope, signed


def entry_pages(api: Api, size: int, advance: Callable[[int], None]) -> Iterator[bytes]:
    """The first `size` entries, one a line."""
    after = 0
    while after < size:
        items = api.get("/ledger", after=after, limit=min(LARGEST_PAGE, size - after))["items"]
        if not items:
            raise Mismatch(f"the server's checkpoint covers entry {after + 1}, which it lacks")
        yield "".join([item["entry"] + "\n" for item in items]).encode()
        advance(len(items))
        after = items[-1]["seq"]


@contextmanager
def replacing(file: str) -> Iterator[IO[bytes]]:
    """Write to `file` whole or not at all: an earlier export there may be the only evidence."""
    path = Path(file)
    try:
        if file == "-" or (path.exists() and not path.is_file()):
            with click.open_file(file, "wb") as output:
                yield output
            return
        with TemporaryDirectory(dir=path.resolve().parent) as folder:
            with (draft := Path(folder, path.name)).open("wb") as output:
                yield output
            draft.replace(path.resolve())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Invalid(f"cannot write {file}: {error.strerror}") from None


def check_by_proofs(api: Api, evidence: Evidence) -> Findings:
    key = evidence.key or api.get("/ledger/key")["key"]
    current = signed(api.text("/ledger/checkpoint"), key, "the server's checkpoint")
    held = evidence.checkpoints(key)
    for claim in held:
        if not _extends(api, current, claim):
            raise Mismatch(_describe_fork(current, claim))
    for envelope in evidence.envelopes:
        check_envelope(envelope, _proven_entry(api, current, envelope.seq), current.origin)
    witnessed = held[-1].size if held else 0
    return Findings(
        current.origin, key, current.size, witnessed, len(held), len(evidence.envelopes)
    )


def _extends(api: Api, current: Checkpoint, old: Checkpoint) -> bool:
    if old.size > current.size:
        return False
    proof = _hashes(api.get("/ledger/consistency", old_size=old.size, size=current.size))
    return merkle.proves_consistency(proof, old.size, old.root, current.size, current.root)


def _describe_fork(current: Checkpoint, old: Checkpoint) -> str:
    fault = (
        f"the server's ledger of {current.size} entries does not start with the {old.size} "
        "that your checkpoint covers"
    )
    if old.origin == current.origin:
        return fault
    return (
        f"{fault}. Its origin has changed from {old.origin} to {current.origin}, as when a backup "
        "is restored: `vigil ledger verify` on an export says what was lost"
    )


def _proven_entry(api: Api, current: Checkpoint, seq: int) -> bytes:
    if seq > current.size:
        raise Mismatch(f"an envelope is for entry {seq}, and the ledger ends at {current.size}")
    proof = api.get(f"/ledger/{seq}/proof", size=current.size)
    entry: bytes = proof["entry"].encode()
    if not merkle.proves_inclusion(_hashes(proof), entry, seq - 1, current.size, current.root):
        raise Mismatch(f"entry {seq} is not the one that the server's checkpoint covers")
    return entry


def _hashes(proof: dict[str, Any]) -> list[bytes]:
    return [b64decode(encoded) for encoded in proof["hashes"]]
