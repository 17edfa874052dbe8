"""What events contain. The gate, `POST /events` and OpenAPI all take their fields from here.

Receivers see the fields in the order in which they are declared.
"""

from datetime import datetime
from typing import Annotated, Any, Literal, Union
from uuid import UUID

from msgspec import UNSET, Meta, Struct, UnsetType, defstruct
from msgspec.structs import fields

from vigil.events.names import EventName, Outcome
from vigil.times import format_time

Time = Annotated[datetime, Meta(tz=True)]
AgentId = Annotated[str, Meta(min_length=1, max_length=256)]


class PublishedData(Struct):
    """Further fields pass through. VIGIL sets event_id, ledger_seq, gate_status and source."""

    agent_id: AgentId
    action_id: int | str | None = None
    bii: float | None = None
    reason: str | None = None
    policy_digest: str | None = None
    reviewer: str | None = None


class GateData(Struct, kw_only=True):
    """A published event has `source`, its key's name, and may have nulls and further fields."""

    agent_id: AgentId
    action_id: int | str | None
    event_id: int
    gate_status: Literal["alert", "ask", "hold", "deny", "collapse"]
    bii: float | None
    reason: str | None
    policy_digest: str | None
    ledger_seq: int
    source: str | UnsetType = UNSET


class ReviewData(GateData, kw_only=True):
    """`reason` is the reviewer's note."""

    outcome: Outcome
    reviewer: str | None


# The fields that every such event has, in order. Each starts out as null.
GATE_FIELDS = {field.name: None for field in fields(GateData) if field.required}
REVIEW_FIELDS = {field.name: None for field in fields(ReviewData) if field.required}


class PingData(Struct, forbid_unknown_fields=True):
    pass


class FailingData(Struct, forbid_unknown_fields=True):
    webhook_id: int
    receiver: str
    failing_since: Time
    pending: int
    last_error: str | None
    event_id: int
    ledger_seq: int


class CheckpointData(Struct, forbid_unknown_fields=True):
    checkpoint: str
    size: int
    key: str
    event_id: int
    ledger_seq: int


class PolicyData(Struct, forbid_unknown_fields=True):
    """`policy_digest` and `mode` are null for a deletion, and `previous_digest` for a new name."""

    name: str
    policy_digest: str | None
    previous_digest: str | None
    mode: Literal["enforce", "shadow"] | None
    by: str
    event_id: int
    ledger_seq: int


class Envelope(Struct, tag_field="event", forbid_unknown_fields=True):
    id: UUID
    org: str
    created_at: Time


def _envelope_of(name: EventName, data: type[Struct], meaning: str) -> type[Struct]:
    title = name.title().replace(".", "")
    doc = {"__doc__": meaning}
    return defstruct(title, [("data", data)], bases=(Envelope,), tag=name, namespace=doc)


ENVELOPES = (
    _envelope_of("gate.hold", GateData, "A call waits for a reviewer."),
    _envelope_of(
        "gate.alert",
        GateData,
        "A call was let through with an alert, left to the person at the keyboard, or denied.",
    ),
    _envelope_of("gate.collapse", GateData, "An agent was collapsed."),
    _envelope_of("review.released", ReviewData, "A hold was released."),
    _envelope_of(
        "review.rejected",
        ReviewData,
        "A hold was rejected: by a person, by its timeout or by a collapse.",
    ),
    _envelope_of("review.escalated", ReviewData, "A hold was left to another reviewer."),
    _envelope_of("ping", PingData, "Someone tested the webhook."),
    _envelope_of(
        "webhook.failing", FailingData, "Another webhook has had only failures for five minutes."
    ),
    _envelope_of(
        "ledger.checkpoint", CheckpointData, "The hourly signed checkpoint of the ledger."
    ),
    _envelope_of("policy.changed", PolicyData, "A policy was pushed or deleted."),
)
AnyEnvelope: Any = Union[ENVELOPES]  # noqa: UP007


class Event(Struct, frozen=True, gc=False):
    """A stored event. Its data is encoded once, however many deliveries it has."""

    id: int
    name: str
    created_at: int
    data: bytes

    def envelope(self, delivery_id: str, org: str) -> bytes:
        # Ids, event names, slugs and times never need escaping.
        start = (
            f'{{"id":"{delivery_id}","event":"{self.name}","org":"{org}",'
            f'"created_at":"{format_time(self.created_at)}","data":'
        )
        return b"%b%b}" % (start.encode(), self.data)
