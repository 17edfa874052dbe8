"""Any order of events, outages, waits, retries and deactivations gives what the model gives."""

from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from tests.model.delivery_model import SCHEDULE, DeliveryModel
from tests.model.machine import ServerMachine, explore, settles
from vigil.times import MINUTE

# The schedule is stretched, so that time which passes by itself never makes a retry due.
STRETCH = 10


class DeliveryMachine(ServerMachine):
    def __init__(self, vigil, receiver):
        super().__init__(vigil)
        self.receiver = receiver
        self.model = DeliveryModel()
        receiver.requests.clear()
        self.set_answer(500)
        self.webhook = self.org.webhook(receiver.url, ["gate.alert"])
        self.path = f"/webhooks/{self.webhook['id']}"
        self.ids = {}  # of deliveries, by event id
        self.publish()

    def teardown(self):
        self.org.delete(self.path)

    @rule()
    def publish(self):
        self.org.publish("gate.hold")  # to which it is not subscribed
        self.model.publish(self.org.publish()["event_id"])

    @rule(answer=st.sampled_from([500, 200, 204, 302, 410]))
    def set_answer(self, answer):
        self.receiver.answer = self.model.answer = answer

    @rule(minutes=st.sampled_from([1, 4, 5, 29, 30, 120, 719]))
    def wait(self, minutes):
        self.move_clock(minutes * STRETCH)
        self.model.advance(minutes)

    @precondition(lambda self: self.model.count("pending"))
    @rule()
    def wait_out_the_schedule(self):
        for minutes in SCHEDULE:
            self.wait(minutes)
            self.deliveries_match()

    @rule()
    def switch(self):
        if self.model.active:
            self.org.delete(self.path)
        else:
            self.org.patch(self.path, {"active": True})
        self.model.set_active(not self.model.active)

    @rule(which=st.integers(0, 5))
    def retry(self, which):
        event_id = sorted(self.ids)[which % len(self.ids)]
        reply = self.org.request("POST", f"/deliveries/{self.ids[event_id]}/retry")
        assert reply.status in ((200, 202) if self.model.retry(event_id) else (409,))

    @precondition(lambda self: self.model.active)
    @rule()
    def replay(self):
        self.org.post(f"{self.path}/replay", {"since": "2020-01-01T00:00:00Z"})
        self.model.replay()

    @invariant()
    def deliveries_match(self):
        def shown():
            found = {}
            for item in self.org.deliveries(self.webhook):
                self.ids.setdefault(item["event_id"], item["id"])
                found[item["id"]] = (item["status"], item["attempts"], item["last_status_code"])
            return {event_id: found.get(id_) for event_id, id_ in self.ids.items()}

        expected = self.model.deliveries.items()
        settles(shown, {n: (d.status, d.attempts, d.last_status_code) for n, d in expected})
        received = Counter(request.json["id"] for request in self.receiver.requests)
        assert received == {self.ids[n]: delivery.attempts for n, delivery in expected}
        totals = self.org.get(self.path)
        assert totals["pending"] == self.model.count("pending")
        assert totals["dead"] == self.model.count("dead")


def test_deliveries_follow_the_model(start_vigil, receiver):
    vigil = start_vigil(retry_schedule=tuple(wait * STRETCH * MINUTE for wait in SCHEDULE))
    explore(lambda: DeliveryMachine(vigil, receiver), runs=6, steps=20)
