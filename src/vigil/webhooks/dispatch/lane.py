"""A lane holds the deliveries of one webhook that this node has claimed.

These hold throughout:

- A claim is in `held` from its handover until a commit takes it back. In that time it is in
  `ready`, or in flight, or in `returned`, so this node never sends one delivery twice at once.
- A request starts only while enough of its lease is left to outlast the request.
- What a lane holds is bounded in number and in bytes, however long the backlog is.
- While a lane is `behind`, new deliveries go to the queue, so that they overtake no older ones.
- Only the event loop changes a lane. The writer's thread may read one, to ask how much fits.
"""

from collections import deque

from vigil.backoff import Backoff
from vigil.events.names import URGENT_EVENTS
from vigil.webhooks.dispatch.throttle import Throttle
from vigil.webhooks.outbox.attempts import Returned
from vigil.webhooks.outbox.changes import Claim
from vigil.webhooks.subscriptions.webhook import Webhook

_WIDEST_WINDOW = 4096
_SLOW_SECONDS = 1


class Lane:
    def __init__(self, org_id: int, webhook_id: int) -> None:
        self.org_id = org_id
        self.webhook_id = webhook_id
        self.webhook: Webhook | None = None  # known from the first handover on
        self.ready: deque[Claim] = deque()
        self.held: dict[str, Claim] = {}
        self.held_size = 0
        self.returned: list[Returned] = []  # These wait for a commit.
        self.sending = 0
        self.behind = False  # More is due in the queue.
        self.healthy = False  # Its last attempt succeeded.
        self.hanging = False  # Its last attempt timed out.
        self.throttle: Throttle | None = None  # while the receiver limits the rate
        self.waking = False  # A timer will start its next throttled request.
        self.suspect = False  # It was part of a commit that raised.
        self.backoff = Backoff()  # of its commits
        self.finished = 0  # attempts since the last tick
        self.idle_ticks = 0
        self._pace = 0

    def paused(self, now: float) -> bool:
        throttle = self.throttle  # This is read once, since the writer's thread asks too.
        return throttle is not None and now < throttle.paused_until

    def slow(self, now: float) -> bool:
        """Says whether the waiting claims would hold up something more urgent."""
        if not self.ready or self.ready[-1].event.name in URGENT_EVENTS:
            return False
        return self.ready[0].leased_at < now - _SLOW_SECONDS

    def window(self, concurrency: int) -> int:
        """Returns how many deliveries to claim ahead. They must keep the lane busy between
        commits, yet a slow receiver's must not sit here until their leases run out."""
        if self.throttle or not self.healthy:  # It may never get all its sockets.
            concurrency = min(concurrency, self.sending + 1)
        return max(2 * concurrency, min(_WIDEST_WINDOW, 4 * max(self._pace, self.finished)))

    def take(self, claims: list[Claim]) -> None:
        overtaking = False
        for claim in claims:
            holding = self.held.setdefault(claim.id, claim)
            if holding is claim:
                self.ready.append(claim)
                self.held_size += claim.size
                if claim.failures or claim.event.name in URGENT_EVENTS:
                    overtaking = True
            else:  # Its lease ran out here, as when the clock jumps, so the old claim is renewed.
                holding.lease, holding.leased_at = claim.lease, claim.leased_at
                holding.attempts, holding.failures = claim.attempts, claim.failures
        if overtaking:
            self.ready = deque(sorted(self.ready, key=_precedence))

    def take_returned(self) -> list[Returned]:
        """Hands the returned claims to a commit, which may claim the same deliveries again."""
        returned, self.returned = self.returned, []
        for claim, _ in returned:
            del self.held[claim.id]
            self.held_size -= claim.size
        return returned

    def restore_returned(self, returned: list[Returned]) -> None:
        """Takes them back from a commit that failed, except those that were claimed again."""
        for claim, attempt in returned:
            if self.held.setdefault(claim.id, claim) is claim:
                self.held_size += claim.size
                self.returned.append((claim, attempt))

    def tick(self) -> None:
        self.idle_ticks = 0 if self.held or self.behind or self.finished else self.idle_ticks + 1
        self._pace, self.finished = self.finished, 0


def _precedence(claim: Claim) -> tuple[bool, bool]:
    """Urgent events come first, then retries."""
    return claim.event.name not in URGENT_EVENTS, not claim.failures
