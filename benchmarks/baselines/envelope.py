"""The wrapping and signing that both baselines do for each delivery."""

import time
import uuid
from datetime import UTC, datetime
from typing import Any

import msgspec

from vigil import sign


def wrap(event: str, data: Any) -> tuple[str, bytes]:
    """A delivery's id and body."""
    delivery = str(uuid.uuid4())
    created_at = datetime.now(UTC)
    return delivery, msgspec.json.encode(
        {"id": delivery, "event": event, "org": "default", "created_at": created_at, "data": data}
    )


def headers(secret: str, event: str, delivery: str, body: bytes) -> dict[str, str]:
    return {
        "Content-Type": "application/json",
        "X-VIGIL-Event": event,
        "X-VIGIL-Delivery": delivery,
        "X-VIGIL-Signature": sign(secret, body, int(time.time())),
    }
