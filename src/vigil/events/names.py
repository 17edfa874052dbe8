"""The events that exist. This module loads nothing heavy, since every command imports it."""

from typing import Literal, get_args

GateEvent = Literal[
    "gate.hold",
    "gate.alert",
    "gate.collapse",
    "review.released",
    "review.rejected",
    "review.escalated",
]
EventName = Literal[GateEvent, "ping", "webhook.failing", "ledger.checkpoint", "policy.changed"]
Outcome = Literal["released", "rejected", "escalated"]  # of a review

URGENT_EVENTS = frozenset(["gate.collapse", "webhook.failing"])
AWAITING_EVENTS = frozenset(["gate.hold", "review.escalated"])  # These call people to a hold.
ENDING_EVENTS = frozenset(["review.released", "review.rejected"])  # These end a hold.

EVENT_NAMES: tuple[EventName, ...] = get_args(EventName)
