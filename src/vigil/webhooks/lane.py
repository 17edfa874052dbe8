"""One webhook's deliveries on this node: a bounded window, however long the backlog."""

from collections import deque

from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.queue import Claim

_WIDEST_WINDOW = 4096


class Lane:
    def __init__(self, org_id: int, webhook_id: int) -> None:
        self.org_id = org_id
        self.webhook_id = webhook_id
        self.endpoint: Endpoint | None = None  # known from the first handover on
        self.ready: deque[Claim] = deque()
        self.held: dict[str, Claim] = {}  # ready, in flight, or with a result not yet recorded
        self.held_size = 0
        self.sending = 0
        self.behind = False  # more is due in the queue
        self.healthy = False  # its last attempt succeeded
        self.hanging = False  # its last attempt timed out
        self.paused_until = 0.0
        self.finished = 0  # attempts since the last tick
        self.idle_ticks = 0
        self._pace = 0

    def window(self, concurrency: int) -> int:
        """How far to claim ahead: enough to stay busy between commits, and little enough that a
        slow receiver's deliveries do not sit here until their leases run out."""
        if not self.healthy:  # it may never get its full share of the sockets
            concurrency = min(concurrency, self.sending + 1)
        return max(2 * concurrency, min(_WIDEST_WINDOW, 4 * max(self._pace, self.finished)))

    def take(self, claims: list[Claim]) -> None:
        for claim in claims:
            holding = self.held.setdefault(claim.id, claim)
            if holding is claim:
                self.ready.append(claim)
                self.held_size += claim.size
            else:  # its lease ran out here, as when the clock jumps; never send it twice at once
                holding.lease, holding.leased_at = claim.lease, claim.leased_at
                holding.attempts, holding.failures = claim.attempts, claim.failures

    def forget(self, claim: Claim) -> None:
        del self.held[claim.id]
        self.held_size -= claim.size

    def hold_again(self, claim: Claim) -> bool:
        """Undoes `forget`, unless the delivery has been claimed afresh since."""
        if self.held.setdefault(claim.id, claim) is not claim:
            return False
        self.held_size += claim.size
        return True

    def tick(self) -> None:
        self.idle_ticks = 0 if self.held or self.behind or self.finished else self.idle_ticks + 1
        self._pace, self.finished = self.finished, 0
