"""Checks an export, offline, against what the auditor holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import BinaryIO

from vigil.ledger.checkpoint import Checkpoint
from vigil.ledger.evidence import Envelope, Evidence, Mismatch, check_envelope, signed
from vigil.ledger.export import Restore, Scan, read_header, scan


@dataclass(frozen=True)
class Findings:
    origin: str
    key: str
    size: int
    witnessed: int  # how many entries the newest checkpoint from outside covers
    checkpoints: int
    envelopes: int
    every_entry_read: bool = False
    restores: list[Restore] = field(default_factory=list)


class Audit:
    """An audit checks the signatures as it is made, and `run` then reads the entries."""

    def __init__(self, export: BinaryIO, evidence: Evidence) -> None:
        header = read_header(export)
        self._export = export
        self._envelopes = evidence.envelopes
        self._key = evidence.key or header.key
        self.own = signed(header.checkpoint, self._key, "the export's checkpoint")
        self._held = evidence.checkpoints(self._key)

    def run(self, advance: Callable[[int], None]) -> Findings:
        sizes = {claim.size for claim in (self.own, *self._held)}
        found = scan(self._export, sizes, {envelope.seq for envelope in self._envelopes}, advance)
        self._check_length(found)

        restores = {restore.previous_origin: restore for restore in found.restores}
        lost = {
            claim: restores[claim.origin]
            for claim in self._held
            if claim.origin in restores and claim.size >= restores[claim.origin].seq
        }
        kept = [claim for claim in self._held if claim not in lost]
        self._check_roots(kept, found)
        witnessed = max((claim.size for claim in kept), default=0)
        if lost:
            raise Mismatch(_describe_loss(*lost.popitem(), witnessed))
        for envelope in self._envelopes:
            self._check_envelope(envelope, found)
        return Findings(
            self.own.origin,
            self._key,
            found.size,
            witnessed,
            len(self._held),
            len(self._envelopes),
            every_entry_read=True,
            restores=found.restores,
        )

    def _check_length(self, found: Scan) -> None:
        if found.size != self.own.size:
            fault = "its end was cut off" if found.size < self.own.size else "entries were added"
            raise Mismatch(
                f"the export has {found.size} entries, and its own checkpoint covers "
                f"{self.own.size}: {fault}"
            )

    def _check_roots(self, held: list[Checkpoint], found: Scan) -> None:
        origins = {self.own.origin, *(restore.previous_origin for restore in found.restores)}
        intact = 0
        for claim in sorted([*held, self.own], key=lambda claim: claim.size):
            if claim.origin not in origins:
                raise Mismatch(
                    f"a checkpoint that you gave is of {claim.origin}, which this ledger "
                    f"({self.own.origin}) has never been. The key is the same, so a backup was "
                    "restored: after this export, or in a way that discarded that history"
                )
            if claim.size > found.size:
                raise Mismatch(
                    f"a checkpoint that you gave covers {claim.size} entries, and the export has "
                    f"{found.size}: the ledger's end was cut off, or the export is the older one"
                )
            if found.roots[claim.size] != claim.root:
                whose = "the export's own" if claim is self.own else "your"
                raise Mismatch(
                    f"the ledger was changed: entries {intact + 1} to {claim.size} are not the "
                    f"ones that {whose} checkpoint of size {claim.size} covers"
                )
            intact = claim.size

    def _check_envelope(self, envelope: Envelope, found: Scan) -> None:
        try:
            if envelope.seq > found.size:
                raise Mismatch(
                    f"the {envelope.event} envelope is for entry {envelope.seq}, "
                    f"and the export ends at {found.size}"
                )
            check_envelope(envelope, found.entries[envelope.seq], self.own.origin)
        except Mismatch as mismatch:
            for restore in found.restores:
                if restore.seq <= envelope.seq and envelope.created_at < restore.at:
                    raise Mismatch(
                        f"{mismatch}. The restore of a backup at {restore.at} (entry "
                        f"{restore.seq}) may have discarded its entry"
                    ) from None
            raise


def _describe_loss(claim: Checkpoint, restore: Restore, witnessed: int) -> str:
    earlier = (
        f"Entries 1 to {witnessed} match your other checkpoints"
        if witnessed
        else f"To check the entries before, give a checkpoint of size {restore.seq - 1} or less"
    )
    return (
        f"entries {restore.seq} to {claim.size} of {claim.origin}, which your checkpoint covers, "
        f"are gone: entry {restore.seq} says that an older backup was restored at {restore.at}. "
        f"{earlier}"
    )
