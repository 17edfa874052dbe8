"""What an auditor holds outside VIGIL: checkpoints, and the envelopes that a receiver was sent."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from hashlib import sha256
from typing import Annotated, Any

import msgspec

from vigil import jsontext
from vigil.errors import Invalid, Refusal
from vigil.ledger import checkpoint
from vigil.ledger.checkpoint import Checkpoint

CHECKPOINT_EVENT = "ledger.checkpoint"

Moment = Annotated[datetime, msgspec.Meta(tz=True)]

# `jsontext.parse` will not do: a file has many documents, and a format nests past its limit.
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal)
_VISIBLE = re.compile(r"\S")
_NOTE = re.compile(r"(?:.*\n){4}(?:—.*\n)*\s*")


class Mismatch(Refusal):
    """The ledger is not what the evidence says."""

    code = "mismatch"


class Envelope(msgspec.Struct):
    event: str
    org: str
    created_at: Moment
    data: dict[str, Any]

    @property
    def seq(self) -> int:
        return int(self.data["ledger_seq"])


@dataclass(frozen=True)
class Evidence:
    notes: list[str]
    envelopes: list[Envelope]
    key: str | None = None

    def checkpoints(self, key: str) -> list[Checkpoint]:
        """Returns the verified checkpoints, smallest first."""
        held = {signed(note, key, "a checkpoint that you gave") for note in set(self.notes)}
        return sorted(held, key=lambda claim: claim.size)


def signed(note: str, key: str, whose: str) -> Checkpoint:
    checkpoint.parse_key(key)
    claim = checkpoint.parse(note)
    try:
        return checkpoint.verify(note, key)
    except Invalid as error:
        raise Mismatch(f"{whose} ({claim.origin}, size {claim.size}): {error}") from None


def read_notes(text: str) -> list[str]:
    """Returns the checkpoints in a file of signed notes, or of deliveries."""
    text = text.strip()
    if text.startswith(("{", "[")):
        envelopes = (each for each in _envelopes(text) if each.event == CHECKPOINT_EVENT)
        notes = [str(envelope.data.get("checkpoint")) for envelope in envelopes]
        if not notes:
            raise Invalid(f"it has no {CHECKPOINT_EVENT} event")
    else:
        notes = _split_notes("".join(line.strip() + "\n" for line in text.split("\n")))
    for note in notes:
        checkpoint.parse(note)
    return notes


def read_envelopes(text: str) -> list[Envelope]:
    """Returns the envelopes in a file of deliveries, except pings, which have no entry."""
    envelopes = [envelope for envelope in _envelopes(text) if envelope.event != "ping"]
    if not envelopes:
        raise Invalid("it has no event that the ledger records; a ping has no entry")
    for envelope in envelopes:
        seq = envelope.data.get("ledger_seq")
        if not (isinstance(seq, Decimal) and 1 <= seq < 10**18 and seq == int(seq)):
            raise Invalid(f"the {envelope.event} of {envelope.created_at} has no ledger_seq")
    return envelopes


def check_envelope(envelope: Envelope, entry: bytes, origin: str) -> None:
    try:
        recorded = _DECODER.decode(entry.decode())
        same = {
            "org": origin.startswith(f"vigil/{envelope.org}/"),
            "event": envelope.event == recorded.get("event"),
            "created_at": envelope.created_at == datetime.fromisoformat(str(recorded.get("at"))),
            "data": _same_data(envelope.data, recorded),
        }
    except (ValueError, ArithmeticError, RecursionError):
        raise Mismatch(f"entry {envelope.seq} or its envelope is malformed") from None
    if differing := [name for name, matches in same.items() if not matches]:
        raise Mismatch(
            f"the {envelope.event} envelope differs from entry {envelope.seq} "
            f"in its {' and '.join(differing)}"
        )


def _same_data(data: dict[str, Any], recorded: dict[str, Any]) -> bool:
    if "data" not in recorded:
        return sha256(jsontext.canonical(data)).hexdigest() == recorded.get("data_sha256")
    # A log store may have rewritten 1.0 as 1. The types are compared since Python has 1 == True.
    return data == recorded["data"] and all(
        type(value) is type(recorded["data"][name]) for name, value in data.items()
    )


def _split_notes(text: str) -> list[str]:
    notes, position = [], 0
    while position < len(text):
        match = _NOTE.match(text, position)
        end = match.end() if match else len(text)
        notes.append(text[position:end].rstrip() + "\n")
        position = end
    return notes


def _envelopes(text: str) -> Iterator[Envelope]:
    for document in _documents(text):
        for item in document if isinstance(document, list) else [document]:
            # A format such as Splunk's has the envelope in one of its own fields.
            if isinstance(item, dict) and not _is_envelope(item):
                item = next(filter(_is_envelope, item.values()), item)
            try:
                yield jsontext.shape(item, Envelope)
            except Invalid as error:
                raise Invalid(f"not a json, splunk_hec or datadog delivery: {error}") from None


def _is_envelope(value: object) -> bool:
    return isinstance(value, dict) and value.keys() >= {"event", "org"}


def _documents(text: str) -> Iterator[Any]:
    position = 0
    while start := _VISIBLE.search(text, position):
        try:
            document, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise Invalid(f"not valid JSON: {error}") from None
        yield document
