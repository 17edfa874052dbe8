"""The events, formats and delivery states that exist."""

from typing import Literal, get_args

GateEvent = Literal[
    "gate.hold",
    "gate.alert",
    "gate.collapse",
    "review.released",
    "review.rejected",
    "review.escalated",
]
EventName = Literal[GateEvent, "ping", "webhook.failing", "ledger.checkpoint"]
Format = Literal["json", "splunk_hec", "datadog", "slack", "pagerduty"]

URGENT_EVENTS = frozenset(["gate.collapse", "webhook.failing"])
AWAITING_EVENTS = frozenset(["gate.hold", "review.escalated"])  # they call people to a hold
ENDING_EVENTS = frozenset(["review.released", "review.rejected"])  # they end one

EVENT_NAMES: tuple[EventName, ...] = get_args(EventName)
