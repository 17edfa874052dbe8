"""One webhook's deliveries, as the API promises them. It shares no code with the server.

Time is in whole minutes. Whatever is due is sent at once, and gets the receiver's `answer`.
"""

from dataclasses import dataclass

SCHEDULE = [1, 5, 30, 120, 720]


@dataclass
class Delivery:
    status: str = "pending"
    attempts: int = 0
    failures: int = 0
    due: int = 0
    last_status_code: int | None = None


class DeliveryModel:
    def __init__(self):
        self.now = 0
        self.active = True
        self.answer = 200
        self.events = []
        self.deliveries = {}  # by event id

    def publish(self, event_id):
        self.events.append(event_id)
        if self.active:
            self._start(event_id)

    def advance(self, minutes):
        self.now += minutes
        for delivery in self.deliveries.values():
            if delivery.status == "pending" and delivery.due <= self.now:
                self._attempt(delivery)

    def set_active(self, active):
        self.active = active
        for delivery in self.deliveries.values():
            if delivery.status == "pending" and not active:
                delivery.status = "cancelled"

    def retry(self, event_id):
        """Returns whether it is accepted."""
        if self.active:
            self._start(event_id)
        return self.active

    def replay(self):
        for event_id in self.events:
            if self.deliveries.get(event_id, Delivery()).status != "delivered":
                self._start(event_id)

    def count(self, status):
        return sum(delivery.status == status for delivery in self.deliveries.values())

    def _start(self, event_id):
        delivery = self.deliveries.setdefault(event_id, Delivery())
        delivery.failures = 0
        self._attempt(delivery)

    def _attempt(self, delivery):
        delivery.attempts += 1
        delivery.last_status_code = self.answer
        if 200 <= self.answer < 300:
            delivery.status = "delivered"
        elif delivery.failures == len(SCHEDULE):
            delivery.status = "dead"
        else:
            delivery.status, delivery.due = "pending", self.now + SCHEDULE[delivery.failures]
            delivery.failures += 1
