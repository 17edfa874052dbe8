"""The shapes of what webhooks receive. The sender writes bytes, so only OpenAPI reads these."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from msgspec import UNSET, Meta, Struct, UnsetType

from vigil.gate.records.hold import Outcome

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
    gate_status: Literal["alert", "hold", "deny", "collapse"]
    bii: float | None
    reason: str | None
    policy_digest: str | None
    ledger_seq: int
    source: str | UnsetType = UNSET


class ReviewData(GateData):
    """`reason` is the reviewer's note."""

    outcome: Outcome
    reviewer: str | None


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


class Envelope(Struct, tag_field="event", forbid_unknown_fields=True):
    id: UUID
    org: str
    created_at: Time


class GateHold(Envelope, tag="gate.hold"):
    """A call waits for a reviewer."""

    data: GateData


class GateAlert(Envelope, tag="gate.alert"):
    """A call was let through with an alert, or denied."""

    data: GateData


class GateCollapse(Envelope, tag="gate.collapse"):
    """An agent was collapsed."""

    data: GateData


class ReviewReleased(Envelope, tag="review.released"):
    """A hold was released."""

    data: ReviewData


class ReviewRejected(Envelope, tag="review.rejected"):
    """A hold was rejected: by a person, by its timeout or by a collapse."""

    data: ReviewData


class ReviewEscalated(Envelope, tag="review.escalated"):
    """A hold was left to another reviewer."""

    data: ReviewData


class Ping(Envelope, tag="ping"):
    """Someone tested the webhook."""

    data: PingData


class WebhookFailing(Envelope, tag="webhook.failing"):
    """Another webhook has had only failures for five minutes."""

    data: FailingData


class LedgerCheckpoint(Envelope, tag="ledger.checkpoint"):
    """The hourly signed checkpoint of the ledger."""

    data: CheckpointData


AnyEnvelope = (
    GateHold
    | GateAlert
    | GateCollapse
    | ReviewReleased
    | ReviewRejected
    | ReviewEscalated
    | Ping
    | WebhookFailing
    | LedgerCheckpoint
)


class SplunkEvent(Struct):
    """The format `splunk_hec`."""

    event: AnyEnvelope
    sourcetype: Literal["vigil"]
    time: float


class DatadogLog(Struct):
    """The one item of the format `datadog`."""

    ddsource: Literal["vigil"]
    ddtags: str
    message: str
    vigil: AnyEnvelope


class SlackMessage(Struct):
    """The format `slack`."""

    text: str
    blocks: list[dict[str, Any]]


class PagerDutyEvent(Struct):
    """The format `pagerduty`."""

    routing_key: str
    event_action: Literal["trigger", "resolve"]
    dedup_key: str


OTHER_FORMATS = (
    SplunkEvent,
    Annotated[list[DatadogLog], Meta(min_length=1, max_length=1)],
    SlackMessage,
    PagerDutyEvent,
)


def headers(event: str) -> list[tuple[str, str, dict[str, str]]]:
    """Each header's name, description and schema."""
    return [
        ("X-VIGIL-Event", "The event's name.", {"type": "string", "const": event}),
        (
            "X-VIGIL-Delivery",
            "The envelope's id, the same on every retry.",
            {"type": "string", "format": "uuid"},
        ),
        (
            "X-VIGIL-Signature",
            '`t=<unix seconds>,v1=<hex HMAC-SHA256(secret, "{t}.{body}")>`, with a second `v1` '
            "during a rotation's grace period.",
            {"type": "string", "pattern": "^t=[0-9]+(,v1=[0-9a-f]{64}){1,2}$"},
        ),
    ]
